"""The ranges of the inputs' sizes, in the metadata. ONNX cannot declare them, and the result may rely on them."""

from __future__ import annotations

import json
import math
from typing import TypeAlias

import onnx

from mo.graph import Graph, dims

KEY = "mo.input_ranges"

Ranges: TypeAlias = dict[tuple[str, str], tuple[float, float]]
"""By the names of an input and of its dim, the least and the greatest size."""


def record_ranges(proto: onnx.ModelProto, graph: Graph) -> None:
    """A source that mo wrote relies on the ranges that it records, so those still hold."""
    earlier, found = _take_recorded(proto), dict[str, dict[str, list[int | None]]]()
    for data, info in zip(graph.inputs, proto.graph.input, strict=True):
        sizes = (data.port and data.port.shape) or ()
        for axis, (size, declared) in enumerate(zip(sizes, info.type.tensor_type.shape.dim, strict=False)):
            if isinstance(size, int):
                continue
            name, (low, high) = declared.dim_param or str(axis), dims.given_bounds(size)
            least, most = earlier.get((info.name, name), (0, math.inf))
            low, high = max(low, least), min(high, most)
            if low > 0 or high < math.inf:
                found.setdefault(info.name, {})[name] = [int(low), None if high == math.inf else int(high)]
    if found:
        proto.metadata_props.add(key=KEY, value=json.dumps(found))


def _take_recorded(proto: onnx.ModelProto) -> Ranges:
    entry = next((entry for entry in proto.metadata_props if entry.key == KEY), None)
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
