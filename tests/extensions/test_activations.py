import numpy as np
import pytest

from mo.driver.compilation import compile_model
from mo.options import Options
from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

SLOPES = np.array([0.1, -0.3, 0.5], np.float32)
CUBIC = "Tanh((x + x**3 * 0.044715) * 0.7978846)"


def ops_of(formula, opset=24, inputs="float[N,3] x", **more):
    return compiled_and_compared(spelled(inputs, f"y = {formula}", opset, s=SLOPES, **more)).op_types


@pytest.mark.parametrize(
    ("formula", "fused"),
    [
        ("x * (Erf(x / 1.4142135) + 1) * 0.5", "Gelu"),
        ("(0.5 * x) * (1 + Erf(x * 0.70710678))", "Gelu"),
        ("x * ((1 + Erf(x / 1.4142)) / 2)", "Gelu"),
        ("x * (0.5 + 0.5 * Erf(x * 0.70710678))", "Gelu"),
        (f"x * 0.5 * ({CUBIC} + 1)", "Gelu"),
        ("0.5 * x * (1 + Tanh(0.7978846 * (x + 0.044715 * (x * (x * x)))))", "Gelu"),
        ("0.5 * x * (1 + Tanh(x * 0.7978846 * (1 + 0.044715 * x * x)))", "Gelu"),
        ("0.5 * x * (1 - Erf(-x * 0.70710678))", "Gelu"),
        ("Sigmoid(x) * x", "Swish"),
        ("x * Sigmoid(1.702 * x)", "Swish"),
        ("x * Tanh(Softplus(x))", "Mish"),
        ("Clip(x + 3, 0, 6) * 0.16666667", "HardSigmoid"),
        ("Max(Min(x * 0.7 + 0.5, 1), 0)", "HardSigmoid"),
        ("Clip((x + 3) / 6, 0, 1)", "HardSigmoid"),
        ("x * Clip(x + 3, 0, 6) / 6", "HardSwish"),
        ("x * (Min(Relu(3 + x), 6) / 6)", "HardSwish"),
        ("x / 6 * Clip(x + 3, 0, 6)", "HardSwish"),
        ("Relu(x) - 0.2 * Relu(-x)", "LeakyRelu"),
        ("Max(0.2 * x, x)", "LeakyRelu"),
    ],
)
def test_a_spelling_is_fused(formula, fused):
    assert ops_of(formula) == [fused]


@pytest.mark.parametrize(
    "formula",
    [
        "x * (Erf(x / 1.414) + 1) * 0.5",
        "x * (Erf(x / 1.4142135) + 1.001) * 0.5",
        "x * (Erf(x / 1.4142135) - 1) * 0.5",
        "x * (Erf(-x / 1.4142135) + 1) * 0.5",
        "Abs(x) * (Erf(x / 1.4142135) + 1) * 0.5",
        f"x * 0.5 * ({CUBIC.replace('**3', '**2')} + 1)",
        "x / Sigmoid(x)",
        "x * Sigmoid(x + 1)",
        "x * Clip(x + 3, 0, 5) / 6",
        "Clip(x, 0, 1)",
        "Max(x, 2 * x)",
        "Relu(x) + Relu(-x) * wide",
    ],
)
def test_a_look_alike_is_left(formula):
    fused = {"Gelu", "Swish", "HardSwish", "HardSigmoid", "PRelu", "LeakyRelu"}
    assert fused.isdisjoint(ops_of(formula, wide=(4, 1, 3)))


@pytest.mark.parametrize(
    "formula",
    [
        "Relu(x) + Relu(-x) * s",
        "Relu(x) - s * Relu(x * -1)",
        "Max(x, 0) + s * Min(x, 0)",
        "Relu(x) + s * (x - Abs(x)) * 0.5",
        "Where(Less(x, 0), x * s, x)",
    ],
)
def test_slopes_by_channel_are_a_max_for_onnx_and_a_prelu_for_an_engine(formula):
    model = spelled("float[2,3] x", f"y = {formula}", s=SLOPES)
    assert compiled_and_compared(model).op_types == ["Mul", "Max"]
    pytest.importorskip("tensorrt_rtx")
    assert [op.type for op in compile_model(model, Options.parse(backend="tensorrt")).model.graph.ops] == ["PRelu"]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("Where(Less(x, 0), x * s, x)", ["PRelu"]), ("Relu(x) + s * Min(x, 0)", ["Add", "Min", "Mul", "Relu"])],
)
def test_a_slope_above_one_is_no_max(formula, expected):
    model = spelled("float[2,3] x", f"y = {formula}", s=np.float32([0.5, 2, 0.1]))
    assert sorted(compiled_and_compared(model).op_types) == expected


@pytest.mark.parametrize("formula", ["Relu(x) + s * Min(x, 0)", "Where(Less(x, 0), x * s, x)"])
@pytest.mark.parametrize("first_slope", [0, -0.5, 0.5])
def test_slopes_by_channel_let_infinity_pass(formula, first_slope):
    model = spelled("float[2,3] x", f"y = {formula}", s=np.float32([first_slope, 0.2, 0.1]))
    result = compiled_and_compared(model, feeds=[{"x": np.float32([[np.inf] * 3, [-1, 2, -3]])}])
    assert ("Max" in result.op_types) == (first_slope != 0)


def test_half_precision_constants_match_to_their_precision():
    assert ops_of("x * (Erf(x / 1.4142135) + 1) * 0.5", 20, "float16[N,3] x") == ["Gelu"]


def test_doubles_are_left_since_runtimes_lack_the_kernel():
    assert ops_of("Clip(x + 3, 0, 6) / 6", inputs="double[N,3] x") == ["Add", "Clip", "Div"]


def test_a_target_without_the_op_gets_no_more_ops():
    assert ops_of("x * Clip(x + 3, 0, 6) / 6", 13) == ["HardSigmoid", "Mul"]
    assert len(ops_of("x * (Erf(x / 1.4142135) + 1) * 0.5", 13)) == 5
