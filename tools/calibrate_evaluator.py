"""Check the CPU evaluator of TensorRT networks on networks that mo had no part in.

NVIDIA's OnnxParser converts each of ONNX's node cases, the evaluator runs the network, and the case's expected output
decides. A misreading of TensorRT that mo's converters shared with the evaluator would show here.

    python -m tools.calibrate_evaluator [--only REGEX]
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import tensorrt_rtx as trt
from onnx import numpy_helper

from mo.back.tensorrt.evaluator import CannotEvaluate, evaluate_network
from tools.node_cases import NodeCase, node_cases

# Cases whose network, read as NVIDIA documents it, does not give the expected output, by cause.
KNOWN_DIFFERENCES: dict[str, str] = {
    r"triu(_\w+)?": "the parser takes Trilu without `upper` for the lower triangle",
    r"globallppool_\w+": "the parser leaves out the absolute value",
    r"spacetodepth_crd_mode\w*": "the parser ignores `mode`",
    r"(gru|lstm|simple_rnn)_batchwise": "the parser ignores `layout` and iterates over the batch",
    r"mvn_epsilon": "the parser ignores `epsilon`",
    r"hammingwindow\w*": "the parser ignores `alpha` and `beta`, and their defaults",
    r"negative_pad_wrap": "the parser wraps around the whole input, not what is left of it after cropping",
    r"averagepool_2d_ceil_last_window_starts_on_pad|maxpool_2d_ceil_output_size_reduce_by_one": (
        "the parser keeps a last window that starts in the padding"
    ),
    r"attention_(local|bidirectional)_window": "the parser ignores the window sizes",
    r"attention_4d_\w*causal_nonpad_\w+(?<!_expanded)": "the parser ignores `nonpad_kv_seqlen`",
    r"logsoftmax_(large_finite_gap|tied_maxima)": "the parser takes the log of a softmax that has underflowed",
    r"cast(like)?_FLOAT(16)?_to_FLOAT8E4M3FN(_expanded)?": "the parser ignores `saturate`",
    r"nonmaxsuppression_two_classes": "the parser keeps TensorRT's order, by score, where ONNX's is by class",
    r"bernoulli\w*": "its values are random",
    r"loop11": "the parser renames an input of the network",
    r"resize_downsample_scales_(linear|cubic|cubic_A_n0p5_exclude_outside)": (
        "TensorRT documents that positions follow the ratio of the lengths, where ONNX's follow the scale"
    ),
    r"attention_23_boolmask_fullymasked_row_nan_robustness": "TensorRT does not promise zeros for a fully masked row",
    r"logsoftmax_small_log_probability_.*": "rounding: 1 + x is 1",
    r"reduce_log_sum_exp_float16_large_sum": "rounding: the sum overflows float16",
    r"attention_4d_causal_fp16_expanded": "rounding: two steps of float16",
    r"stft": "rounding: 3e-6 for a zero, beside values of 2,000",
}


class _Silence(trt.ILogger):
    def log(self, severity: Any, message: str) -> None:
        """The parser refuses hundreds of cases, and its return value says so."""


_LOGGER = _Silence()
_BUILDER = trt.Builder(_LOGGER)


class ParsedModel:
    """The parser's network for a model. The parser owns the weights, so it has to live as long."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.network = _BUILDER.create_network(0)
        self._parser = trt.OnnxParser(self.network, _LOGGER)
        self.parsed = self._parser.parse(model.SerializeToString())
        # The parser names a constant layer after its initializer.
        self._weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

    def evaluate(self, feeds: dict[str, Any]) -> dict[str, Any]:
        return evaluate_network(trt, self.network, feeds, self._weights)

    def layer_kinds(self) -> set[str]:
        return {trt.ILayer.type.fget(layer).name for layer in self.network}


@dataclass(frozen=True)
class Calibration:
    verdict: str
    detail: str = ""
    layer_kinds: frozenset[str] = frozenset()


def calibrate(case: NodeCase) -> Calibration:
    model = ParsedModel(case.model)
    if not model.parsed:
        return Calibration("not parsed")
    # The parser silently takes double for float.
    case = replace(case, feeds=_narrowed(case.feeds), expected=_narrowed(case.expected))
    try:
        difference = case.difference(model.evaluate(case.feeds))
    except CannotEvaluate as error:
        difference = str(error)
    if difference is None:
        return Calibration("agrees", layer_kinds=frozenset(model.layer_kinds()))
    for pattern, cause in KNOWN_DIFFERENCES.items():
        if re.fullmatch(pattern, case.name.removeprefix("test_")):
            return Calibration("differs for a known cause", cause)
    return Calibration("differs", difference)


def _narrowed(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value.astype(np.float32) if value.dtype == np.float64 else value for name, value in values.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    verdicts: Counter[str] = Counter()
    for case in node_cases(parser.parse_args().only):
        result = calibrate(case)
        verdicts[result.verdict] += 1
        if result.detail:
            print(f"{case.name} {result.verdict}: {result.detail}")
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return 1 if verdicts["differs"] else 0


if __name__ == "__main__":
    sys.exit(main())
