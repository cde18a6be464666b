"""The IR itself, written as XML. It is kept fit for ONNX of its source's opset, but is not lowered to that."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import onnx

from mo.back.onnx.target import OnnxTarget
from mo.back.snapshot.writer import write_snapshot
from mo.errors import UsageError
from mo.export.writer import to_model_proto
from mo.graph import Model
from mo.graph.snapshot_format import is_snapshot
from mo.measure.lowering import lowered_snapshot
from mo.measure.onnx_executables import OnnxExecutable, temporary_onnx
from mo.measure.runtime.scratch import scratch_file
from mo.transform import Context, Feature
from mo.verify.result_form import ResultForm


class SnapshotTarget(OnnxTarget):
    name = "ir"
    passes = ()
    writes_onnx = False

    def supports(self, feature: Feature) -> bool:
        """A snapshot may still become an engine, so its Attention stays in the form that every target takes."""
        if feature in (Feature.ATTENTION_CACHE, Feature.ATTENTION_ON_JOINED_HEADS):
            return False
        return super().supports(feature)

    def write(self, context: Context, path: Path, may_fork: bool = False) -> None:
        if not is_snapshot(path):
            raise UsageError(f"a snapshot's name must end in .xml, and '{path.name}' does not")
        write_snapshot(context.model, path)

    def to_proto(self, context: Context) -> onnx.ModelProto:
        with _read_back(context.model, None) as model:
            return to_model_proto(model, None)

    def result_forms(self, context: Context, file: Path | None) -> list[ResultForm]:
        executable = SnapshotExecutable(context.model, file)
        return [ResultForm("the snapshot", executable, "read back and run on ONNX Runtime", must_run=True)]


class SnapshotExecutable(OnnxExecutable):
    """It reads the snapshot from its files, so that writing and reading are checked too."""

    def __init__(self, model: Model, file: Path | None) -> None:
        super().__init__(model.definitions)
        self._ir, self._snapshot = model, file

    @contextlib.contextmanager
    def _open(self) -> Iterator[Path]:
        with _read_back(self._ir, self._snapshot) as model, temporary_onnx(model, None) as path:
            yield path


@contextlib.contextmanager
def _read_back(model: Model, file: Path | None) -> Iterator[Model]:
    """The snapshot of `model`, lowered to ONNX's ops. Without its `file`, a temporary one is written."""
    with contextlib.ExitStack() as files:
        if file is None:
            file = files.enter_context(scratch_file("result.xml", lambda path: write_snapshot(model, path)))
        yield lowered_snapshot(file, model.definitions)
