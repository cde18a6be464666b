"""ONNX Runtime has few kernels for 16-bit floats, so the model in float32 is the reference."""

import ml_dtypes
import numpy as np
import pytest

from mo.back.tensorrt.building import build_engine
from mo.options import Options
from tests.back.tensorrt.engines import all_of, evaluated, network_of
from tests.support import parse, run

LINES = [
    *("Conv(x, w, b)", "ConvTranspose<strides=[2,2]>(x, w, b)", "MaxPool<kernel_shape=[2,2]>(x)"),
    *("AveragePool<kernel_shape=[2,2]>(x)", "BatchNormalization(x, b, b, b, b)", "InstanceNormalization(x, b, b)"),
    *("LayerNormalization(x, b)", "LRN<size=3>(x)", 'Resize<mode="linear">(x, , scales)', "Resize(x, , scales)"),
    *("PRelu(x, b)", "Elu(x)", "Erf(x)", "Softmax(x)", "CumSum(x, one)", "ReduceMean(x)", "Pad(x, pads)"),
    *("t, i = TopK(x, k); Neg(t)", "MatMul(x, x)", "GridSample(x, grid)"),
]
CONSTANTS = "float[4] scales = {1,1,2,2}, int64 one = {1}, int64[1] k = {2}, int64[8] pads = {0,0,1,1,0,0,1,1}"


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_every_family_builds_and_is_near_float32(name, dtype):
    rng = np.random.default_rng(0)
    shapes = {"x": (1, 4, 4, 4), "w": (4, 4, 3, 3), "b": (4,), "grid": (1, 2, 2, 2)}
    narrow = {key: rng.uniform(0.1, 1, shape).astype(dtype) for key, shape in shapes.items()}
    wide = {key: value.astype(np.float32) for key, value in narrow.items()}
    x, wide_x = narrow.pop("x"), wide.pop("x")
    network = network_of(all_of(f"{name}[1,4,4,4] x", *LINES, constants=CONSTANTS), 22, narrow)
    expected = run(parse(all_of("float[1,4,4,4] x", *LINES, constants=CONSTANTS), 22, wide), {"x": wide_x})
    for got, wanted in zip(evaluated(network, {"x": x}), expected, strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got.astype(np.float32), wanted, rtol=0.03, atol=0.03)
    assert build_engine(network, Options.parse(optimization_level=0)).nbytes
