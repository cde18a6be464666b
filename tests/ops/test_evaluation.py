"""What the evaluators compute is what ONNX Runtime does."""

import pytest
from hypothesis import given

from mo.ops.evaluation import evaluate
from mo.ops.operands import Unknown
from tests.ops.random_ops import FAMILIES, Case, floats, quickly
from tests.ops.shapes.agreement import inferred
from tests.support import assert_same


@pytest.mark.parametrize("family", FAMILIES)
def test_single_ops(family):
    evaluated = []

    @quickly
    @given(FAMILIES[family])
    def check(case):
        if (wanted := case.results()) is None:
            return
        (op,) = inferred(case.model("constant")).ops
        try:
            results = evaluate(op, [data.tensor for data in op.inputs])
        except Unknown:
            return
        assert_same([tensor.array for tensor in results], wanted)
        evaluated.append(case)

    check()
    assert len(evaluated) >= 10


def test_causal_attention_that_runtimes_align_differently_stays():
    keys, past = floats(1, 1, 3, 2), floats(1, 1, 2, 2)
    case = Case("Attention", floats(1, 1, 1, 2), [keys, keys, None, past, past], {"is_causal": 1}, 3, opset=23)
    (op,) = inferred(case.model("constant")).ops
    with pytest.raises(Unknown):
        evaluate(op, [data.tensor for data in op.inputs])
