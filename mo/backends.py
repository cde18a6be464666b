"""The targets, behind one interface. Each imports what it needs only when it is used."""

from __future__ import annotations

import abc
import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from mo.back.onnx.writer import to_model_proto, write_onnx
from mo.compiler import lowered_snapshot
from mo.errors import UsageError
from mo.graph.snapshot_format import is_snapshot
from mo.transform import Context

if TYPE_CHECKING:
    from mo.verify.subjects import Subject

log = logging.getLogger("mo")


class Backend(abc.ABC):
    """Makes one target's files from a compiled model."""

    @classmethod  # noqa: B027 - most need nothing
    def require_packages(cls) -> None:
        """Say what to install, before any long work."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abc.abstractmethod
    def write(self, path: Path) -> None:
        """Companion files go beside `path`."""

    def to_proto(self) -> onnx.ModelProto:
        return to_model_proto(self.context.model, self.context.options.opset)

    @abc.abstractmethod
    def subjects(self, written: Path | None) -> Iterator[Subject]:
        """The ways to run the result for verification, the most faithful first. `written` is its file, if any."""


class OnnxBackend(Backend):
    def write(self, path: Path) -> None:
        write_onnx(self.context.model, self.context.options.opset, path)

    def subjects(self, written: Path | None) -> Iterator[Subject]:
        from mo.verify.subjects import onnx_file

        yield onnx_file(written or self.context)


class SnapshotBackend(Backend):
    def write(self, path: Path) -> None:
        from mo.back.snapshot.writer import write_snapshot

        if not is_snapshot(path):
            raise UsageError(f"a snapshot's name must end in .xml, and '{path.name}' does not")
        write_snapshot(self.context.model, path)

    def to_proto(self) -> onnx.ModelProto:
        with self._read_back(None) as context:
            return to_model_proto(context.model, None)

    def subjects(self, written: Path | None) -> Iterator[Subject]:
        from mo.verify.subjects import snapshot_file

        yield snapshot_file(lambda: self._read_back(written))

    @contextlib.contextmanager
    def _read_back(self, path: Path | None) -> Iterator[Context]:
        with tempfile.TemporaryDirectory(prefix="mo-") as folder:
            if path is None:
                self.write(path := Path(folder) / "result.xml")
            yield lowered_snapshot(path, self.context.options)


class TensorRTBackend(Backend):
    """The engine is built from the network each time that it is written, so edits to the network take effect."""

    @classmethod
    def require_packages(cls) -> None:
        from mo.back.tensorrt.editions import installed_edition

        installed_edition()

    def __init__(self, context: Context) -> None:
        from mo.back.tensorrt.network import make_network

        super().__init__(context)
        log.info("making the TensorRT network")
        self.network = make_network(context)

    def write(self, path: Path) -> None:
        path.write_bytes(self._build())

    def subjects(self, written: Path | None) -> Iterator[Subject]:
        from mo.verify.engines import engine_subjects

        build = self._build if written is None else lambda: memoryview(written.read_bytes())
        return engine_subjects(self.context, self.network, build)

    def _build(self) -> memoryview:
        from mo.back.tensorrt.building import build_engine

        def progress(phase: str, done: int, steps: int) -> None:
            log.debug("building the engine: %s, %d of %d", phase, done, steps, extra={"is_stage": True})

        log.info("building the engine")
        return build_engine(self.network, self.context.options, progress)


BACKENDS: dict[str, type[Backend]] = {"onnx": OnnxBackend, "tensorrt": TensorRTBackend, "ir": SnapshotBackend}
