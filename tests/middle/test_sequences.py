import pytest

from tests.support import compiled_and_compared

CONSTANTS = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}>"


def ops_left(body, opset=17):
    return compiled_and_compared(f"g (float[n,5] x) => (y) {CONSTANTS} {{ {body} }}", opset).op_types


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Sin(x) b = Cos(x) s = SequenceConstruct(a, b) y = SequenceAt(s, one)", "Cos"),
        ("a = Sin(x) s = SequenceConstruct(x) t = SequenceInsert(s, a, zero) y = SequenceAt(t, zero)", "Sin"),
        ("a = Sin(x) s = SequenceConstruct(x, a) t = SequenceErase(s, zero) y = SequenceAt(t, zero)", "Sin"),
        ("a = Sin(x) s = SequenceConstruct(x, a) y = ConcatFromSequence<axis=1>(s)", "Sin Concat"),
        ("s = SplitToSequence<axis=1>(x, two) y = SequenceAt(s, two)", "Split"),
        ("s = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(s, one)", "Split Squeeze"),
    ],
)
def test_a_known_sequence_dissolves(body, expected):
    assert ops_left(body) == expected.split()


COMPUTED_SIZES = """n = Shape(x) rows = Gather(n, first) both = Concat<axis=0>(x, x) sizes = Concat<axis=0>(rows, rows)
    t = Sin(both) s = SplitToSequence(t, sizes) a = SequenceAt(s, zero) b = SequenceAt(s, one) y = Mul(a, b)"""


@pytest.mark.parametrize(("opset", "kind"), [(13, "Split"), (11, "SplitToSequence")])
def test_computed_sizes_make_a_split_where_the_opset_takes_them(opset, kind):
    assert kind in ops_left(COMPUTED_SIZES, opset)


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence(x) y = SequenceAt(s, zero)",
        "s = SplitToSequence<axis=1, keepdims=0>(x, one) y = SequenceAt(s, zero)",
        "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=0, new_axis=1>(s)",
    ],
)
def test_it_stays_if_its_length_is_open_or_ops_would_be_added(body):
    assert len(found := ops_left(body)) == 2
    assert all("Sequence" in each for each in found)
