import contextlib

import numpy as np
import pytest

import mo
from mo.back.tensorrt.runtime import Engine, has_gpu
from tests.back.tensorrt.engines import ranges_of
from tests.support import assert_same, parse, random_feed, run

MODELS = {
    "convolution": ("g (float[N,3,H,W] x) => (y) { c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c) }", {"w": (4, 3, 3, 3)}),
    "embedding": ("g (int64[N,S] ids) => (y, s) { e = Gather(w, ids) y = Softmax(e) s = Shape(e) }", {"w": (9, 4)}),
    "recurrence": ("g (float[S,N,3] x) => (y) { y = GRU<hidden_size=4>(x, w, r) }", {"w": (1, 12, 3), "r": (1, 12, 4)}),
}
needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")


def engine_of(model, folder, **flags):
    result = mo.convert_model(model, output_dir=folder / "m.engine", **flags)
    return result, contextlib.closing(Engine((folder / "m.engine").read_bytes()))


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_an_engine_agrees_with_onnx_runtime(name, tmp_path):
    model = parse(MODELS[name][0], weights=MODELS[name][1])
    feeds = [random_feed(model, size) for size in (2, 5)]
    result, opened = engine_of(model, tmp_path, input=ranges_of(feeds))
    assert "run on the GPU" in str(result.verification)
    with opened as engine:
        for feed in feeds:
            outputs = engine.run(feed)
            assert_same([outputs[info.name] for info in model.graph.output], run(model, feed), 1e-2)
        assert engine.latency(feeds[0], runs=3) > 0
        with pytest.raises(mo.MoError):
            engine.run(random_feed(model, 6))


@pytest.mark.gpu
@needs_gpu
def test_an_input_whose_values_decide_a_shape(tmp_path):
    model = parse("g (int64[2] s) => (y) { y = ConstantOfShape(s) }")
    with engine_of(model, tmp_path, shape_values="s[1..4,1..4]")[1] as engine:
        assert_same(engine.run({"s": np.array([2, 3])})["y"], np.zeros((2, 3), np.float32))


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_without_a_gpu_an_engine_does_not_load():
    with pytest.raises(mo.MoError, match="needs an NVIDIA GPU"):
        Engine(b"")
