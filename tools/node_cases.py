"""ONNX's node test cases, prepared as real models have them: weights and arguments are initializers, not inputs."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

# Every input of these ops but the first is a weight or an argument.
OPS_WITH_WEIGHTS = {
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "DequantizeLinear",
    "GRU",
    "GroupNormalization",
    "InstanceNormalization",
    "LSTM",
    "LayerNormalization",
    "QuantizeLinear",
    "RNN",
    "Resize",
    "Upsample",
}


@dataclass(frozen=True)
class NodeCase:
    """Values are arrays, except that a sequence is a list and an empty optional is None."""

    name: str
    model: onnx.ModelProto
    feeds: dict[str, Any]
    expected: dict[str, Any]
    rtol: float
    atol: float

    def difference(self, outputs: Mapping[str, np.ndarray]) -> str | None:
        """How `outputs` differ from the expected ones in type, shape or value, or None when they agree."""
        for name, expected in self.expected.items():
            if name not in outputs:
                return f"{name} is missing"
            if found := self._difference(name, outputs[name], expected):
                return found
        return None

    def _difference(self, name: str, actual: Any, expected: Any) -> str | None:
        if expected is None or actual is None:
            return None if actual is expected else f"{name} is empty on one side only"
        if isinstance(expected, list):
            if len(actual) != len(expected):
                return f"{name} has {len(actual)} items, not {len(expected)}"
            found = (self._difference(name, a, _as_array(b)) for a, b in zip(actual, expected, strict=True))
            return next(filter(None, found), None)
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{name} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        if expected.dtype.kind in "biuOSU":
            wrong = np.asarray(actual != expected)
        else:
            # As in ONNX's own runner: the default tolerance is finer than one step of bfloat16.
            rtol = max(self.rtol, 2**-6) if expected.dtype == ml_dtypes.bfloat16 else self.rtol
            wide = actual.astype(np.float64), expected.astype(np.float64)
            wrong = ~np.isclose(*wide, rtol=rtol, atol=self.atol, equal_nan=True)
        if wrong.any():
            example = f"{actual[wrong][0]} for {expected[wrong][0]}"
            return f"{name} differs in {wrong.sum()} of {wrong.size} values, such as {example}"
        return None


def node_cases(pattern: str = "") -> Iterator[NodeCase]:
    """The cases whose names contain a match of `pattern`. Each model is a fresh copy."""
    return (_prepare(case) for case in _generate() if re.search(pattern, case.name))


@functools.cache
def _generate() -> list[TestCase]:
    # ONNX computes every expected output, which takes ten seconds and overflows on purpose.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def _prepare(case: TestCase) -> NodeCase:
    assert case.model is not None and case.data_sets is not None
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    inputs, outputs = case.data_sets[0]
    feeds = {info.name: _as_array(value) for info, value in zip(graph.input, inputs, strict=True)}
    expected = {info.name: _as_array(value) for info, value in zip(graph.output, outputs, strict=True)}

    weights = {name for node in graph.node if node.op_type in OPS_WITH_WEIGHTS for name in node.input[1:]}
    for info in graph.input[1:]:
        value = feeds[info.name]
        if isinstance(value, np.ndarray) and (info.name in weights or value.dtype.kind in "iu"):
            graph.initializer.append(numpy_helper.from_array(feeds.pop(info.name), info.name))
            graph.input.remove(info)
    return NodeCase(case.name, model, feeds, expected, case.rtol, case.atol)


def _as_array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value
