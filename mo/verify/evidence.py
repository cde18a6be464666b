"""Coverage: which outputs the scenarios so far have compared and varied, and which bodies they have run."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mo.measure.difference import ABSOLUTE_TOLERANCE, TensorDiff, is_informative
from mo.measure.inputs.dim_constraints import InputAxis
from mo.measure.instrumentation.probes import Body
from mo.verify.constant_outputs import cannot_vary
from mo.verify.judge import Finding
from mo.verify.model_pair import ModelPair
from mo.verify.pairing import TensorPair
from mo.verify.tensor_sizes import largest_of

_FINGERPRINT_ELEMENTS = 4096


class Fingerprint(NamedTuple):
    """Enough of an output's value in one run to tell whether the output varies."""

    low: float = 0
    high: float = 0
    checksum: float = 0


@dataclass
class OutputEvidence:
    is_constant: Callable[[], bool]  # whether it cannot vary. That is costly to find out, and seldom needed
    was_compared: bool = False
    diffs: list[TensorDiff] = field(default_factory=list)  # where it held real numbers, on ordinary samples
    fingerprints: list[Fingerprint] = field(default_factory=list)  # of each run in which it agreed on real numbers
    excused_values: int = 0  # those that differed, but no more than rounding moves the source
    has_ties: bool = False
    was_refereed: bool = False  # it was compared with the source in float64

    @property
    def has_agreed(self) -> bool:
        return bool(self.fingerprints)

    @property
    def compared_values(self) -> int:
        return sum(diff.total for diff in self.diffs)

    def has_varied(self, is_one_sample: bool) -> bool:
        """If not, a wrong model that gives one constant, as an empty detector does, would agree just as well."""
        lows, highs, checksums = zip(*self.fingerprints, strict=True)
        has_spread = max(highs) - min(lows) > ABSOLUTE_TOLERANCE
        if is_one_sample:
            is_nonzero_scalar = abs(max(highs)) > ABSOLUTE_TOLERANCE and all(diff.total < 2 for diff in self.diffs)
            return has_spread or is_nonzero_scalar or self.is_constant()
        return (has_spread and len(set(checksums)) > 1) or self.is_constant()


class Evidence:
    """The findings of all scenarios, added up."""

    def __init__(self, models: ModelPair) -> None:
        self.models = models
        self.outputs = {
            pair: OutputEvidence(functools.cache(functools.partial(_is_constant, pair, models)))
            for pair in models.outputs
        }
        self.unreached: list[Body] = list(models.bodies)  # the bodies of If, Loop and Scan that have not run
        self.inputs: list[str] = []  # the label of each scenario that counted
        self.is_one_sample = False  # the user gave only one
        self.has_lost_ordinary_samples = False  # to overflow in 16 bits
        self.has_inner_agreement = False  # some computed inner tensor agreed
        self.hidden_mismatches: list[tuple[TensorPair, TensorDiff]] = []  # inner ones that no output shows
        self.layer_errors: dict[str, float] = {}  # the relative error that each layer adds
        self.shortfalls: list[str] = []  # what the generated inputs could not cover, and the user's may
        self.unmet: list[str] = []  # the coverage obligations that no input has met
        self.upper_bounds: dict[InputAxis, int] = {}  # the ends of declared ranges that generated inputs fell short of
        self.largest_shapes: dict[str, list[int]] = {}  # by input, the largest size of each axis in a scenario
        self.piece_shapes: list[Mapping[str, Sequence[int]]] = []  # the inputs' shapes that pieces were run for

    def add(self, finding: Finding) -> None:
        scenario = finding.scenario
        if not scenario.is_extreme:
            self.has_lost_ordinary_samples |= finding.is_spoiled_by_overflow
        if finding.is_spoiled_by_overflow or (scenario.is_extreme and finding.excused):
            return
        self.inputs.append(scenario.label)
        shapes = {name: x.shape for name, x in scenario.sample.feed.items() if isinstance(x, np.ndarray)}
        self.largest_shapes = largest_of([self.largest_shapes, shapes])
        self.unreached = [body for body in self.unreached if not _has_run(body, finding)]
        for pair in finding.diffs:
            if pair in self.outputs:
                self._add_output(pair, finding)
            elif pair.data.producer:
                self.has_inner_agreement = True

    def _add_output(self, pair: TensorPair, finding: Finding) -> None:
        output, diff = self.outputs[pair], finding.diffs[pair]
        is_ordinary = not finding.scenario.is_extreme
        output.was_compared = True
        output.has_ties |= is_ordinary and pair in finding.tied
        output.was_refereed |= is_ordinary and pair in finding.refereed
        if pair in finding.excused:
            output.excused_values += diff.wrong
            if diff.wrong > diff.total / 2:
                return
        value = finding.expected[pair.source]
        if _is_always_empty(pair) or is_informative(value):
            output.fingerprints.append(_fingerprint(value))
            if is_ordinary:
                output.diffs.append(diff)

    def largest_size(self, at: InputAxis, with_pieces: bool = False) -> int:
        shapes = largest_of([self.largest_shapes, *self.piece_shapes]) if with_pieces else self.largest_shapes
        shape = shapes.get(at.input, ())
        return shape[at.axis] if at.axis < len(shape) else 0

    @property
    def needs_more_samples(self) -> bool:
        """Whether a body has yet to run, or an output that can be computed has yet to agree and vary."""
        outputs = [output for output in self.outputs.values() if output.was_compared or not self.models.unrunnable]
        are_covered = all(output.has_agreed and output.has_varied(is_one_sample=False) for output in outputs)
        return bool(self.unreached) or not are_covered


def _has_run(body: Body, finding: Finding) -> bool:
    values = finding.expected if body.is_in_source else finding.actual
    return bool(np.any(values.get(body.key, 0)))


def _is_constant(output: TensorPair, models: ModelPair) -> bool:
    return _is_always_empty(output) or cannot_vary(output.source, models)


def _is_always_empty(output: TensorPair) -> bool:
    """Such an output has only its shape to get right."""
    return 0 in (output.data.shape or ())


def _fingerprint(value: Any) -> Fingerprint:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        lows, highs, checksums = zip(*([_fingerprint(item) for item in value] or [Fingerprint()]), strict=True)
        return Fingerprint(min(lows), max(highs), sum(checksums))
    array = np.asarray(0 if value is None else value).ravel()
    if array.dtype.kind in "OUS":
        array = np.array([zlib.crc32(str(text).encode()) for text in array[:_FINGERPRINT_ELEMENTS]])
    array = np.abs(array) if array.dtype.kind == "c" else array.astype(np.float64)
    array = array[np.isfinite(array)]
    if not array.size:
        return Fingerprint()
    subset = array[:: 1 + array.size // _FINGERPRINT_ELEMENTS]
    with np.errstate(all="ignore"):
        checksum = array.sum() + subset @ np.cos(np.arange(subset.size))  # the weights make the order count
    return Fingerprint(array.min(), array.max(), float(checksum))
