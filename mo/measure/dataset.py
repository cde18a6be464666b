"""The one way to choose the inputs that a model is run on: the user's samples, or generated ones."""

from __future__ import annotations

import abc
import hashlib
import itertools
import logging
import math
import pickle
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from mo.errors import MoError, UsageError
from mo.graph import Model
from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.measure.inputs import BoundaryValues, InputRanges, InputSearch
from mo.measure.interface_flags import InterfaceFlags
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample, cast_to_inputs
from mo.measure.samples.reading import read_samples
from mo.transform import Context

log = logging.getLogger("mo")

_HELD_OUT_EVERY = 4
_MOST_HELD_OUT = 64
_CACHE_BYTES = 128 << 20  # for the reference outputs of one dataset
_BAR_WIDTH = 20

Run: TypeAlias = Callable[[Values], Values]
"""An executable's `run`, or its `trace` with some instrumentation."""

Runs: TypeAlias = Iterator[tuple[Sample, Values]]


class Dataset(abc.ABC):
    """Samples come with what a model gave for them, since only a run tells whether generated inputs are valid."""

    @abc.abstractmethod
    def runs(self, run: Run) -> Runs:
        """Each sample, with what `run` gave for it."""

    def further_runs(self) -> Runs:
        """After `runs`, more samples for the same model, for as long as those so far have not shown enough."""
        return iter(())

    def ordinary_runs(self, run: Run) -> Runs:
        """All but the extreme samples, which say nothing of the ranges or errors that real inputs would give."""
        every = itertools.chain(self.runs(run), self.further_runs())
        return ((sample, outputs) for sample, outputs in every if not sample.is_extreme)

    @property
    def shortfalls(self) -> list[str]:
        """What the runs so far could not cover, each with how to cover it."""
        return []


class FixedDataset(Dataset):
    """Samples that are known ahead. Those in files are read anew for each pass, and never held."""

    def __init__(self, samples: Iterable[Sample], flag: str) -> None:
        """`flag` is the one that gave them, and that is blamed where the model refuses one."""
        self._samples, self.flag = samples, flag

    def runs(self, run: Run) -> Runs:
        for sample in self._samples:
            try:
                outputs = run(sample.feed)
            except CannotRun as refusal:
                if refusal.unsupported:
                    raise
                raise UsageError(
                    f"{self.flag}: the source does not accept the arrays in '{sample.label}': {refusal}"
                ) from None
            yield sample, outputs


class GeneratedDataset(Dataset):
    """Seeded inputs that suit how the graph uses each input, and that probe its boundaries. See `measure.inputs`."""

    def __init__(
        self,
        model: Model,
        flags: InterfaceFlags,
        ranges: InputRanges | None = None,
        boundary_values: BoundaryValues | None = None,
        fits_fp16: bool = True,
        tests_facts: bool = True,
    ) -> None:
        """With `fits_fp16`, even the extreme values are small enough for 16-bit arithmetic."""
        self._model, self._flags, self._fits_fp16 = model, flags, fits_fp16
        self._ranges, self._boundary_values = ranges or InputRanges(), boundary_values or BoundaryValues()
        self._tests_facts = tests_facts
        self._search: InputSearch | None = None

    @staticmethod
    def for_compile(context: Context, ranges: InputRanges | None = None) -> GeneratedDataset:
        flags = InterfaceFlags(context.options, context.model.graph, context.interface.port_names)
        return GeneratedDataset(context.model, flags, ranges)

    def runs(self, run: Run) -> Runs:
        """The first sample is ordinary. CannotRun if the model accepts none."""
        self._search = self._new_search(run)
        return self._search.planned(self._tests_facts)

    def samples_to_time(self, run: Run, shapes: Mapping[str, tuple[int, ...]]) -> list[Sample]:
        """At the usual sizes, or at `shapes`, and then at each end of the open dims."""
        return self._new_search(run).for_timing(shapes)

    def _new_search(self, run: Run) -> InputSearch:
        return InputSearch(
            run, self._flags.denormalize, self._model, self._ranges, self._fits_fp16, self._boundary_values
        )

    @property
    def search(self) -> InputSearch | None:
        """After `runs`. None if the model accepted no generated sample."""
        return self._search if self._search and self._search.has_samples else None

    def further_runs(self) -> Runs:
        return self._search.further() if self._search else iter(())

    @property
    def shortfalls(self) -> list[str]:
        return self._search.shortfalls if self._search else []


