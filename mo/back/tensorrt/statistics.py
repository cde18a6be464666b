"""What the builder's log tells of an engine. It stands in for latency where there is no GPU, and is not latency."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_STEP = re.compile(r"^Name: .*?, LayerType: (\w+)(.*)$", re.MULTILINE)
_MEMORY = re.compile(r"Total Activation Memory: (\d+)")
_NOT_KERNELS = {"shape_call", "signal", "wait", "reshape", "ShapeHostToDevice", "NoOp"}


class EngineStatistics(NamedTuple):
    """Each is None if the log does not say."""

    kernels: int | None
    fused_attentions: int | None
    activation_bytes: int | None


def statistics_in(messages: Iterable[str], profiles: int = 1) -> EngineStatistics:
    """The log lists the kernels of each profile. The counts are their mean, and the memory is the greatest."""
    log = "\n".join(messages)
    kernels = [rest for kind, rest in _STEP.findall(log) if kind not in _NOT_KERNELS]
    memory = max(map(int, _MEMORY.findall(log)), default=None)
    if not kernels:
        return EngineStatistics(None, None, memory)
    return EngineStatistics(round(len(kernels) / profiles), round(sum("_mha" in x for x in kernels) / profiles), memory)
