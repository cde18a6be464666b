import numpy as np
import pytest

from mo.driver.compilation import compile_model
from mo.export.writer import to_model_proto
from mo.graph.checker import check
from mo.options import Options
from mo.quantize.requantizing import RemovedQuantization, remove_quantization
from mo.testing import random_feed, run
from tests.middle.quantized import codes, quantized
from tests.support import Compiled

pytest.importorskip("tensorrt_rtx")

IMAGE = "(float[1,2,4,5] x) => (y)"
WEIGHTS = {"w": codes(3, 2, 2, 2), "ws": np.float32([0.011, 0.017, 0.023]), "wz": np.int8([0, 0, 0])}
LAYER = "a = Pair_s(x) k = DequantizeLinear<axis=0>(w, ws, wz) c = Conv(a, k)"


class Reached(Exception):
    pass


def floats_of(model, quantize="int8"):
    """The model as the transforms that quantize find it."""

    def stop(step, context):
        check(context.model)
        if remove_quantization in step:
            raise Reached(context)

    with pytest.raises(Reached) as reached:
        compile_model(model, Options.parse(backend="tensorrt", quantize=quantize), stop)
    [context] = reached.value.args
    return Compiled(model, to_model_proto(context.model, 21), context)


def source_ranges(result):
    return result.context.results.get(RemovedQuantization).ranges


def assert_close(result, error):
    feed = random_feed(result.source, 1)
    np.testing.assert_allclose(run(result.proto, feed)[0], run(result.source, feed)[0], atol=error)


def test_an_asymmetric_model_becomes_floats_and_keeps_its_ranges():
    weights = WEIGHTS | {"wz": np.int8([3, -9, 0])}
    result = floats_of(quantized(IMAGE, f"{LAYER} y = Pair_t(c)", t=np.float32(0.08), **weights))
    assert result.op_types == ["Conv"]
    ranges, conv = source_ranges(result), result.op("Conv")
    assert ranges[conv.inputs[0]] == pytest.approx((-121 * 0.0213, 134 * 0.0213))
    assert ranges[conv.output] == pytest.approx((-121 * 0.08, 134 * 0.08))
    assert_close(result, 0.1)


@pytest.mark.parametrize(
    ("ending", "top", "expected"),
    [
        ("d = Identity(c)", 9, ["Relu"]),
        ("d = Identity(c)", 6, ["Clip"]),
        ("d = Relu(c)", 9, ["Relu"]),
        ("d = Sigmoid(c)", 1, ["Sigmoid"]),
        (
            "e = QuantizeLinear(c, u) f = MaxPool<kernel_shape=[2,2]>(e) d = DequantizeLinear(f, u)",
            9,
            ["Relu", "MaxPool"],
        ),
    ],
)
def test_a_pair_that_clamps_leaves_an_activation(ending, top, expected):
    body = f"{LAYER} {ending} q = QuantizeLinear(d, u) y = DequantizeLinear(q, u)"
    result = floats_of(quantized(IMAGE, body, u=np.float32(top / 255), **WEIGHTS))
    assert result.op_types == ["Conv", *expected]
    assert source_ranges(result)[result.graph.outputs[0].data] == pytest.approx((0, top))
    assert_close(result, 0.1)


def test_trained_weights_are_rounded_as_they_were():
    body = "a = Pair_s(x) k = Pair_t(v) y = MatMul(a, k)"
    result = floats_of(quantized(IMAGE, body, v=np.float32([[0.02], [9], [-9], [0], [0.01]])))
    np.testing.assert_allclose(result.op("MatMul").inputs[1].value.ravel() / 0.0371, [1, 134, -121, 0, 0], atol=1e-4)


def test_integer_inputs_and_outputs_keep_their_quantizers():
    result = floats_of(quantized("(int8[3,4] x) => (y)", "a = DQ_s(x) b = Sin(a) c = Pair_s(b) d = Cos(c) y = Q_t(d)"))
    assert result.op_types == ["DequantizeLinear", "Sin", "Cos", "QuantizeLinear"]
    assert result.op("Sin").inputs[0] in source_ranges(result)


def test_ranges_found_at_run_time_go():
    body = """q, scale, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, zero) real = Cast<to=1>(sums)
        both = Mul(scale, s) y = Mul(real, both)"""
    result = floats_of(quantized(IMAGE, body, w=codes(5, 3)))
    assert (result.op_types, source_ranges(result)) == (["MatMul"], {})
    assert_close(result, 0.05)


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(128)])
def test_tensorrts_own_form_stays_unless_another_is_asked_for(zero):
    model = quantized(IMAGE, f"{LAYER} y = Pair_t(c)", zero, **WEIGHTS)
    assert floats_of(model).fired("remove_quantization") == 0
    assert floats_of(model, "fp8").op_types == ["Conv"]


def test_without_the_flag_the_warning_names_it():
    model = quantized(IMAGE, f"{LAYER} y = Pair_t(c)", **WEIGHTS)
    [warning] = compile_model(model, Options.parse(backend="tensorrt")).warnings
    assert "--quantize int8" in warning
