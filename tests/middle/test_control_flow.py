import numpy as np
import pytest

from tests.support import compiled_and_compared


@pytest.mark.parametrize(("width", "expected"), [("3", ["Relu"]), ("m", None)])
def test_an_if_on_a_known_size_is_its_branch(width, expected):
    model = f"""g (float[n,{width}] x) => (y) <int64[1] three = {{3}}> {{
        size = Shape<start=1>(x)
        is_three = Equal(size, three)
        y = If(is_three) <then_branch = a () => (r) {{ r = Relu(x) }}, else_branch = b () => (s) {{ s = Sin(x) }}>
    }}"""
    found = compiled_and_compared(model, sizes=(3, 4)).op_types
    assert found == (expected or ["Shape", "Equal", "If", "Relu", "Sin"])


def test_rules_apply_inside_bodies_and_unread_results_go():
    model = """g (float[n,3] x, bool c) => (y) <float one = {1}> {
        y, unread = If(c) <
            then_branch = a () => (r, r2) { m = Mul(x, one)  r = Relu(m)  r2 = Cos(x) },
            else_branch = b () => (s, s2) { s = Sin(x)  s2 = Exp(x) }
        >
    }"""
    assert compiled_and_compared(model, sizes=(1, 2, 3, 4)).op_types == ["If", "Relu", "Sin"]


def test_an_op_in_one_branch_does_not_stand_in_for_its_twin_in_the_other():
    model = """g (float[n,3] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (r) { r = Sin(x) }, else_branch = b () => (s) { t = Sin(x)  s = Relu(t) }>
    }"""
    assert compiled_and_compared(model, sizes=(1, 2, 3, 4)).op_types == ["If", "Sin", "Sin", "Relu"]


@pytest.mark.parametrize(("addend", "states"), [("fixed", 1), ("counter", 2)])
def test_a_loop_carries_only_what_changes_and_matters(addend, states):
    model = f"""g (float[3] x, float[3] z) => (y) <int64 trips = {{3}}, bool go = {{1}}> {{
        y, last_fixed, last_counter, history = Loop(trips, go, x, z, z) <
            body = b (int64 i, bool c, float[3] sum, float[3] fixed, float[3] counter)
                  => (bool c2, float[3] sum2, float[3] fixed2, float[3] counter2, float[3] seen) {{
                c2 = Identity(c)
                sum2 = Add(sum, {addend})
                fixed2 = Identity(fixed)
                counter2 = Sin(counter)
                seen = Cos(sum)
            }}
        >
    }}"""
    loop = compiled_and_compared(model).op("Loop")
    assert (len(loop.inputs) - 2, len(loop.outputs)) == (states, states)


def test_a_loop_with_no_condition_and_no_state_is_written():
    model = """g (float[3] x) => (y) <int64 trips = {2}> {
        y = Loop(trips, "") <body = b (int64 i, bool c) => (bool c2, float[3] r) { c2 = Identity(c)  r = Sin(x) }>
    }"""
    assert compiled_and_compared(model).op_types == ["Loop", "Sin", "Identity"]


@pytest.mark.parametrize(
    ("node", "is_dropped"),
    [("MatMul(v, w)", True), ("Pad(v, two)", True), ("ReduceSum(v, two)", True), ("Add(v, w)", False)],
)
def test_a_branch_that_cannot_run_does_not_spoil_the_other(node, is_dropped):
    """Only mo sees the shape of `v` in the source, but every runtime would in the result."""
    model = f"""g (float[2,3] x, float[2,3] w, bool c) => (y) <int64[1] zero = {{0}}, int64[1] two = {{2}}> {{
        sizes = Shape(x)  end = Abs(two)  target = Slice(sizes, zero, end)  v = Reshape(x, target)
        y = If(c) <then_branch = a () => (r) {{ r = Sin(v) }}, else_branch = b () => (s) {{ s = {node} }}>
    }}"""
    feed = {"x": np.ones((2, 3), np.float32), "w": np.ones((2, 3), np.float32), "c": np.array(True)}
    assert (compiled_and_compared(model, feeds=[feed]).op_types == ["Sin"]) == is_dropped


def test_no_rule_fails_on_a_branch_that_is_meant_for_another_rank():
    model = """g (float[1,4,6] x) => (y) <int64[1] zero = {0}, int64[1] four = {4}, int64[2] rows = {4,6}> {
        sizes = Shape(x)  end = Abs(four)  target = Slice(sizes, zero, end)  v = Reshape(x, target)
        rank = Shape(sizes)  is_image = Equal(rank, four)
        y = If(is_image) <
            then_branch = a () => (r) { t = Transpose<perm=[0,1,3,2]>(v)  r = Reshape(t, rows) },
            else_branch = b () => (s) { s = Sin(v) }
        >
    }"""
    assert compiled_and_compared(model).op_types == ["Sin"]


@pytest.mark.parametrize("stale", ["3", "3,3"])
def test_stale_declarations_in_a_body_are_corrected_alike(stale):
    model = f"""g (float[2] x) => (y) <int64 trips = {{2}}> {{
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[{stale}] a) => (bool c2, float[{stale}] a2) {{
            c2 = Identity(c)  a2 = Sin(a)
        }}>
    }}"""
    assert compiled_and_compared(model).op_types == ["Loop", "Sin", "Identity"]


@pytest.mark.parametrize(
    ("first", "start", "step", "is_counted"),
    [("yes", 0, 1, True), ("some", 0, 1, True), ("yes", 1, 1, False), ("yes", 0, 2, False)],
)
def test_a_loop_over_a_sequence_gets_a_trip_count(first, start, step, is_counted):
    model = f"""g (float[T] x) => (float[T] y, float[?] seen) <int64 axis = {{0}}, float none = {{0}}, bool yes = {{1}},
        int32 start = {{{start}}}, int32 step = {{{step}}}> {{
        sizes = Shape(x)
        length = Gather(sizes, axis)
        limit = Cast<to=1>(length)
        some = Less(none, limit)
        last, y, seen = Loop(, {first}, start, x) <body = b (int64 trip, bool on, int32 i, float[T] state)
            => (bool more, int32 next, float[T] doubled, float real) {{
            next = Add(i, step)
            real = Cast<to=1>(next)
            more = Less(real, limit)
            doubled = Add(state, state)
        }}>
    }}"""
    (loop,) = (op for op in compiled_and_compared(model, sizes=(0, 1, 5)).graph.ops if op.type == "Loop")
    assert (loop.input(0) is not None) == is_counted


def test_a_branch_that_gives_a_constant_needs_no_identity():
    result = compiled_and_compared("""g (bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { a = Constant<value = float[2] {1.5, 2}>() },
        else_branch = e () => (float[2] b) { b = Constant<value = float[2] {7, 8}>() }> }""")
    assert [[node.op_type for node in x.g.node] for x in result.proto.graph.node[0].attribute] == [["Constant"]] * 2
