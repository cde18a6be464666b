"""Random shape arithmetic: the dims that flow through it are the numbers that ONNX Runtime computes."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ops.random_ops import floats, quickly
from tests.ops.shapes.agreement import assert_agrees, inferred
from tests.support import parse, session_for

# Each step makes an int64[2] called @ from two earlier ones, A and B. P is a positive constant, and K any constant.
STEPS = [
    *(f"@ = {op}(A, {other})" for op in ("Add", "Sub", "Mul", "Min", "Max") for other in "BK"),
    *(f"@ = {op}(A, P)" for op in ("Div", "Mod", "Mod<fmod=1>")),
    "@ = Neg(A)",
    "@ = Abs(A)",
    "@a = Neg(P)  @ = Div(A, @a)",
    "@a = Max(B, one)  @ = Div(A, @a)",
    "@a = Max(B, one)  @ = Mod(A, @a)",
    "@a = Less(A, K)  @ = Where(@a, A, B)",
    "@a = Equal(A, B)  @b = Not(@a)  @ = Cast<to=7>(@b)",
    "@a = Cast<to=9>(A)  @ = Where(@a, B, K)",
    "@a = Cast<to=1>(A)  @b = Cast<to=1>(P)  @c = Div(@a, @b)  @d = Floor(@c)  @ = Cast<to=7>(@d)",
    "@a = Concat<axis=0>(A, B)  @ = Gather(@a, picks)",
    "@a = ReduceProd(A)  @ = Expand(@a, two)",
    "@a = Slice(x, A, B)  @ = Shape(@a)",
    "@a = Slice(x, A, K, both, steps)  @ = Shape(@a)",
    "@a = Slice(x, K, A, both, steps)  @ = Shape(@a)",
    "@a = Reshape(x, A)  @ = Shape(@a)",
    "@a = Gather(A, first)  @b = Concat<axis=0>(@a, minus)  @c = Reshape(x, @b)  @ = Shape(@c)",
    "@a = Expand(x, A)  @ = Shape(@a)",
    "@a = ConstantOfShape(A)  @b = Add(@a, x)  @ = Shape(@b)",
    "@a = Gather(A, first)  @b = Slice(x, minus, @a)  @c = Concat<axis=0>(@b, x)  @ = Shape(@c)",
    "@a = Concat<axis=0>(A, K)  @b = Pad(x, @a)  @ = Shape(@b)",
    "@a = Tile(x, A)  @ = Shape(@a)",
    "@a = Gather(A, zero)  @b = Gather(B, one)  @c = Range(@a, @b, stride)  @d = Shape(@c)  @ = Expand(@d, two)",
]


@st.composite
def programs(draw):
    names, lines = ["sizes"], []
    for index in range(draw(st.integers(1, 4))):
        operands = {"A": names[-1], "B": draw(st.sampled_from(names)), "P": "positive", "K": "some"}
        step = draw(st.sampled_from(STEPS))
        for (letter, name), after in itertools.product(operands.items(), ",)"):
            step = step.replace(letter + after, name + after)
        names.append(f"v{index}")
        lines.append(step.replace("@", names[-1]))
    numbers = [draw(st.integers(low, 3)) for low in (1, 1, -3, -3)]
    return f"""g (float[n,m] x) => ({", ".join(names)}) <
        int64[2] positive = {{{numbers[0]}, {numbers[1]}}}, int64[2] some = {{{numbers[2]}, {numbers[3]}}},
        int64[2] picks = {{-1, 0}}, int64[2] both = {{0, 1}}, int64[2] steps = {{-1, 2}}, int64[1] two = {{2}},
        int64[1] first = {{0}}, int64[1] minus = {{-1}}, int64 zero = {{0}}, int64 one = {{1}},
        int64 stride = {{{numbers[2] or 1}}}> {{ sizes = Shape(x)  {"  ".join(lines)} }}"""


def test_shape_arithmetic():
    followed = []

    @settings(quickly, max_examples=3 * quickly.max_examples)
    @given(programs())
    def check(text):
        model, graph = parse(text), None
        session = session_for(model)
        for shape in itertools.product((0, 1, 2, 5), repeat=2):
            try:
                results = session.run(None, {"x": floats(*shape)})
            except Exception:
                continue
            graph = graph or inferred(model)
            assert_agrees(graph, {"x": floats(*shape)}, results)
            followed.append(graph.outputs[-1].data.symbolic is not None)

    check()
    assert sum(followed) > len(followed) / 2 > 500
