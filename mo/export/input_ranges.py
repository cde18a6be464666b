"""The ranges of the inputs' sizes, in the metadata. ONNX cannot declare them, and the result may rely on them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TypeAlias

import onnx

from mo.graph import Graph, dims
from mo.options.recording import RANGES_KEY

Ranges: TypeAlias = dict[tuple[str, str], tuple[float, float]]
"""By the names of an input and of its dim, the least and the greatest size."""


def record_ranges(proto: onnx.ModelProto, graph: Graph) -> None:
    """A source that mo wrote relies on the ranges that it records, so those still hold."""
    earlier = _take_recorded(proto)
    found: dict[str, dict[str, list[int | None]]] = {}
    for data, info in zip(graph.inputs, proto.graph.input, strict=True):
        if data.port is None or data.port.shape is None:
            continue
        for axis, (size, declared) in enumerate(zip(data.port.shape, info.type.tensor_type.shape.dim, strict=False)):
            if isinstance(size, int):
                continue
            name = declared.dim_param or str(axis)
            low, high = dims.given_bounds(size)
            earlier_low, earlier_high = earlier.get((info.name, name), (0, math.inf))
            low = max(low, earlier_low)
            high = min(high, earlier_high)
            if low > 0 or high < math.inf:
                found.setdefault(info.name, {})[name] = [int(low), None if high == math.inf else int(high)]
    if found:
        proto.metadata_props.add(key=RANGES_KEY, value=json.dumps(found))


def with_renamed_inputs(header: onnx.ModelProto, names: Mapping[str, str]) -> onnx.ModelProto:
    """A copy, whose record of an earlier compile goes by the inputs' new names."""
    copy = onnx.ModelProto.FromString(header.SerializeToString())
    found: dict[str, dict[str, list[float | None]]] = {}
    for (name, dim), (low, high) in _take_recorded(copy).items():
        found.setdefault(names.get(name, name), {})[dim] = [low, None if high == math.inf else high]
    if found:
        copy.metadata_props.add(key=RANGES_KEY, value=json.dumps(found))
    return copy


def _take_recorded(proto: onnx.ModelProto) -> Ranges:
    entry = next((entry for entry in proto.metadata_props if entry.key == RANGES_KEY), None)
    if entry is None:
        return {}
    proto.metadata_props.remove(entry)
    try:
        return {
            (name, dim): (int(low), math.inf if high is None else int(high))
            for name, ranges in json.loads(entry.value).items()
            for dim, (low, high) in ranges.items()
        }
    except (ValueError, TypeError, AttributeError, OverflowError):  # not mo's own record
        return {}
