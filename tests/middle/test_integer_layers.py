import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import lowered
from tests.middle.quantized import codes, quantized
from tests.middle.test_requantizing import assert_close, floats_of
from tests.support import compiled

BY_CHANNEL = {"ws": np.float32([0.00113, 0.00171, 0.00231]), "wz": np.zeros(3, np.int8)}
LAYERS = {
    "Conv": ("QLinearConv<pads=[1,0,0,1]>(a, s, z, w, ws, wz, t, z, bias)", codes(3, 2, 2, 2)),
    "MatMul": ("QLinearMatMul(a, s, z, w, ws, wz, t, z)", codes(5, 3)),
}


def layer(kind, zero):
    call, weights = LAYERS[kind]
    body = f"a = Q_s(x) b = {call} y = DQ_t(b)"
    return quantized("(float[1,2,4,5] x) => (y)", body, zero, w=weights, bias=np.int32([-90, 0, 700]), **BY_CHANNEL)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_quantized_layer_can_be_quantized_again(kind):
    result = floats_of(layer(kind, np.uint8(100)))
    assert result.op_types == [kind]
    assert_close(result, 0.05)


def dynamic(call, weights, scales):
    body = f"""q, scale, zero = DynamicQuantizeLinear(x) sums = {call}(q, w, zero) real = Cast<to=1>(sums)
        both = Mul(ws, scale) y = Mul(real, both)"""
    return quantized("(float[1,2,3,3] x) => (y)", body, w=weights, ws=scales)


@pytest.mark.parametrize(
    ("call", "weights", "sizes", "fires"),
    [
        ("MatMulInteger", codes(3, 3), (3,), 1),
        ("MatMulInteger", codes(3, 3), (3, 1), 0),
        ("ConvInteger", codes(3, 2, 1, 1, dtype=np.uint8), (1, 3, 1, 1), 1),
        ("ConvInteger", codes(3, 2, 1, 1, dtype=np.uint8), (3,), 0),
    ],
)
def test_scaled_sums_are_a_float_layer_if_the_scale_goes_by_channel(call, weights, sizes, fires):
    model = dynamic(call, weights, BY_CHANNEL["ws"].reshape(sizes))
    assert lowered(model).fired("write_out_scaled_sums") == fires
    assert call in compiled(model, standard_ops=True).op_types
