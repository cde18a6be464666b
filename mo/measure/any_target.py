"""Running a finished graph on ONNX Runtime, whichever target it was compiled for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from mo.measure.graph_copy import GraphCopy
from mo.measure.onnx_executables import GraphExecutable
from mo.measure.runtime import CannotRun
from mo.measure.weightless import WeightlessProto
from mo.transform import Context


class AnyTargetExecutable(GraphExecutable):
    """The graph of an engine or a snapshot may hold ops that its opset lacks, such as a fused Gelu at opset 13.

    Such a graph cannot be written as it is, so a copy of it is lowered first.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context.model, context.options.opset)
        self._context = context

    @contextlib.contextmanager
    def _open(self) -> Iterator[WeightlessProto]:
        with contextlib.ExitStack() as files:
            try:
                model = files.enter_context(super()._open())
            except CannotRun:
                model = files.enter_context(GraphCopy(self._context).executable()._open())
            yield model
