import sys
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader

import mo
from mo.measure.samples.reading import check_samples, read_samples
from tests.measure.reading import data_of, feeds, graph_with
from tests.support import compiled, parse


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def saved(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "f.npz", **arrays)
        return tmp_path / "f.npz"

    return save


@pytest.mark.parametrize(
    ("declared", "stored", "fed"),
    [
        ("[1,3]", (1, 3), [(1, 3)]),
        ("[1,3]", (3,), [(1, 3)]),
        ("[1,3]", (4, 3), [(1, 3)] * 4),
        ("[1,3]", (4, 1, 3), [(1, 3)] * 4),
        ("[2,3]", (4, 3), [(2, 3)] * 2),
        ("", (3,), [()] * 3),
        ("[n,3]", (20, 3), [(20, 3)]),
        ("[batch,3]", (20, 3), [(8, 3), (8, 3), (4, 3)]),
        ("[batch,3]", (1, 20, 3), [(20, 3)]),
        ("[n,200000]", (9, 200_000), [(8, 200_000), (1, 200_000)]),
    ],
)
def test_an_array_is_cut_into_the_feeds_that_the_input_takes(saved, declared, stored, fed):
    found = [feed["x"] for feed in feeds(saved(x=counting(*stored)), f"float{declared} x")]
    assert [x.shape for x in found] == fed
    assert np.array_equal(np.concatenate(found, axis=None), counting(*stored).ravel())


def test_batches_keep_to_a_range(saved):
    graph = compiled("g (float[n,3] x) => (y) { y = Neg(x) }", input="x[1..4,3]").graph
    assert [len(x.feed["x"]) for x in read_samples(data_of(saved(x=counting(10, 3))), graph)] == [4, 4, 2]


@pytest.mark.parametrize(
    "write",
    [
        np.save,
        np.savez,
        lambda file, x: np.savez_compressed(file, x=x),
        lambda file, x: np.save(file, np.asfortranarray(x)),
        lambda file, x: np.save(file, x.astype(">f4")),
        lambda file, x: np.save(file, x.astype(np.float64)),
        lambda file, x: np.save(file, x.astype(np.uint8)),
    ],
)
def test_however_it_is_saved_the_values_are_the_same(tmp_path, write):
    with (tmp_path / "data").open("wb") as file:
        write(file, counting(4, 3))
    found = np.stack([feed["x"] for feed in feeds(tmp_path / "data", "float[3] x")])
    np.testing.assert_array_equal(found, counting(4, 3), strict=True)


def test_inputs_are_cut_together_and_a_single_value_goes_to_all(saved):
    found = feeds(saved(x=counting(2, 3), mask=[[1], [0]], rate=7), "float[1,3] x, bool[n,1] mask, int64 rate")
    np.testing.assert_equal(
        found, [{"x": [[0, 1, 2]], "mask": [[True]], "rate": 7}, {"x": [[3, 4, 5]], "mask": [[False]], "rate": 7}]
    )


def test_a_folder_of_arrays_is_read_in_order_and_more_than_once(tmp_path):
    (tmp_path / "more").mkdir()
    np.save(tmp_path / "b.npy", counting(2))
    np.savez(tmp_path / "a.npz", x=counting(1))
    np.save(tmp_path / "more/c.npy", counting(3))
    for litter in ("._b.npy", "labels.txt"):
        (tmp_path / litter).write_text("not an array")
    samples = read_samples(data_of(tmp_path), graph_with("float[n] x"))
    assert [len(sample.feed["x"]) for sample in samples] == [1, 2, 3]
    assert [sample.label for sample in samples] == [str(tmp_path / x) for x in ("a.npz", "b.npy", "more/c.npy")]


def test_a_folder_may_have_a_file_for_each_input(tmp_path):
    np.save(tmp_path / "x.npy", [1, 2])
    np.save(tmp_path / "z.npy", [3, 4])
    np.testing.assert_equal(feeds(tmp_path, "float[1] x, float[1] z"), [{"x": [1], "z": [3]}, {"x": [2], "z": [4]}])


