"""The evaluator on networks that NVIDIA's parser made, judged by ONNX's expected outputs."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("tensorrt_rtx")

from mo.back.tensorrt.evaluator.layer import KERNELS
from tools.calibrate_evaluator import calibrate
from tools.node_cases import node_cases

# The long function bodies add seconds and no kind of layer.
SAMPLE = r"^(?!test_(linear_|flex)?attention.*_expanded)"
# No node case gives these. The other tests here build them by hand.
NEVER_PARSED = {"PADDING", "RAGGED_SOFTMAX", "ONE_HOT", "DYNAMIC_QUANTIZE", "KV_CACHE_UPDATE", "ASSERTION", "NON_ZERO"}


def test_parser_networks_give_the_expected_outputs():
    results = {case.name: calibrate(case) for case in node_cases(SAMPLE)}
    assert {name: result.detail for name, result in results.items() if result.verdict == "differs"} == {}
    assert sum(result.verdict == "agrees" for result in results.values()) > 1000
    reached = set().union(*(result.layer_kinds for result in results.values()))
    assert set(KERNELS) - reached <= NEVER_PARSED
    assert {"ITERATOR", "RECURRENCE", "LOOP_OUTPUT", "CONDITIONAL_OUTPUT"} <= reached


@pytest.mark.parametrize("spoil", [lambda y: y * 1.01, lambda y: y[None], lambda y: y.astype(np.float16)])
def test_calibration_notices_a_wrong_value_shape_or_type(spoil):
    (case,) = node_cases("^test_relu$")
    assert calibrate(case).verdict == "agrees"
    assert calibrate(replace(case, expected={"y": spoil(case.expected["y"])})).verdict == "differs"


def test_weights_and_integer_arguments_become_initializers():
    for name, fed, stored in [("basic_conv_with_padding", "x", "W"), ("reshape_one_dim", "data", "shape")]:
        (case,) = node_cases(f"^test_{name}$")
        assert list(case.feeds) == [info.name for info in case.model.graph.input] == [fed]
        assert [tensor.name for tensor in case.model.graph.initializer] == [stored]
