"""Reading the trace that ONNX Runtime's profiler writes."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

_CONTROL_FLOW = ("If", "Loop", "Scan")  # the kernels in their bodies are listed too
_KERNEL = "_kernel_time"  # ends the name of the event of a node's kernel


def executed_nodes(trace: str) -> set[str]:
    return {event["name"].removesuffix(_KERNEL) for event in _kernel_events(trace)}


def seconds_by_kernel(trace: str, runs: int) -> dict[str, float]:
    """For one run, by op type. Each node counts with its median, so that an interruption does not show."""
    microseconds: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for event in _kernel_events(trace):
        microseconds[event["args"]["op_name"], event["name"]].append(event["dur"])
    seconds: defaultdict[str, float] = defaultdict(float)
    for (op_type, node), durations in microseconds.items():
        if op_type not in _CONTROL_FLOW:
            kernel = f"{op_type} (NCHWc)" if "_nchwc" in node else op_type
            median = sorted(durations)[len(durations) // 2]
            seconds[kernel] += median * len(durations) / runs / 1e6
    return dict(seconds)


def _kernel_events(trace: str) -> list[dict[str, Any]]:
    return [x for x in json.loads(trace, strict=False) if x["cat"] == "Node" and x["name"].endswith(_KERNEL)]
