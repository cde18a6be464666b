import ml_dtypes
import numpy as np
import pytest

from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.network import make_network
from tests.back.tensorrt.engines import all_of, built_and_compared, context_of, evaluated, layer_kinds, layers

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


@pytest.mark.parametrize(("source_type", "flags"), [("float", {"precision": "fp16"}), ("float16", {})])
def test_scales_are_float32_around_a_product_in_fp16(source_type, flags):
    """The product of these scales is 0 in fp16, and the unscaled sums are beyond its range."""
    model = f"""g ({source_type}[4,64] x) => (y) <int8 z = {{0}}> {{
        q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(w, s, z) y = MatMul(a, b)
    }}"""
    dtype = np.float32 if source_type == "float" else np.float16
    weights = {"s": np.array(2.0**-13, dtype), "w": np.full((64, 16), 64, np.int8)}
    context = context_of(model, weights=weights, optimization_level=0, **flags)
    network = make_network(context)
    kinds = {layer: network.trt.ILayer.type.fget(layer).name for layer in layers(network)}
    assert [x.get_input(1).dtype.name for x in kinds if kinds[x].endswith("QUANTIZE")] == ["FLOAT"] * 3
    assert [x.get_output(0).dtype.name for x in kinds if kinds[x] == "DEQUANTIZE"] == ["HALF"] * 2
    (y,) = evaluated(network, {"x": np.full((4, 64), 2.0**-7, dtype)})
    assert (y == 2.0**-8).all()
    assert build_engine(network, context.options).nbytes
