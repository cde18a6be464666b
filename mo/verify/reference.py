"""The source model, behind the interface of the result."""

from __future__ import annotations

from pathlib import Path

import onnx

from mo.transform import Context
from mo.verify.instruments import Instruments
from mo.verify.outline import Outline
from mo.verify.runtime import Values
from mo.verify.session import Session


class Reference:
    """Says what the result must give. Nothing else in verification runs the source."""

    def __init__(self, source: Path | onnx.ModelProto, context: Context, instruments: Instruments) -> None:
        self._session = Session(Outline.of(source), instruments)
        self.blocked = self._session.blocked  # the outputs that it cannot give, with the op in the way of each

    def expected(self, feed: Values) -> Values:
        """The result's outputs for the result's inputs, and the session's probes as they are.

        CannotRun means that the source does not accept these inputs.
        """
        return self._session.run(feed)

    def close(self) -> None:
        self._session.close()
