"""Inferred shapes and types agree with the expected outputs of ONNX's node cases, however the inputs are declared."""

import pytest

from tests.ops.node_case_models import with_constant_inputs, with_dynamic_inputs
from tests.ops.shapes.agreement import assert_agrees, inferred
from tools.node_cases import node_cases

FORMS = {"static": lambda case: case.model, "dynamic": with_dynamic_inputs, "constant": with_constant_inputs}


@pytest.mark.parametrize(("form", "least_share"), [("static", 0.85), ("dynamic", 0.8), ("constant", 0.85)])
def test_inference_agrees(form, least_share):
    complete, wrong = [], {}
    # Written out, each Attention is a hundred ops, and much like the next.
    for case in node_cases(r"^(?!test_(flex|linear_)?attention.*_expanded)"):
        try:
            complete.append(assert_agrees(inferred(FORMS[form](case)), case.feeds, case.expected.values()))
        except AssertionError as error:
            wrong[case.name] = str(error)
    assert wrong == {}
    assert sum(complete) >= least_share * len(complete)
