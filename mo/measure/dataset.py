"""The one way to choose the inputs that a model is run on: the user's samples, or generated ones."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from mo.errors import UsageError
from mo.graph import Model
from mo.measure.inputs import BoundaryValues, InputRanges, InputSearch
from mo.measure.interface_flags import InterfaceFlags
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample
from mo.measure.samples.reading import read_samples
from mo.transform import Context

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
    ) -> None:
        """With `fits_fp16`, even the extreme values are small enough for 16-bit arithmetic."""
        self._model, self._flags, self._fits_fp16 = model, flags, fits_fp16
        self._ranges, self._boundary_values = ranges or InputRanges(), boundary_values or BoundaryValues()
        self._search: InputSearch | None = None

    @staticmethod
    def for_compile(context: Context, ranges: InputRanges | None = None) -> GeneratedDataset:
        flags = InterfaceFlags(context.options, context.model.graph, context.interface.port_names)
        return GeneratedDataset(context.model, flags, ranges)

    def runs(self, run: Run) -> Runs:
        """The first sample is ordinary. CannotRun if the model accepts none."""
        self._search = InputSearch(
            run, self._flags.spread, self._model, self._ranges, self._fits_fp16, self._boundary_values
        )
        return self._search.planned()

    def further_runs(self) -> Runs:
        return self._search.further() if self._search else iter(())

    @property
    def shortfalls(self) -> list[str]:
        return self._search.shortfalls if self._search else []


def runs_to_compare_on(context: Context, run: Run, ranges: InputRanges, most_generated: int = 4) -> Runs:
    """To measure one stage against another: the samples of --verify_inputs, or else a few ordinary generated ones."""
    if (data := context.options.verify_inputs) is not None:
        return FixedDataset(read_samples(data, context.model.graph), "--verify_inputs").runs(run)
    return itertools.islice(GeneratedDataset.for_compile(context, ranges).ordinary_runs(run), most_generated)
