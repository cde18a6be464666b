import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import lowered
from tests.middle.quantized import PAIR, codes, quantized
from tests.support import compiled, compiled_and_compared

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
def test_a_quantized_layer_is_written_out_only_if_asked(kind):
    model = layer(kind, np.uint8(100))
    assert compiled(model).op_types == [PAIR[0], f"QLinear{kind}", PAIR[1]]
    assert compiled_and_compared(model, standard_ops=True).op_types[-3:] == [kind, *PAIR]


@pytest.mark.parametrize("kind", LAYERS)
def test_a_symmetric_layer_reaches_tensorrt_between_pairs(kind):
    result = lowered(layer(kind, np.int8(0)), build=True)
    assert all(data.made_by("DequantizeLinear") for data in result.op(kind).inputs[:2])
    assert not result.context.warnings


def test_a_scale_for_each_row_stays():
    body = "a = Q_s(x) y = QLinearMatMul(a, rows, zeros, w, s, z, t, z)"
    model = quantized("(float[2,5] x) => (y)", body, w=codes(5, 3), rows=np.float32([1, 2]), zeros=np.int8([0, 1]))
    assert "QLinearMatMul" in compiled(model, standard_ops=True).op_types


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
