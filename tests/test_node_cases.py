"""ONNX's node cases, compiled at their own opset and converted to others."""

import dataclasses
import re

import numpy as np
import onnx
import pytest

from mo.driver.compilation import compile_model
from mo.errors import MoError
from mo.export.writer import to_model_proto
from mo.options import Options
from tests.support import nodes, run
from tools.node_cases import node_cases

NEWEST_THAT_RUNS = 28
RANDOM = re.compile("bernoulli|training_dropout")


def written(case, opset=None):
    return to_model_proto(compile_model(case.model, Options.parse(opset=opset)).model, opset)


def fault(case, model):
    """None if ONNX Runtime gives the case's outputs."""
    try:
        outputs = run(model, case.feeds)
    except Exception as error:
        return f"does not run: {error}"
    return case.difference(dict(zip(case.expected, outputs, strict=True)))


def invalidity(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def is_nearer_the_truth(case, model):
    """Expected outputs in fp16 were rounded after each op. A fused op may miss them by being more exact."""
    if any(getattr(x, "dtype", None) != np.float16 for x in (*case.feeds.values(), *case.expected.values())):
        return False
    wide, half = onnx.ModelProto.FromString(case.model.SerializeToString()), onnx.TensorProto.FLOAT16
    for info in (*wide.graph.input, *wide.graph.output):
        info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for cast in (x for node in wide.graph.node for x in node.attribute if x.name == "to" and x.i == half):
        cast.i = onnx.TensorProto.FLOAT
    truths = run(wide, {name: x.astype(np.float32) for name, x in case.feeds.items()})
    each = zip(run(model, case.feeds), case.expected.values(), truths, strict=True)
    return all(
        got.shape == expected.shape and np.abs(got - truth).max() <= np.abs(expected - truth).max()
        for got, expected, truth in each
    )


def test_every_case_compiles_and_is_as_right_as_it_was():
    faults, right = {}, 0
    for case in node_cases():
        result = written(case)
        if (why := invalidity(result)) and not invalidity(case.model):
            faults[case.name] = why
        elif len(list(nodes(result.graph))) > len(list(nodes(case.model.graph))):
            faults[case.name] = "has more nodes"
        elif not (why := fault(case, result)):
            right += 1
        elif not fault(case, case.model) and not is_nearer_the_truth(case, result):
            faults[case.name] = why
    assert faults == {}
    assert right > 1500


def is_excused(case, why):
    """ONNX Runtime gets the source wrong too, or lacks a kernel for one of the source's own ops at this opset."""
    before = fault(case, case.model)
    if why.startswith("does not run"):
        lacking = re.search(r"implementation for (\w+)", why)
        return bool(before) or (lacking and lacking[1] in {node.op_type for node in nodes(case.model.graph)})
    # A source that is too new to run is still held to its expected outputs.
    return bool(before) and not (before.startswith("does not run") and " differs in " in why)


@pytest.mark.parametrize(("opset", "at_least"), [(9, 700), (11, 750), (13, 850), (18, 950), (NEWEST_THAT_RUNS, 950)])
def test_conversion_is_right_or_refused(opset, at_least):
    faults, right = {}, 0
    for case in node_cases("^(?!.*_expanded)"):
        if RANDOM.search(case.name):
            continue
        try:
            result = written(case, opset)
        except MoError as error:
            if "would do" not in str(error):
                faults[case.name] = str(error)
            continue
        if (why := invalidity(result)) and not invalidity(case.model):
            faults[case.name] = why
        elif not (why := fault(dataclasses.replace(case, atol=max(case.atol, 1e-6)), result)):
            right += 1
        elif not is_excused(case, why):
            faults[case.name] = why
    assert faults == {}
    assert right > at_least