class CalibrationDataset(Dataset):
    """Samples to calibrate on, and held-out ones on which other models are measured against a reference model.

    Samples are known by their index. They are read anew for each pass, so memory does not grow with their number. The
    reference's outputs are computed once, as far as they fit in the cache.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[Sample]],
        reference: GraphCopy,
        calibration: Collection[int],
        held_out: Collection[int],
        is_generated: bool = False,
        is_sampled: bool = False,
    ) -> None:
        """Outputs may be added to `reference` until it is first run.

        Generated samples are random values. Sampled ones are text that the model wrote itself, and count as real.
        """
        self.reference = reference
        self.calibration = calibration
        self.held_out = held_out
        self.is_generated = is_generated
        self.is_sampled = is_sampled
        self._read = read
        self._executable: Executable | None = None
        self._cached_outputs: dict[int, Values] = {}
        self._cached_bytes = 0

    @staticmethod
    def split(read: Callable[[], Iterable[Sample]], reference: GraphCopy) -> CalibrationDataset:
        """Hold out every fourth sample, or the last of fewer. A lone sample has to serve both purposes.

        No text has steps on both sides. Where the held-out ones have too many steps, some go unused.
        """
        groups = _distinct_groups(read())
        candidates = groups[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY] or groups[-1:]
        chosen = candidates[:: math.ceil(len(candidates) / _MOST_HELD_OUT)]
        calibration = set().union(*groups).difference(*chosen)
        share = _MOST_HELD_OUT // len(chosen)
        held_out = {index for group in chosen for index in group[:: math.ceil(len(group) / share)]}
        return CalibrationDataset(read, reference, calibration or held_out, held_out)

    @staticmethod
    def all_held_out(
        read: Callable[[], Iterable[Sample]], reference: GraphCopy, is_generated: bool = False, is_sampled: bool = False
    ) -> CalibrationDataset:
        indices = [index for group in _distinct_groups(read()) for index in group]
        return CalibrationDataset(read, reference, (), set(indices[:_MOST_HELD_OUT]), is_generated, is_sampled)

    def runs(self, run: Run, activity: str = "calibrating") -> Runs:
        """Each calibration sample, with what `run` gave for it. `activity` is for the progress bar."""
        for _, sample in self._samples_at(self.calibration, activity):
            yield sample, _run_on_users_sample(run, sample)

    def reference_runs(self, indices: Collection[int], activity: str) -> Runs:
        """These held-out samples, each with the reference's outputs, which callers must not change."""
        for index, sample in self._samples_at(indices, activity):
            outputs = self._cached_outputs.get(index)
            if outputs is None:
                outputs = self._run_reference(sample)
                size = _size_in_bytes(outputs)
                if self._cached_bytes + size <= _CACHE_BYTES:
                    self._cached_outputs[index] = outputs
                    self._cached_bytes += size
            yield sample, outputs

    def input_shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """Those of the tensors in each sample, held out or not."""
        feeds = (sample.feed for sample in self._read())
        return [{name: x.shape for name, x in feed.items() if isinstance(x, np.ndarray)} for feed in feeds]

    def all_zero_inputs(self) -> list[str]:
        """The float inputs that hold nothing but zeros in every sample, and are not always empty."""
        has_values: dict[str, bool] = {}
        for sample in self._read():
            floats = {name: x for name, x in sample.feed.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"}
            has_values |= {name: bool(x.any()) for name, x in floats.items() if x.size and not has_values.get(name)}
            if all(map(has_values.get, floats)):
                break
        return [name for name, is_set in has_values.items() if not is_set]

    def close(self) -> None:
        """Unload the reference. The cache stays, and a sample that is not in it loads the reference again."""
        if self._executable is not None:
            self._executable.close()

    def _run_reference(self, sample: Sample) -> Values:
        if self._executable is None:
            self._executable = self.reference.executable()
        self._executable.load()
        feed = cast_to_inputs(sample.feed, self.reference.graph)
        return _run_on_users_sample(self._executable.run, Sample(sample.label, feed))

    def _samples_at(self, indices: Collection[int], activity: str) -> Iterator[tuple[int, Sample]]:
        log.info("quantizing: %s", activity)
        chosen = ((index, sample) for index, sample in enumerate(self._read()) if index in indices)
        for done, (index, sample) in enumerate(itertools.islice(chosen, len(indices))):
            bar = "#" * (_BAR_WIDTH * done // len(indices))
            log.debug("[%-*s] %d/%d %s", _BAR_WIDTH, bar, done, len(indices), activity, extra={"is_stage": True})
            yield index, sample


def _distinct_groups(samples: Iterable[Sample]) -> list[list[int]]:
    """The indices of each sample and its continuations. A repeat is left out, or it could be held out in name only."""
    groups: list[list[tuple[int, bytes]]] = []
    for index, sample in enumerate(samples):
        if not sample.is_continuation:
            groups.append([])
        groups[-1].append((index, hashlib.sha256(pickle.dumps(sample.feed)).digest()))
    distinct: dict[tuple[bytes, ...], list[int]] = {}
    for group in groups:
        distinct.setdefault(tuple(digest for _, digest in group), [index for index, _ in group])
    return list(distinct.values())


def _run_on_users_sample(run: Run, sample: Sample) -> Values:
    try:
        return run(sample.feed)
    except CannotRun as refusal:
        if refusal.unsupported:
            raise
        remedy = "Give inputs that the model takes, such as indices within its tables."
        if refusal.is_crash:
            remedy = "If the model has a Loop, give inputs on which it ends sooner."
        raise MoError(f"the model does not run on the data in {sample.label}: {refusal}\n  {remedy}") from refusal


def _size_in_bytes(value: Any) -> int:
    """Of a tensor, or of a sequence or map of values."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(_size_in_bytes, value.values()))
    if isinstance(value, list):
        return sum(map(_size_in_bytes, value))
    return sys.getsizeof(value)


def runs_to_compare_on(context: Context, run: Run, ranges: InputRanges, most_generated: int = 4) -> Runs:
    """To measure one stage against another: the samples of --verify_inputs, or else a few ordinary generated ones."""
    if (data := context.options.verify_inputs) is not None:
        return FixedDataset(read_samples(data, context.model.graph), "--verify_inputs").runs(run)
    return itertools.islice(GeneratedDataset.for_compile(context, ranges).ordinary_runs(run), most_generated)
