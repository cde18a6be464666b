"""What the scenarios so far have shown, and what they have not."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mo.measure.difference import FLOOR, TensorDiff, has_substance
from mo.measure.instrumentation.probes import Body
from mo.verify.judge import Finding
from mo.verify.model_pair import ModelPair
from mo.verify.pairing import Pair

_SAMPLES = 4096


@dataclass
class OutputEvidence:
    is_settled: bool  # its values do not depend on those of the inputs, so it cannot vary
    was_compared: bool = False
    gaps: list[TensorDiff] = field(default_factory=list)  # where it held real numbers, on inputs of ordinary scale
    impressions: list[tuple[float, float, float]] = field(default_factory=list)  # of its values, wherever they agreed
    excused: int = 0  # values
    is_tied: bool = False

    @property
    def is_shown(self) -> bool:
        return bool(self.impressions)

    def has_varied(self, is_one_sample: bool) -> bool:
        """A wrong model that gives one constant, as an empty detector does, would agree just as well."""
        lows, highs, blends = zip(*self.impressions, strict=True)
        spreads = max(highs) - min(lows) > FLOOR
        if is_one_sample:
            return self.is_settled or spreads or (abs(max(highs)) > FLOOR and all(gap.total < 2 for gap in self.gaps))
        return self.is_settled or (spreads and len(set(blends)) > 1)


class Evidence:
    def __init__(self, bench: ModelPair) -> None:
        self.bench = bench
        flow = bench.pairing.source
        fed = dict.fromkeys((data.name for data in bench.graph.inputs), 1)
        fed |= dict.fromkeys(bench.unrunnable, 1)
        depends = flow.arriving(fed) | fed
        self.outputs = {pair: OutputEvidence(not depends.get(pair.source) or _is_empty(pair)) for pair in bench.outputs}
        self.unreached: list[Body] = list(bench.bodies)
        self.inputs: list[str] = []
        self.is_one_sample = False
        self.has_lost_ordinary_inputs = False  # to overflow in the source
        self.has_inner_agreement = False
        self.overflowing: str | None = None  # on inputs of ordinary scale
        self.absorbed: list[tuple[Pair, TensorDiff]] = []  # inner tensors that differ, although no output shows it
        self.layer_errors: dict[str, float] = {}  # the relative error that each layer adds
        self.shortfalls: list[str] = []

    def add(self, finding: Finding) -> None:
        scenario = finding.scenario
        self.overflowing = self.overflowing or (None if scenario.is_extreme else finding.overflowing)
        if finding.is_void or (scenario.is_extreme and finding.excused):
            self.has_lost_ordinary_inputs |= not scenario.is_extreme
            return
        self.inputs.append(scenario.label)
        gauges = {True: finding.wanted, False: finding.got}
        self.unreached = [body for body in self.unreached if not np.any(gauges[body.is_in_source].get(body.key, 0))]
        self.has_inner_agreement |= any(x not in self.outputs and x.data.producer for x in finding.gaps)
        for pair, gap in finding.gaps.items():
            if (found := self.outputs.get(pair)) is None:
                continue
            found.was_compared = True
            found.is_tied |= pair in finding.tied and not scenario.is_extreme
            found.excused += gap.wrong * (pair in finding.excused)
            value = finding.wanted[pair.source]
            if (pair not in finding.excused or 2 * gap.wrong <= gap.total) and (
                _is_empty(pair) or has_substance(value)
            ):
                found.impressions.append(_impression(value))
                found.gaps += [] if scenario.is_extreme else [gap]

    @property
    def is_wanting(self) -> bool:
        """Whether further inputs might show more."""
        outputs = [x for x in self.outputs.values() if x.was_compared or not self.bench.unrunnable]
        return bool(self.unreached) or not all(x.is_shown and x.has_varied(False) for x in outputs)


def _is_empty(output: Pair) -> bool:
    """One that is empty whatever the inputs has only its shape to get right."""
    return 0 in (output.data.shape or ())


def _impression(value: Any) -> tuple[float, float, float]:
    """The least and the greatest of its numbers, and a blend of them that tells one run's from another's."""
    if isinstance(value, dict | list):
        parts = [_impression(x) for x in (value.values() if isinstance(value, dict) else value)] or [(0, 0, 0)]
        return min(x[0] for x in parts), max(x[1] for x in parts), sum(x[2] for x in parts)
    array = np.asarray(0 if value is None else value).ravel()
    if array.dtype.kind in "OUS":
        array = np.array([zlib.crc32(str(x).encode()) for x in array[:_SAMPLES]])
    array = np.abs(array) if array.dtype.kind == "c" else array.astype(np.float64)
    if not (array := array[np.isfinite(array)]).size:
        return 0, 0, 0
    sample = array[:: 1 + array.size // _SAMPLES]
    with np.errstate(all="ignore"):
        return array.min(), array.max(), float(array.sum() + sample @ np.cos(np.arange(sample.size)))
