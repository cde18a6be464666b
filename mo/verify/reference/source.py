"""Running the source on what stands for the result's inputs."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from mo.measure.foreign_ops import ForeignOps
from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun, Values
from mo.measure.session import Session
from mo.measure.weightless import WeightlessProto
from mo.verify.config import VerifyConfig
from mo.verify.reference.adapter import Adapter
from mo.verify.reference.batching import BatchSplitter
from mo.verify.reference.cutting import CutSource
from mo.verify.reference.rounding import round_quantizers


class Reference:
    """Says what the result must give. Nothing else in verification runs the source."""

    def __init__(self, source: Path, candidate: VerifyConfig) -> None:
        self.outline = WeightlessProto.of(source)
        self.outline.point_at_weights()
        cut = CutSource(self.outline, candidate)
        if candidate.is_cast_to_fp16:
            round_quantizers(self.outline, candidate.model.graph)
        self.outline.inline_control_flow()
        self._adapter = Adapter(candidate, cut)
        self._batch = BatchSplitter(candidate, cut, self._adapter)
        self.spread, self.splits_batch = self._adapter.spread, self._batch.is_needed

    def load(self, instruments: Instrumentation, foreign: ForeignOps) -> LoadedReference:
        return LoadedReference(Session(self.outline, instruments, foreign), self._adapter, self._batch)


@dataclass
class LoadedReference:
    session: Session
    adapter: Adapter
    batch: BatchSplitter

    def run(self, feed: Values, unwanted: Set[str]) -> Values:
        """The result's outputs for the result's inputs, and the session's taps and gauges as they are.

        CannotRun means that the source does not accept these inputs.
        """
        feed = self.adapter.source_inputs(feed)
        if parts := self.batch.split(feed):
            try:
                return self.batch.joined([self._run(part, unwanted) for part in parts])
            except CannotRun:
                # A source that takes a batch may pad its samples to one length, or need more than one.
                if self.batch.were_mended:
                    raise
        return self._run(feed, unwanted)

    def _run(self, feed: Values, unwanted: Set[str]) -> Values:
        return self.adapter.result_outputs(self.session.run(feed, unwanted))
