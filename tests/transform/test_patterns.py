import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mo
from mo.patterns import attribute, constant, number, ops, optional, tensor
from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared

x, z, c, n = tensor("x"), tensor("z"), constant("c"), number("n")
INPUTS = "float[2,3] a, float[2,3] b"
FIRST = {"after": "infer_shapes", "before": "canonicalize"}


def matches(pattern, formula, inputs=INPUTS, outputs="y", allow_shared=False, **weights):
    """The matches that end in y."""
    found = []

    @mo.rule(pattern, allow_shared=allow_shared, **FIRST)
    def collect(match, build):
        if match.root.output.name == "y":
            found.append(match)

    compiled(spelled(inputs, formula, outputs=outputs, **weights), extensions=collect)
    return found


@pytest.mark.parametrize(
    ("pattern", "formula", "holds"),
    [
        (2 * ops.Sin(x) * z, "b * (Sin(a) / 0.5)", True),
        (2 * ops.Sin(x) * z, "b * (Sin(a) * 2.001)", False),
        (ops.Sin(x) / z, "Reciprocal(b) * Sin(a)", True),
        (ops.Sin(x) / z, "b / Sin(a)", False),
        (x**2, "a * a", True),
        (x * x, "a**2", True),
        (x**2, "a * b", False),
        (x**-0.5, "Sqrt(1 / a)", True),
        (3 * x, "3 * Sqrt(a * a)", True),  # x is the root
        (ops.Sin(x) * x, "Sin(a) * Sqrt(a * a)", False),
        (ops.Sin(x) * x, "Sin(a) * Sqrt(a) ** 2", False),
        (ops.Sin(x) * x, "Sin(a) * a * a / a", False),
        (ops.Sin(x) - z + 1, "1 - (b - Sin(a))", True),
        (ops.Sin(x) - ops.Cos(z), "Cos(b) - Sin(a)", False),
        (ops.Sin(x) - 2 * ops.Cos(z), "Cos(b) * -2 + Sin(a)", True),
        (ops.Sin(x) + x, "Sin(a) + a + 1e-12", False),
        (ops.Sin(x) + x, "Sin(a) + (a + 12582912 - 12582912)", False),
        (ops.Max(x, 0), "Max(0, a)", True),
        (ops.Sub(x, 1), "1 - a", False),
        (ops.Clip(x, 0), "Clip(a, 0, 1)", False),
        (ops.Clip(x, ...), "Clip(a, 0, 1)", True),
        (ops.Clip(x, 0, optional(z)), "Clip(a, 0)", True),
        (ops.ReduceSum(x, [1], keepdims=1), "ReduceSum(a, [1])", True),
        (ops.ReduceSum(x, [0]), "ReduceSum(a, [1])", False),
        (ops.Elu(x, alpha=0.1), "Elu(a, alpha=0.1)", True),
        (ops.Elu(x, alpha=lambda alpha: alpha > 1), "Elu(a)", False),
        (ops["Sin", "Cos"](x.where(lambda data: data.rank == 2)), "Cos(a)", True),
        (ops.Cos(x.where(lambda data: data.rank == 3)), "Cos(a)", False),
        (ops.Cos(c), "Cos(a)", False),
    ],
)
def test_what_matches(pattern, formula, holds):
    assert bool(matches(pattern, f"y = {formula}")) == holds


def test_a_constant_that_broadcasts_is_not_a_number():
    assert matches(x * 2, "y = a * w", w=np.full((1, 3), 2, np.float32))
    assert not matches(x * 2, "y = a * w", w=np.full((4, 1, 3), 2, np.float32))


def test_integer_division_is_not_division():
    assert not matches(x / z, "y = a / b", "int64[3] a, int64[3] b")
    assert matches(ops.Div(x, z), "y = a / b", "int64[3] a, int64[3] b")


@pytest.mark.parametrize(("formula", "value"), [("Sin(a / 4)", 0.25), ("Sin(-a * 3)", -3), ("Sin(a)", 1)])
def test_a_number_is_captured(formula, value):
    assert matches(ops.Sin(n * x), f"y = {formula}")[0][n] == value


@pytest.mark.parametrize(
    ("pattern", "formula", "value"), [(x * c, "a / w", [1, 0.5, 0.25]), (x + c, "a - w", [-1, -2, -4])]
)
def test_a_constant_is_the_one_that_makes_the_pattern_true(pattern, formula, value):
    assert matches(pattern, f"y = {formula}", w=np.array([1, 2, 4], np.float32))[0][c].value.tolist() == value


def test_an_attribute_is_captured_and_must_agree():
    axis = attribute("axis")
    pattern = ops.Softmax(ops.LogSoftmax(x, axis=axis), axis=axis)
    assert matches(pattern, "y = Softmax(LogSoftmax(a, axis=0), axis=0)")[0][axis] == 0
    assert not matches(pattern, "y = Softmax(LogSoftmax(a, axis=0), axis=1)")


