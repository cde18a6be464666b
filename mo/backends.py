"""The targets, behind one interface. Each imports what it needs only when it is used."""

from __future__ import annotations

import abc
import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from mo.driver.compilation import lowered_snapshot
from mo.errors import MORE_MEMORY, MoError, UsageError
from mo.export.writer import to_model_proto, write_onnx
from mo.graph.snapshot_format import is_snapshot
from mo.measure.runtime.scratch import scratch_file
from mo.transform import Context

if TYPE_CHECKING:
    from mo.back.tensorrt.network import Network
    from mo.verify.result_form import ResultForm

log = logging.getLogger("mo")
_BUILDER_SILENCE = 900  # the seconds for which the builder may report no progress on a small model
_DOUBLING = 256e6  # the bytes of a model that add as much again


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
    def subjects(self, written: Path | None) -> Iterator[ResultForm]:
        """The ways to run the result for verification, the most faithful first. `written` is its file, if any."""


class OnnxBackend(Backend):
    def write(self, path: Path) -> None:
        write_onnx(self.context.model, self.context.options.opset, path)

    def subjects(self, written: Path | None) -> Iterator[ResultForm]:
        from mo.verify.result_form import onnx_file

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

    def subjects(self, written: Path | None) -> Iterator[ResultForm]:
        from mo.verify.result_form import snapshot_file

        yield snapshot_file(lambda: self._read_back(written))

    @contextlib.contextmanager
    def _read_back(self, path: Path | None) -> Iterator[Context]:
        with contextlib.ExitStack() as files:
            if path is None:
                path = files.enter_context(scratch_file("result.xml", self.write))
            yield lowered_snapshot(path, self.context.options)


class TensorRTBackend(Backend):
    """The engine is built from the network each time that it is written, so edits to the network take effect."""

    @classmethod
    def require_packages(cls) -> None:
        from mo.back.tensorrt.editions import installed_edition

        installed_edition()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        _ = self.network  # what cannot be converted is refused now

    @functools.cached_property
    def network(self) -> Network:
        from mo.back.tensorrt.network import make_network

        log.info("making the TensorRT network")
        return make_network(self.context)

    def write(self, path: Path) -> None:
        path.write_bytes(self._build())
        self.context.engine = self.network.description(self.context.options)

    def subjects(self, written: Path | None) -> Iterator[ResultForm]:
        from mo.back.tensorrt.result_forms import engine_subjects

        build = self._build if written is None else lambda: memoryview(written.read_bytes())
        return engine_subjects(self.context, self.network, build)

    def _build(self) -> memoryview:
        from mo.back.tensorrt.building import build_engine

        def progress(phase: str, done: int, steps: int) -> None:
            log.debug("building the engine: %s, %d of %d", phase, done, steps, extra={"is_stage": True})

        network = self.network
        log.info("building the engine")
        return build_engine(network, self.context.options, progress)


class ForkingTensorRTBackend(TensorRTBackend):
    """Builds in a child. That makes a network of its own, since CUDA, once started, does not survive a fork."""

    def __init__(self, context: Context) -> None:
        Backend.__init__(self, context)

    def write(self, path: Path) -> None:
        from mo.back.tensorrt import cuda
        from mo.back.tensorrt.editions import installed_edition
        from mo.measure.runtime.bounds import Bounds, ChildDied
        from mo.measure.runtime.forked import call_in_fork

        def build() -> tuple[list[str], dict[str, Any] | None]:
            TensorRTBackend.write(self, path)
            return self.context.warnings, self.context.engine

        if cuda.has_started():  # by an extension or a plugin
            super().write(path)
            return
        size = sum(file.stat().st_size for file in self.context.model.files)
        try:
            warnings, self.context.engine = call_in_fork(build, Bounds(_BUILDER_SILENCE * (1 + size / _DOUBLING)))
        except ChildDied as death:
            remedy = MORE_MEMORY if death.lacks_memory else "--log_level DEBUG shows its log up to there."
            raise MoError(f"{installed_edition()} {death}\n  {remedy}") from None
        for warning in warnings:
            self.context.warn(warning)


BACKENDS: dict[str, type[Backend]] = {"onnx": OnnxBackend, "tensorrt": TensorRTBackend, "ir": SnapshotBackend}
