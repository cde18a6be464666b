import numpy as np
import pytest

import mo
from tests.back.tensorrt.engines import built_and_compared, layer_kinds, network_of

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("rows", [(2, 2), (1, 2)])
def test_nested_branches_read_outer_values(rows):
    model = """g (float[N,3] x, bool a, bool[1] b) => (y) <float two = {2}> {
        y = If(a) <
            then_branch = yes () => (t) {
                n = Neg(x)
                t = If(b) <then_branch = p () => (u) { u = Mul(n, two) }, else_branch = q () => (v) { v = Exp(x) }>
            },
            else_branch = no () => (e) { e = Add(x, two) }
        >
    }"""
    feeds = [{"x": X[: rows[a]], "a": np.array(a), "b": np.array([b])} for a in (False, True) for b in (False, True)]
    network = built_and_compared(model, feeds=feeds)
    assert layer_kinds(network)["CONDITION"] == (1 if network.edition.is_rtx and rows[0] != rows[1] else 2)


def test_a_counted_loop_carries_and_stacks():
    built_and_compared("""g (float[N,3] x) => (total, steps) <float[3] zeros = {0,0,0}, int64 first = {0}> {
        s = Shape(x)
        n = Gather(s, first)
        total, steps = Loop(n, , zeros) <body = b (int64 i, bool go, float[3] sum) => (bool on, next, shown) {
            on = Identity(go)
            row = Gather(x, i)
            next = Add(sum, row)
            shown = Neg(next)
        }>
    }""")


LOOP = """g (float[2,3] x, bool start) => ({outputs}) <float limit = {{100}}, int64 most = {{3}}> {{
    y, stacked = Loop({trips}, start, x) <body = b (int64 i, bool go, float[2,3] old) => (bool on, new, shown) {{
        new = Add(old, old)
        top = ReduceMax<keepdims=0>(new)
        on = Less(top, limit)
        shown = Neg(new)
    }}>
}}"""


@pytest.mark.parametrize("trips", ["most", '""'])
def test_a_loop_ends_on_its_condition_or_its_count(trips):
    feeds = [{"x": X * scale, "start": np.array(start)} for scale in (1, 9) for start in (True, False)]
    built_and_compared(LOOP.format(trips=trips, outputs="y"), feeds=feeds)


def test_results_cannot_be_stacked_when_their_number_is_open():
    with pytest.raises(mo.MoError, match="how many is known only when it ends"):
        network_of(LOOP.format(trips='""', outputs="y, stacked"))


def test_scan_along_other_axes_and_backward():
    built_and_compared("""g (float[3] first, float[3,N] x) => (last, y) {
        last, y = Scan(first, x) <
            num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
            body = b (float[3] old, float[3] item) => (float[3] new, float[3] shown) {
                new = Add(old, item)
                shown = Mul(new, item)
            }
        >
    }""")