def test_an_optional_step():
    pattern = ops.Cos(optional(ops.Sin(x) + c))
    assert c in matches(pattern, "y = Cos(1 + Sin(a))")[0]
    assert matches(pattern, "y = Cos(Sin(a))")[0].get(c) is None


def test_an_inner_result_that_is_read_elsewhere_stops_a_match_unless_allowed():
    formula, pattern = "s = Sin(a); y = Cos(s)", ops.Cos(ops.Sin(x))
    assert not matches(pattern, formula, outputs="y, s")
    assert matches(pattern, formula, outputs="y, s", allow_shared=True)


@st.composite
def formulas(draw, depth=3):
    if not depth or not draw(st.integers(0, 4)):
        return draw(st.sampled_from(["a", "b", "Sin(a)", "w"]))
    shapes = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "(-{})", "({} * 2)", "(3 - {})", "Reciprocal({})"]
    return draw(st.sampled_from(shapes)).format(draw(formulas(depth - 1)), draw(formulas(depth - 1)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(formulas())
def test_any_match_is_true_of_the_numbers(formula):
    offset = number("offset")
    meanings = {
        n * x / z: lambda m: m(n) * m(x) / m(z),
        x * c: lambda m: m(x) * m(c),
        x - n * z + offset: lambda m: m(x) - m(n) * m(z) + m(offset),
        c - x: lambda m: m(c) - m(x),
    }
    known = {"a": np.array([0.7, -1.3, 2.1]), "b": np.array([1.9, 0.4, -0.6])}
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Neg": np.negative}
    functions |= {"Sin": np.sin, "Reciprocal": np.reciprocal}

    def value(data):
        if not isinstance(data, mo.Data):
            return data
        if data.producer is None:
            return data.value if data.is_constant else known[data.name]
        return functions[data.producer.type](*map(value, data.producer.inputs))

    def checking(pattern, meaning):
        @mo.rule(pattern, name=f"check {pattern}", allow_shared=True, **FIRST)
        def check(match, build):
            with np.errstate(all="ignore"):
                got, wanted = meaning(lambda part: value(match[part])), value(match.root.output)
            if np.isfinite(wanted).all():
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)

        return check

    model = spelled("float[3] a, float[3] b", f"y = Sin({formula})", w=(3,))
    compiled(model, extensions=[checking(*each) for each in meanings.items()])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: ops.Erff(x), "Did you mean 'Erf'"),
        (lambda: ops.ReduceMean(x, axes=[1]), "is an input"),
        (lambda: n * number("m") * x, "cannot be told apart"),
        (lambda: mo.rule(x), "must end in"),
        (lambda: mo.rule(print), "op types or one pattern"),
        (lambda: mo.rule("Relu", befor="x")(print), "Did you mean 'before'"),
    ],
)
def test_a_mistake_in_a_pattern_is_named(write, message):
    with pytest.raises(mo.MoError, match=message):
        write()


@mo.rule(x / (1 + ops.Abs(x)))
def softsign(match, build):
    return build.Softsign(match[x]) if match[x].rank == 2 else None


def test_a_rule_that_never_fires_gives_a_warning():
    fired = compiled_and_compared(spelled(INPUTS, "y = a / (Abs(a) + 1)"), extensions=softsign)
    assert (fired.op_types, fired.context.warnings) == (["Softsign"], [])
    (warning,) = compiled(spelled(INPUTS, "y = Abs(a)"), extensions=softsign).context.warnings
    assert "--explain softsign" in warning


@pytest.mark.parametrize(
    ("formula", "outputs", "reason"),
    [
        ("y = a / (Abs(a) + 2)", "y", "expected the number 1, found 2 at Add"),
        ("y = a / (Sin(a) + 1)", "y", "expected Abs(x), found Sin"),
        ("y = a / (Abs(b) + 1)", "y", "expected x to be 'a'"),
        ("s = Abs(a); y = a / (s + 1)", "y, s", "'s' float[2,3] is also read by"),
        ("r = Reshape(a, [6]); y = r / (Abs(r) + 1)", "y", "function declined"),
        ("y = Abs(a)", "y", "had no Mul or Div"),
    ],
)
def test_the_nearest_miss_is_explained(formula, outputs, reason):
    result = compiled(spelled(INPUTS, formula, outputs=outputs), extensions=softsign, explain="softsign")
    assert reason in "\n".join(result.context.explanations["softsign"])


@pytest.mark.parametrize("root", ["Abs", ops.Abs(tensor("x"))])
def test_a_rule_can_say_why_it_declines(root):
    @mo.rule(root)
    def picky(matched, build):
        raise mo.Unknown("it is too small")

    result = compiled(spelled(INPUTS, "y = Abs(a) + Abs(b)"), extensions=picky, explain="picky")
    _, line = result.context.explanations["picky"]
    assert line.startswith("It declined at Abs") and line.endswith("and 1 more: it is too small")
