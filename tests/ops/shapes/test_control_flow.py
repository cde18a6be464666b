import itertools

import numpy as np
import pytest

from mo.graph import dims
from tests.ops.random_ops import floats
from tests.ops.shapes.agreement import assert_agrees, inferred
from tests.support import parse, run

STEPS = {
    "Neg(v)": "[n,m]",
    "Concat<axis=0>(v, x)": "[?,m]",
    "Transpose(v)": "[?,?]",
    "ReduceSum(v, first)": "[?,m]",
    "Unsqueeze(v, first)": "[...]",
}


def loop(step, count="count", condition="Identity(c)"):
    return parse(f"""g (float[n,m] x, int64 count) => (y, rows) <bool yes = {{1}}, int64 three = {{3}},
            int64 one = {{1}}, int64[1] first = {{0}}> {{
        y, rows = Loop({count}, yes, x) <body = b (int64 i, bool c, v) => (bool go, next, row) {{
            go = {condition}  next = {step}  row = Abs(x)
        }}>
    }}""")


@pytest.mark.parametrize("step", STEPS)
def test_loop_state_keeps_only_the_dims_that_last(step):
    model = loop(step)
    graph = inferred(model)
    assert dims.show(graph.outputs[0].data.shape) == STEPS[step]
    for n, m, count in itertools.product((0, 1, 3), (1, 2), (0, 1, 2)):
        feed = {"x": floats(n, m), "count": np.array(count)}
        assert_agrees(graph, feed, run(model, feed))


@pytest.mark.parametrize(("condition", "wanted"), [("Identity(c)", "[3,n,m]"), ("Less(i, one)", "[?,n,m]")])
def test_loop_stacks_as_many_rows_as_it_surely_runs(condition, wanted):
    model, feed = loop("Neg(v)", "three", condition), {"x": floats(2, 1), "count": np.array(0)}
    graph = inferred(model)
    assert dims.show(graph.outputs[1].data.shape) == wanted
    assert_agrees(graph, feed, run(model, feed))


@pytest.mark.parametrize(("scanned", "stacked"), list(itertools.product((0, 1, -1), (0, 1, -1))))
def test_scan(scanned, stacked):
    model = parse(f"""g (float[a,b,c] x, float[k] start) => (y, rows) {{
        y, rows = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[{scanned}], scan_output_axes=[{stacked}],
            body = b (v, item) => (next, row) {{ next = Neg(v)  row = Concat<axis=0>(item, item) }}>
    }}""")
    for shape in ((2, 3, 4), (1, 1, 1)):
        feed = {"x": floats(*shape), "start": floats(5)}
        assert assert_agrees(inferred(model), feed, run(model, feed))


def test_if_keeps_what_its_branches_share():
    model = parse("""g (float[n,m] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Concat<axis=1>(x, x) }>
    }""")
    assert dims.show(inferred(model).outputs[0].data.shape) == "[n,?]"
