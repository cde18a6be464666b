import multiprocessing
import pickle
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from mo.measure.runtime import CannotRun, Runtime
from mo.measure.runtime.child import free_unloaded, the_child
from mo.measure.runtime.onnx_runtime import _size_of
from mo.measure.runtime.profile import _kernel_events
from tests.processes import ENDLESS, ROOT, linux_only
from tests.support import parse, run

NEGATE = "g (float[2] x) => (y) { y = Neg(x) }"
X = np.float32([1, -2])


def runtime(text):
    return Runtime(parse(text).SerializeToString())


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def test_tensors_and_sequences_come_out_as_plain_data():
    model = runtime("g (float[2] x) => (y, both) { y = Abs(x)  both = SequenceConstruct(x, y) }")
    np.testing.assert_equal(pickled(model.run({"x": X})), {"y": abs(X), "both": [X, abs(X)]})


@pytest.mark.parametrize(
    ("model", "unsupported"),
    [
        ("g (float[3] x) => (y) { y = Abs(x) }", False),
        ("g (double[1,1,2] x) => (y) { y = Conv(x, x) }", True),
    ],
)
def test_a_refusal_is_plain_data_that_says_whose_fault_it_is(model, unsupported):
    with pytest.raises(CannotRun) as caught:
        runtime(model).run({"x": X})
    copy = pickled(caught.value)
    assert (str(copy), copy.unsupported) == (str(caught.value), unsupported)


def test_only_the_outputs_that_are_asked_for_come_back():
    model = runtime("g (float[2] x) => (y, z) { y = Abs(x)  z = Neg(x) }")
    np.testing.assert_equal(model.run({"x": X}, ["z"]), {"z": -X})
    assert model.run({"x": X}, []) == {}


def test_a_large_array_that_is_not_contiguous_passes_whole():
    x = np.arange(4_000_000, dtype=np.float32).reshape(2000, 2000)[::2].T
    y = runtime("g (float[n,m] x) => (y) { y = Neg(x) }").run({"x": x})["y"]
    assert np.array_equal(y, -x)
    assert y.flags.writeable


def test_a_model_in_bytes_finds_its_weights_in_a_folder(tmp_path):
    model = parse("g (float[2] x) => (y) { y = Add(x, w) }", weights={"w": X})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    found = Runtime((tmp_path / "m.onnx").read_bytes(), weights_folder=tmp_path).run({"x": X})
    np.testing.assert_equal(found, {"y": 2 * X})


def test_bounds_grow_with_weights_that_are_in_another_file(tmp_path):
    model = parse("g (float[1] x) => (y) { y = Add(x, w) }", weights={"w": [100_000]})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    assert 400_000 < _size_of(tmp_path / "m.onnx") < 401_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere this division does not trap")
def test_a_crash_is_a_refusal_and_every_model_works_after_it():
    other, divide = runtime(NEGATE), runtime("g (int32[1] x, int32[1] d) => (y) { y = Div(x, d) }")
    with pytest.raises(CannotRun, match="crashed with SIGFPE while running the model") as caught:
        divide.run({"x": np.int32([-(2**31)]), "d": np.int32([-1])})
    assert pickled(caught.value).is_crash
    assert divide.run({"x": np.int32([6]), "d": np.int32([-1])})["y"] == -6
    np.testing.assert_equal(other.run({"x": X}), {"y": -X})


def test_a_loop_that_never_ends_is_stopped():
    model = Runtime(parse(ENDLESS).SerializeToString(), time_limit=0.3)
    with pytest.raises(CannotRun, match=r"stopped after 0.3 s") as caught:
        model.run({"x": X, "go": np.array(True)})
    assert caught.value.is_crash
    np.testing.assert_equal(model.run({"x": X, "go": np.array(False)}), {"y": X})


@linux_only
def test_a_loop_that_fills_memory_is_stopped(monkeypatch):
    monkeypatch.setattr("mo.measure.runtime.onnx_runtime._LOOP_MEMORY", 100e6)
    text = """g (float[65536] x, bool go) => (y) {
        y = Loop("", go) <body = b (int64 i, bool c) => (bool d, float[65536] o) { o = Neg(x)  d = Identity(c) }>
    }"""
    with pytest.raises(CannotRun, match=r"stopped at 0.1 GB of memory"):
        Runtime(parse(text).SerializeToString(), time_limit=10).run({"x": np.ones(65536, "f"), "go": np.array(True)})


def test_a_model_that_is_dropped_leaves_the_child():
    dropped, kept = runtime(NEGATE), runtime(NEGATE)
    keys = {dropped._key, kept._key}
    del dropped
    free_unloaded()
    with the_child() as child:
        assert child.loaded.keys() & keys == {kept._key}


def test_threads_share_the_child():
    def negated(number):
        return runtime(NEGATE).run({"x": X * number})["y"][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(negated, range(40))) == [-number for number in range(40)]


@linux_only
def test_a_fork_gets_a_child_of_its_own():
    model, fork = runtime(NEGATE), multiprocessing.get_context("fork")
    answers = fork.SimpleQueue()
    with the_child() as before:  # the lock is held, as it may be by another thread
        process = fork.Process(target=lambda: answers.put(model.run({"x": X})))
        process.start()
    process.join()
    assert process.exitcode == 0
    np.testing.assert_equal([answers.get(), model.run({"x": X})], [{"y": -X}] * 2)
    assert before.is_alive


def test_a_script_on_standard_input_verifies_without_importing_the_runtime():
    script = f"""
import os, sys, mo, mo.testing
os.chdir(os.sep)
print(mo.convert_model(mo.testing.parse({NEGATE!r})).verification.status, "onnxruntime" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-"], input=script, text=True, capture_output=True, cwd=ROOT)
    assert (done.stdout, done.stderr) == ("verified False\n", "")


def test_the_helper_for_tests_gives_the_runtimes_own_reason():
    with pytest.raises(CannotRun, match="Got invalid dimensions for input: x"):
        run(parse(NEGATE), {"x": X[:1]})


def test_each_weight_is_dequantized_only_when_its_layer_is_next():
    """Otherwise the float weights of all layers are in memory at once."""
    text = """g (float[2] x) => (y) <int8[2] codes = {1, 2}, float scale = {0.5}> {
        v = DequantizeLinear(codes, scale)  a = Mul(x, v)  w = DequantizeLinear(codes, scale)  y = Mul(a, w)
    }"""
    order = [event["args"]["op_name"] for event in _kernel_events(runtime(text)._trace({"x": X}, 1))]
    assert order == ["DequantizeLinear", "Mul", "DequantizeLinear", "Mul"]
