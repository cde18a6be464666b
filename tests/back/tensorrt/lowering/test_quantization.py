import ml_dtypes
import numpy as np
import pytest

from tests.back.tensorrt.engines import built_and_compared, layer_kinds
from tests.back.tensorrt.lowering.checks import lowered

PAIR = "g (float[3,4] x) => (y) { q = QuantizeLinear(x, scale, zero) \n y = DequantizeLinear(q, scale, zero) }"


def parameters(zero):
    return {"scale": np.full(zero.shape, 0.01, np.float32), "zero": zero}


@pytest.mark.parametrize("zero", [np.array(3, np.uint8), np.array([-5, 0, 9, 127], np.int8), np.array(9, np.uint16)])
def test_a_zero_point_is_computed_in_floats_and_reported(zero):
    result = lowered(PAIR, parameters(zero))
    assert "QuantizeLinear" not in result.op_types
    assert len(result.context.warnings) == 1


@pytest.mark.parametrize("zero", [np.array(0, np.int8), np.array(128, np.uint8)])
def test_a_symmetric_pair_stays_a_pair(zero):
    result = lowered(PAIR, parameters(zero), build=True)
    assert (result.op_types, result.context.warnings) == (["QuantizeLinear", "DequantizeLinear"], [])


def test_unsigned_weights_about_128_become_signed():
    model = "g (float[3,4] x) => (y) { w = DequantizeLinear(q, scale, zero) \n y = MatMul(x, w) }"
    weights = parameters(np.array(128, np.uint8)) | {"q": np.array([[0], [127], [128], [255]], np.uint8)}
    assert lowered(model, weights).op("DequantizeLinear").inputs[0].ints == (-128, -1, 0, 127)


@pytest.mark.parametrize(("zero", "stays"), [(8, True), (7, False)])
def test_four_bit_weights_about_8_stay_four_bits(zero, stays):
    model = """g (float[3,64] x) => (y) { w = DequantizeLinear<axis=0, block_size=32>(q, scale, zero)
        y = MatMul(x, w) }"""
    codes = np.random.default_rng(0).integers(0, 16, (64, 8)).astype(ml_dtypes.uint4)
    weights = parameters(np.full((2, 8), zero).astype(ml_dtypes.uint4)) | {"q": codes}
    assert layer_kinds(built_and_compared(model, 21, weights))["DEQUANTIZE"] == stays


def large_bytes(seed, *shape):
    return np.random.default_rng(seed).integers(230, 256, shape, np.uint8)


def test_a_long_product_of_bytes_is_exact():
    model = "g (uint8[2,700] a) => (y) <uint8 zero = {1}> { y = MatMulInteger(a, b, zero) }"
    result = lowered(model, {"b": large_bytes(0, 700, 9)}, [{"a": large_bytes(1, 2, 700)}], build=True)
    assert result.op_types.count("MatMul") == 3


def test_a_deep_grouped_convolution_of_bytes_is_exact():
    model = "g (uint8[1,80,4,4] x) => (y) <uint8 zero = {2}> { y = ConvInteger<group=2, pads=[1,0,0,1]>(x, w, zero) }"
    result = lowered(model, {"w": large_bytes(0, 4, 40, 3, 3)}, [{"x": large_bytes(1, 1, 80, 4, 4)}])
    assert result.op_types.count("Conv") == 2


def test_quantized_convolution_with_a_scale_for_each_filter():
    model = """g (uint8[1,2,4,4] x) => (y) <float a = {0.1}, uint8 z = {240}, float c = {0.7}> {
        y = QLinearConv(x, a, z, w, b, z, c, z, bias)
    }"""
    weights = {"w": large_bytes(0, 3, 2, 2, 2), "b": (3,), "bias": np.array([-300, 0, 50], np.int32)}
    lowered(model, weights, [{"x": large_bytes(1, 1, 2, 4, 4)}])


def test_quantizing_by_the_range():
    lowered("g (float[N,5] x) => (y, scale, zero) { y, scale, zero = DynamicQuantizeLinear(x) }")
