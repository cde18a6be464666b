"""Running the source on what stands for the result's inputs."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path

from mo.measure.dataset import Run
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.onnx_executables import ProtoExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.weightless import WeightlessProto
from mo.verify.config import VerifyConfig
from mo.verify.reference.adapter import Adapter
from mo.verify.reference.batching import BatchSplitter
from mo.verify.reference.cutting import CutSource
from mo.verify.reference.rounding import round_quantizers


class Reference(Executable):
    """The source, with the result's inputs and outputs. Nothing else in verification runs the source."""

    def __init__(self, source: Path, config: VerifyConfig) -> None:
        self.model = WeightlessProto.of(source)
        self.model.point_at_weights()
        cut = CutSource(self.model, config)
        if config.is_cast_to_fp16:
            round_quantizers(self.model, config.model.graph)
        self.model.inline_functions_with_bodies()
        self.output_types = cut.output_types  # those that flags ask for
        self.adapter = Adapter(config, cut)
        self._batch = BatchSplitter(config, cut, self.adapter)
        self.splits_batch = self._batch.is_needed
        self._source = ProtoExecutable(self.model, config.model.definitions)
        self.foreign_ops = self._source.foreign_ops

    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        return self._adapted(feed, self.adapter.source_inputs(feed), lambda part: self._source.run(part, outputs))

    def trace(self, feed: Values, instrumentation: Instrumentation) -> Values:
        """The inner tensors are as the source has them."""
        source_feed = self.adapter.source_inputs(feed, instrumentation.in_float64, instrumentation.perturbation)
        return self._adapted(feed, source_feed, lambda part: self._source.trace(part, instrumentation))

    def source_feeds(self, feed: Values) -> list[Values]:
        """What the source is run on for one feed of the result: one feed, or one for each sample of the batch."""
        feed = self.adapter.source_inputs(feed)
        return list(self._batch.split(feed) or [feed])

    def as_deployed(self) -> Executable:
        deployed = copy.copy(self)
        deployed._source = self._source.as_deployed()
        return deployed

    def close(self) -> None:
        self._source.close()

    def _adapted(self, result_feed: Values, source_feed: Values, run: Run) -> Values:
        """The result's outputs for the source's inputs. CannotRun means that the source does not accept those."""
        return self.adapter.indexed(self._whole_outputs(result_feed, source_feed, run), result_feed)

    def _whole_outputs(self, result_feed: Values, source_feed: Values, run: Run) -> Values:
        if parts := self._batch.split(source_feed):
            try:
                return self._batch.joined([self.adapter.result_outputs(run(part)) for part in parts], result_feed)
            except CannotRun:
                # A source that takes a batch may pad its samples to one length, or need more than one.
                if self._batch.is_rebatched:
                    raise
        return self.adapter.result_outputs(run(source_feed))
