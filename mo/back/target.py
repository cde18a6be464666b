"""What a target is. Each has a folder beside this file, and a line in `targets.py`."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import onnx

from mo.export.writer import to_model_proto
from mo.graph import Model
from mo.options import Options
from mo.transform import Context, Transform
from mo.transform.capabilities import Capabilities
from mo.verify.result_form import ResultForm


class Target(Capabilities):
    """What a compile is for. Transforms see only its `Capabilities`; the driver has it write and run the result.

    One is made for each compile, and is that compile's `context.target`.
    """

    name: ClassVar[str]  # as --backend spells it
    # They join the pipeline at the end of their phases, or just ahead of the built-in transform that `before` names.
    passes: ClassVar[Sequence[Transform]] = ()
    writes_onnx: ClassVar[bool] = False

    @abc.abstractmethod
    def __init__(self, model: Model, options: Options) -> None: ...

    @classmethod
    def require_packages(cls) -> None:
        """Say what to install, before any long work."""

    @classmethod
    def opset_to_quantize_at(cls, model: Model, options: Options) -> int | None:
        """The opset that --quantize needs, if that is newer than the one which would be written."""
        return None

    def prepare(self, context: Context) -> None:
        """Refuse now what `write` would, for a result that is not written at once."""

    @abc.abstractmethod
    def write(self, context: Context, path: Path, may_fork: bool = False) -> None:
        """Companion files go beside `path`. With `may_fork` the process is mo's own, and native code may run apart."""

    def to_proto(self, context: Context) -> onnx.ModelProto:
        return to_model_proto(context.model, context.options.opset)

    @abc.abstractmethod
    def result_forms(self, context: Context, file: Path | None) -> list[ResultForm]:
        """The ways to run the result for verification, the most faithful first. `file` is what `write` wrote."""


def target_of(context: Context) -> Target:
    assert isinstance(context.target, Target)
    return context.target