def test_memory_does_not_grow_with_the_samples(tmp_path):
    np.savez_compressed(tmp_path / "f.npz", x=np.zeros((400, 25_000), np.float32))
    samples = read_samples(data_of(tmp_path / "f.npz"), graph_with("float[1,25000] x"))
    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in samples), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 400
    assert peak < 2e6


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"),
    [
        ("uint8", 255, 300),
        ("uint8", 0, -1),
        ("uint64", 1, -1),
        ("int32", 5, 2**40),
        ("int64", 3.0, 0.5),
        ("int64", 3.0, np.nan),
        ("int4", -8, 8),
        ("bool", 1, 2),
        ("float16", np.inf, 1e5),
        ("float16", 2048, 100_000),
        ("float", 0.5, 1e300),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_an_error(saved, dtype, fitting, unfit):
    assert feeds(saved(x=[fitting]), f"{dtype}[1] x")[0]["x"].tolist() == [fitting]
    with pytest.raises(mo.UsageError) as caught:
        feeds(saved(x=[unfit]), f"{dtype}[1] x")
    assert f"'x' holds {unfit}, which" in str(caught.value)


@pytest.mark.parametrize(
    ("arrays", "inputs", "message"),
    [
        ({"x": counting(5, 3)}, "float[2,3] x", "samples that 2 divides"),
        ({"x": np.ones((0, 3))}, "float[1,3] x", r"float64\[0,3\], but the input takes"),
        ({"x": counting(2, 4)}, "float[1,3] x", r"takes a float\[1,3\]"),
        ({"x": ["a"]}, "float[1] x", "but the input takes a float"),
        ({"x": counting(2), "z": counting(3)}, "float[1] x, float[1] z", "2 for 'x', 3 for 'z'"),
        ({"arr_0": counting(1)}, "float[1] x, float[1] z", "has no name"),
        ({"x": np.array({"x": 1})}, "float[1] x", "pickled"),
    ],
)
def test_an_error_names_the_flag_and_the_cause(saved, arrays, inputs, message):
    with pytest.raises(mo.UsageError, match=f"^--data: .*(\n.*)?{message}"):
        list(read_samples(data_of(saved(**arrays)), graph_with(inputs), "--data"))


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_a_file_that_is_cut_anywhere_is_an_error(tmp_path, write):
    with (path := tmp_path / "data").open("wb") as file:
        write(file, counting(4, 3))
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(mo.UsageError, match=r"damaged|cut short"):
            feeds(path, "float[3] x")


def test_the_early_check_needs_no_model(tmp_path, monkeypatch):
    with pytest.raises(mo.UsageError, match="holds no"):
        check_samples(data_of(tmp_path))
    (tmp_path / "a.png").touch()
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(mo.UsageError, match="pip install pillow"):
        check_samples(data_of(tmp_path))


def test_linked_folders_are_read_once_and_a_broken_link_is_an_error(tmp_path):
    for name, value in (("store", 1), ("data", 2)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "sample.npy", [value])
    try:
        (tmp_path / "data/linked").symlink_to(tmp_path / "store", target_is_directory=True)
        (tmp_path / "store/back").symlink_to(tmp_path / "data", target_is_directory=True)
    except OSError:
        pytest.skip("this user may not make links")
    if not (tmp_path / "data/linked").is_symlink():
        pytest.skip("this system has no links")
    np.testing.assert_equal(feeds(tmp_path / "data", "float[1] x"), [{"x": [1]}, {"x": [2]}])
    (tmp_path / "store").rename(tmp_path / "moved")
    with pytest.raises(mo.UsageError, match="linked' leads nowhere"):
        feeds(tmp_path / "data", "float[1] x")


def test_arrays_that_no_input_takes_are_left_out(saved, tmp_path):
    arrays = {"x": counting(2, 1), "labels": [7, 8, 9], "notes": np.array([{}, None])}
    wanted = [{"x": [[0]]}, {"x": [[1]]}]
    np.testing.assert_equal(feeds(saved(**arrays), "float[1,1] x"), wanted)
    np.testing.assert_equal(feeds(arrays | {"boxes": [[1], [2, 3]]}, "float[1,1] x"), wanted)
    (folder := tmp_path / "folder").mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    np.testing.assert_equal(feeds(folder, "float[1,1] x"), wanted)


def test_a_sample_may_happen_to_have_the_inputs_name(tmp_path):
    np.save(tmp_path / "x.npy", [1])
    np.save(tmp_path / "x2.npy", [2])
    np.testing.assert_equal(feeds(tmp_path, "float[1] x"), [{"x": [1]}, {"x": [2]}])


def test_a_misspelt_input_with_a_default_is_not_left_out(saved):
    with pytest.raises(mo.UsageError, match=r"no input 'treshold'\. Did you mean 'threshold'"):
        feeds(saved(x=[1], treshold=[2]), "float[1] x, float[1] threshold = {0.5}")


@pytest.mark.parametrize("names", [("", ""), ("z", "x")])
def test_onnx_test_data_goes_by_name_or_else_in_order(tmp_path, names):
    for number in range(2):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for at, name in enumerate(names):
            onnx.save_tensor(
                onnx.numpy_helper.from_array(np.float32([10 * number + at]), name), folder / f"input_{at}.pb"
            )
        (folder / "output_0.pb").write_text("not read")
    first, second = names if all(names) else ("x", "z")
    wanted = [{first: [0], second: [1]}, {first: [10], second: [11]}]
    np.testing.assert_equal(feeds(tmp_path, "float[1] x, float[1] z"), wanted)
    np.testing.assert_equal(feeds(tmp_path / "test_data_set_1", "float[1] x, float[1] z"), wanted[1:])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.pt", "a PyTorch file"),
        ("a.zip", "an archive"),
        ("a.HEIC", "to PNG"),
        ("input_0.pb", "not an ONNX TensorProto"),
    ],
)
def test_another_format_is_named(tmp_path, name, message):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("data.pkl", "something else")
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(mo.UsageError, match=message):
            check_samples(data_of(path))


