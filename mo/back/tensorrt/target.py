"""A TensorRT engine, built from the IR with the builder API."""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import Any

from mo.back.target import Target
from mo.back.tensorrt import cuda
from mo.back.tensorrt.building import build_with_progress
from mo.back.tensorrt.capabilities import TensorRTCapabilities
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.engine_size import warn_of_repeated_weights
from mo.back.tensorrt.network import Network, make_network
from mo.back.tensorrt.passes import PASSES
from mo.back.tensorrt.result_forms import engine_forms
from mo.errors import MORE_MEMORY, MoError
from mo.graph import Model
from mo.measure.runtime.bounds import Bounds, ChildDied
from mo.measure.runtime.forked import call_in_fork
from mo.options import Options
from mo.transform import Context
from mo.verify.result_form import ResultForm

log = logging.getLogger("mo")
_BUILDER_SILENCE = 900  # the seconds for which the builder may report no progress on a small model
_DOUBLING = 256e6  # the bytes of a model that add as much again


class TensorRTTarget(TensorRTCapabilities, Target):
    """The engine is built from the network each time that it is written, so edits to the network take effect."""

    name = "tensorrt"
    passes = PASSES

    def __init__(self, model: Model, options: Options) -> None:
        TensorRTCapabilities.__init__(self, model)
        self._network: Network | None = None

    @classmethod
    def require_packages(cls) -> None:
        installed_edition()

    def network(self, context: Context) -> Network:
        if self._network is None:
            log.info("making the TensorRT network")
            self._network = make_network(context)
        return self._network

    def as_written(self, context: Context) -> Context:
        """The network takes the new names as it is made."""
        return context

    def prepare(self, context: Context) -> None:
        self.network(context)

    def write(self, context: Context, path: Path, may_fork: bool = False) -> None:
        # CUDA does not survive a fork, and an extension or a plugin may have started it.
        if may_fork and sys.platform == "linux" and not cuda.has_started():
            self._write_in_fork(context, path)
            return
        network = self.network(context)
        size = path.write_bytes(build_with_progress(network, context.options))
        warn_of_repeated_weights(context, size, len(network.profiles))
        context.engine = network.description(context.options)

    def result_forms(self, context: Context, file: Path | None) -> list[ResultForm]:
        return engine_forms(context, self.network(context), file)

    def _write_in_fork(self, context: Context, path: Path) -> None:
        """A builder that crashes or hangs then takes only the child with it. The child makes a network of its own."""

        def build() -> tuple[list[str], dict[str, Any] | None]:
            self.write(context, path)
            return context.warnings, context.engine

        size = sum(file.stat().st_size for file in context.model.files)
        try:
            warnings, context.engine = call_in_fork(build, Bounds(_BUILDER_SILENCE * (1 + size / _DOUBLING)))
        except ChildDied as death:
            remedy = MORE_MEMORY if death.lacks_memory else "--log_level DEBUG shows its log up to there."
            raise MoError(f"{installed_edition()} {death}\n  {remedy}") from None
        for warning in warnings:
            context.warn(warning)
