"""The targets, behind one interface. Each imports what it needs only when it is used."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mo.back.onnx.writer import write_onnx
from mo.errors import UsageError
from mo.transform import Context

if TYPE_CHECKING:
    from mo.verify.subjects import Subject


class Backend(abc.ABC):
    """Makes one target's files from a compiled model."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abc.abstractmethod
    def write(self, path: Path) -> None:
        """Companion files go beside `path`."""

    def subjects(self, written: Path | None) -> Iterator[Subject]:
        """The ways to run the result for verification, the most faithful first. `written` is its file, if any."""
        from mo.verify.subjects import optimized_graph

        yield optimized_graph(self.context)


class OnnxBackend(Backend):
    def write(self, path: Path) -> None:
        write_onnx(self.context.model, self.context.options.opset, path)

    def subjects(self, written: Path | None) -> Iterator[Subject]:
        from mo.verify.subjects import onnx_file

        yield onnx_file(written, self.context)


_BY_NAME: dict[str, type[Backend]] = {"onnx": OnnxBackend}


def backend_named(name: str) -> type[Backend]:
    if name not in _BY_NAME:
        raise UsageError(f"this version of mo has no back end '{name}'")
    return _BY_NAME[name]
