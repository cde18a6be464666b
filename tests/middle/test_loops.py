import numpy as np
import pytest

from mo import MoError
from tests.back.tensorrt.engines import built_and_compared, context_of, layer_kinds
from tests.support import compiled_and_compared


def loop(trips, body, signature="float[N,3] x", initial="x", state="float[N,3] s", ends="t", after="", results="y"):
    """`body` reads the trip's number `i` and the state `s`. `n` is the length of x."""
    return f"""g ({signature}) => (y) <int64 trips = {{{trips if trips != "n" else 0}}}, bool yes = {{1}},
            int64 first = {{0}}, int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        sizes = Shape(x)  n = Gather(sizes, first)  empty = SequenceEmpty<dtype=1>()
        {results} = Loop({"n" if trips == "n" else "trips"}, yes, {initial}) <body = b (int64 i, bool go, {state})
            => (bool on, {ends}) {{ on = Identity(go)  {body} }}>
        {after}
    }}"""


def kinds(model, **flags):
    return [op.type for op in context_of(model, input="x[1..9,3]", **flags).model.graph.walk()]


def test_one_trip_is_the_body():
    assert compiled_and_compared(loop(1, "t = Sin(s)")).op_types == ["Sin"]
    assert compiled_and_compared(loop(1, "t = Sin(s) u = Cos(s)", ends="t, u", results="last, y")).op_types[0] == "Cos"


def test_two_trips_stay_a_loop_in_onnx():
    assert "Loop" in compiled_and_compared(loop(2, "t = Sin(s)")).op_types


def test_one_trip_that_may_not_start_stays():
    model = loop(1, "t = Sin(s)", "float[N,3] x, bool start").replace("trips, yes,", "trips, start,")
    assert "Loop" in compiled_and_compared(model).op_types


def test_an_engine_unrolls_a_few_trips_with_their_branches():
    body = """is_first = Equal(i, first)  top = ReduceMax<keepdims=0>(s)  f = Cast<to=1>(i)  is_up = Greater(top, f)
        t = If(is_up) <then_branch = a () => (p) { p = Sub(s, x) }, else_branch = b () => (q) { q = Add(s, f) }>"""
    assert kinds(loop(3, body)).count("If") == 3
    built_and_compared(loop(3, body), build=False)
    assert "Loop" in kinds(loop(9, "t = Sin(s)"))


def test_an_engine_unrolls_a_state_that_grows():
    model = loop(9, "t = Concat<axis=1>(s, x)", state="float[N,?] s")
    assert "Loop" not in kinds(model)
    built_and_compared(model, build=False)


def appending(join, insert="SequenceInsert(s, row)"):
    body = f"at = Unsqueeze(i, zero) picked = Gather(x, at) row = Sin(picked) t = {insert}"
    return loop("n", body, initial="empty", state="seq(float) s", ends="seq(float) t", results="all", after=join)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_an_appended_sequence_is_a_stacked_result(axis):
    result = compiled_and_compared(appending(f"y = ConcatFromSequence<axis={axis}, new_axis=1>(all)"))
    assert not any("Sequence" in kind for kind in result.op_types)


@pytest.mark.parametrize("axis", [0, 1])
def test_an_engine_also_joins_it_along_an_axis_of_its_own(axis):
    built_and_compared(appending(f"y = ConcatFromSequence<axis={axis}>(all)"), build=axis == 1)


def test_a_sequence_that_is_filled_from_the_front_stays():
    model = appending("y = ConcatFromSequence<axis=0, new_axis=1>(all)", "SequenceInsert(s, row, first)")
    assert "SequenceInsert" in compiled_and_compared(model).op_types


def slicing(length):
    body = f"at = Unsqueeze(i, zero) to = Add(at, {length}) row = Slice(x, at, to, zero) t = Add(s, row)"
    return loop("n", body)


def test_a_slice_at_the_trips_number_is_a_gather():
    assert "SLICE" not in layer_kinds(built_and_compared(slicing("one")))
    assert context_of(slicing("one"), input="x[1..9,3]").warnings == []


def test_a_longer_slice_stays():
    assert "Slice" in kinds(slicing("two"))


def test_a_slice_that_may_start_outside_is_warned_of():
    model = slicing("one").replace("Loop(n,", "Loop(trips,").replace("trips = {0}", "trips = {9}")
    assert "taken to start within its axis" in context_of(model, input="x[1..9,3]").warnings[0]


@pytest.mark.parametrize(
    "use",
    [
        "total = ReduceSum(row, zero)",
        "wave = Cos(row) total = ReduceSum(wave, zero)",
        "both = Concat<axis=0>(row, x) total = ReduceMax(both, zero)",
    ],
)
def test_a_slice_is_no_gather_if_the_source_has_a_result_where_it_is_empty(use):
    body = f"at = Unsqueeze(i, zero) to = Add(at, one) row = Slice(z, at, to, zero) {use} t = Add(s, total)"
    inputs = "float[N,3] x, float[M,3] z"
    built_and_compared(loop(9, body, inputs), sizes=(2, 12), build=False)
    with pytest.raises(MoError, match="is empty if it starts outside its axis"):
        context_of(loop("n", body, inputs), input="x[1..9,3],z[1..9,3]")
    assert context_of(loop("n", body, inputs), dims="N=1..9,M=N").warnings == []


def test_a_slice_is_a_gather_if_the_source_fails_where_it_is_empty():
    body = """at = Unsqueeze(i, zero) to = Add(at, one) row = Slice(x, at, to, zero) top = ReduceMax(s, zero)
        both = Concat<axis=1>(top, row) total = ReduceSum(both, one) t = Add(s, total)"""
    assert kinds(loop(9, body)).count("Gather") == 1


def test_equal_results_of_a_branch_are_one():
    model = """g (bool c, float[3] x) => (p, q) { p, q = If(c) <
        then_branch = t () => (a, b) { a = Exp(x) b = Exp(x) },
        else_branch = e () => (u, v) { u = Sin(x) v = %s(x) }> }"""
    feeds = [{"c": np.array(way), "x": np.float32([1, 2, 3])} for way in (True, False)]
    assert len(compiled_and_compared(model % "Sin", feeds=feeds).op("If").outputs) == 1
    assert len(compiled_and_compared(model % "Cos", feeds=feeds).op("If").outputs) == 2
    for other in ("Sin", "Cos"):
        built_and_compared(model % other, feeds=feeds)