def refilling():
    buffer = np.zeros(1, np.float32)
    for value in range(3):
        buffer[:] = value
        yield {"x": buffer}


class RefillingLoader:
    def __iter__(self):
        return refilling()


class Reader(CalibrationDataReader):
    def __init__(self):
        self.feeds = refilling()

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("make", [refilling, RefillingLoader, Reader, lambda: counting(3, 1)])
def test_feeds_from_python_keep_their_values_in_every_pass(make):
    samples = read_samples(data_of(make()), graph_with("float[1] x"))
    for _ in range(2):
        np.testing.assert_equal([sample.feed for sample in samples], [{"x": [0]}, {"x": [1]}, {"x": [2]}])


def test_one_generator_serves_both_flags():
    model, data = parse("g (float[1] x) => (y) { y = Sin(x) }"), refilling()
    result = mo.convert_model(model, precision="fp16", calibration_data=data, verify_inputs=data)
    assert [line.rpartition(", from ")[2] for line in result.verification.inputs[:3]] == ["feed 1", "feed 2", "feed 3"]
    with pytest.raises(mo.UsageError, match="--verify_inputs holds no samples"):
        mo.convert_model(model, verify_inputs=data)


def test_the_samples_are_never_overwritten(tmp_path):
    with (path := tmp_path / "data.json").open("wb") as file:
        np.save(file, counting(1))
    model, content = parse("g (float[1] x) => (y) { y = Sin(x) }"), path.read_bytes()
    with pytest.raises(mo.UsageError, match=r"data\.json"):
        mo.convert_model(model, precision="fp16", calibration_data=path, report=path)
    with pytest.raises(mo.UsageError, match=r"data\.json"):
        mo.compare(model, model, verify_inputs=path, report=path)
    assert path.read_bytes() == content
