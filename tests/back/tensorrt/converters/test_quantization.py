import ml_dtypes
import numpy as np
import pytest

from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds

RNG = np.random.default_rng(0)


def test_a_quantized_convolution_keeps_its_pairs():
    line = """q = QuantizeLinear(x, s, zero); d = DequantizeLinear(q, s, zero);
              k = DequantizeLinear<axis=0>(w, scales); Conv(d, k)"""
    weights = {"w": RNG.integers(-99, 99, (4, 4, 3, 3), np.int8), "scales": (4,)}
    model = all_of("float[N,4,8,8] x", line, constants="float s = {0.02}, int8 zero = {0}")
    kinds = layer_kinds(built_and_compared(model, weights=weights))
    assert (kinds["QUANTIZE"], kinds["DEQUANTIZE"]) == (1, 2)


@pytest.mark.parametrize("axis", [0, 1])
def test_four_bit_weights_in_blocks(axis):
    weights = {"w": RNG.integers(-8, 8, (64, 64)).astype(ml_dtypes.int4), "s": (64, 2) if axis else (2, 64)}
    model = all_of("float[N,64] x", f"k = DequantizeLinear<axis={axis}, block_size=32>(w, s); MatMul(x, k)")
    assert layer_kinds(built_and_compared(model, 21, weights))["DEQUANTIZE"] == 1
