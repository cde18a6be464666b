"""Running the source on what stands for the result's inputs."""

from __future__ import annotations

from pathlib import Path

import onnx

from mo.run import CannotRun, Values
from mo.verify.candidate import Candidate
from mo.verify.instruments import Instruments
from mo.verify.outline import Outline
from mo.verify.reference.adapter import Adapter
from mo.verify.reference.batching import BatchSplitter
from mo.verify.reference.cutting import CutSource
from mo.verify.session import Session


class Reference:
    """Says what the result must give. Nothing else in verification runs the source."""

    def __init__(self, source: Path | onnx.ModelProto, candidate: Candidate, instruments: Instruments) -> None:
        outline = Outline.of(source)
        cut = CutSource(outline, candidate)
        self._adapter = Adapter(candidate, cut)
        self._batch = BatchSplitter(candidate, cut, self._adapter)
        self._session = Session(outline, instruments)
        self.spread = self._adapter.spread
        self.blocked = self._session.blocked  # the outputs that it cannot give, with the op in the way of each

    def expected(self, feed: Values) -> Values:
        """The result's outputs for the result's inputs, and the session's probes as they are.

        CannotRun means that the source does not accept these inputs.
        """
        feed = self._adapter.source_inputs(feed)
        if len(parts := self._batch.split(feed)) > 1:
            try:
                return self._batch.joined([self._run(part) for part in parts])
            except CannotRun:
                # A source that takes a batch may pad its samples to one length, or need more than one.
                if self._batch.were_mended:
                    raise
        return self._run(feed)

    def _run(self, feed: Values) -> Values:
        return self._adapter.result_outputs(self._session.run(feed))

    def close(self) -> None:
        self._session.close()
