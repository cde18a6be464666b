"""With every input made constant, ONNX's node cases fold, and to the values that the cases expect."""

import dataclasses

from mo.back.onnx.target import OnnxTarget
from mo.driver.planning import plan_for
from mo.front.onnx.loader import load_onnx
from mo.options import Options
from mo.transform import Context
from mo.transform.runner import run_plan
from tests.ops.node_case_models import tensors_in, with_constant_inputs
from tests.support import session_for
from tools.node_cases import node_cases


def loads_in_onnx_runtime(model):
    try:
        session_for(model)
    except Exception:
        return False
    return True


def fold(case, plan):
    """Whether every output became a constant, and how those that did differ from what the case expects."""
    model, options = load_onnx(with_constant_inputs(case)), Options.parse()
    context = Context(model, options, OnnxTarget(model, options))
    run_plan(plan, context)
    graph = context.model.graph
    folded = {output.name: output.data.value for output in graph.outputs if output.data.is_constant}
    for name, value in folded.items():
        expected = tensors_in(case.expected)[name]
        rtol = max(case.rtol, 2e-2) if expected.dtype.name in ("float16", "bfloat16") else case.rtol
        alone = dataclasses.replace(case, expected={name: expected}, rtol=rtol, atol=max(case.atol, 1e-6))
        if difference := alone.difference({name: value}):
            return False, difference
    return len(folded) == len(graph.outputs), None


def test_most_node_cases_fold_and_none_is_wrong():
    plan = plan_for(Options.parse())
    outcomes = {case.name: fold(case, plan) for case in node_cases() if loads_in_onnx_runtime(case.model)}
    assert {name: difference for name, (_, difference) in outcomes.items() if difference} == {}
    assert len(outcomes) > 1000
    assert sum(is_folded for is_folded, _ in outcomes.values()) >= 0.85 * len(outcomes)
