import numpy as np

from tests.back.tensorrt.lowering.checks import assert_refused, lowered

MODEL = """g (float[N] x) => (y) <int64 limit = {8}> {
    n = Size(x)
    go = Less(n, limit)
    y = Loop<body = b (int64 i, bool c) => (bool d, float[N] item) {
        d = ONWARD
        factor = Cast<to=1>(i)
        item = Mul(x, factor)
    }>(n, go)
}"""


def test_a_condition_that_never_changes_decides_the_count():
    result = lowered(MODEL.replace("ONWARD", "Identity(c)"), feeds=[{"x": np.ones(3, np.float32)}], build=True)
    assert result.op("Loop").inputs[1].is_constant


def test_a_loop_that_may_break_cannot_stack_results():
    assert_refused(MODEL.replace("ONWARD", "Less(i, limit)"), "Loop")
