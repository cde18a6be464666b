import numpy as np
import pytest

from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds


def test_activations_have_onnx_defaults():
    plain = "Relu Sigmoid Tanh Softsign Softplus LeakyRelu Elu ThresholdedRelu Selu HardSigmoid HardSwish Gelu"
    given = ["Selu<alpha=2.0, gamma=3.0>(x)", "HardSigmoid<alpha=0.4, beta=0.1>(x)", 'Gelu<approximate="tanh">(x)']
    built_and_compared(all_of("float[N,6] x", *(f"{name}(x)" for name in plain.split()), *given), opset=20)


def test_unary_functions():
    names = "Exp Log Sqrt Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Ceil Floor Erf Round Reciprocal Sign"
    built_and_compared(all_of("float[N,6] x", *(f"{name}(x)" for name in names.split())))


def test_clip_with_each_kind_of_bound():
    lines = "Clip(x, low, high)", "Clip(x, high, low)", "Clip(x, low)", "Clip(x, , high)", "Clip(x, b, high)"
    built_and_compared(all_of("float[N,6] x, float b", *lines, constants="float low = {-0.5}, float high = {1}"))


@pytest.mark.parametrize("dtype", ["float", "float16", "int32", "int64"])
def test_operands_of_different_ranks_broadcast(dtype):
    names = ["Add", "Sub", "Mul", "Max", "Min", "Greater", "Less", "Equal", "GreaterOrEqual", "LessOrEqual"]
    lines = [f"{name}(a, b)" for name in names]
    built_and_compared(all_of(f"{dtype}[N,1,M] a, {dtype}[K,M] b", *lines, "c = Less(b, a); Where(c, a, b)"))


def test_integer_division_and_remainders_round_as_onnx_says():
    feed = {"a": np.array([7, -7, 7, -7, 0]), "b": np.array([2, 2, -2, -2, 3])}
    lines = "Div(a, b)", "Mod(a, b)", "Mod<fmod=1>(a, b)", "Abs(a)", "Neg(a)", "Sign(a)", "Cast<to=2>(a)"
    built_and_compared(all_of("int64[5] a, int64[5] b", *lines), feeds=[feed])


def test_nan_and_infinity():
    feed = {"x": np.array([np.nan, np.inf, -np.inf, 1], np.float32), "z": np.ones(4, np.float32)}
    lines = "IsNaN(x)", "IsInf(x)", "IsInf<detect_negative=0>(x)", "IsInf<detect_positive=0>(x)", "LessOrEqual(x, z)"
    built_and_compared(all_of("float[4] x, float[4] z", *lines), feeds=[feed])


def test_logic():
    built_and_compared(all_of("bool[N,4] a, bool[4] b", "And(a, b)", "Or(a, b)", "Xor(a, b)", "Not(a)"))


def test_a_constant_is_reshaped_when_compiling():
    network = built_and_compared(all_of("float[N,3,4,5] x", "PRelu(x, s)", "Add(x, s)"), weights={"s": (3, 1, 1)})
    assert layer_kinds(network) == {"CONSTANT": 1, "PARAMETRIC_RELU": 1, "ELEMENTWISE": 1}
