"""The forms in which a result can be run. A back end offers its own, the most faithful first."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mo.errors import MoError
from mo.export.writer import write_onnx
from mo.graph import Graph
from mo.measure.inputs import InputRanges
from mo.measure.runtime import CannotRun, Runtime, Values
from mo.measure.runtime.scratch import scratch_file
from mo.transform import Context
from mo.verify.tolerances import FP32, Precision

Run: TypeAlias = Callable[[Values], Values]
Runnable: TypeAlias = Path | Run
"""An ONNX file, or a function that raises CannotRun for what it cannot do."""


@dataclass(frozen=True)
class ResultForm:
    name: str  # completes "... agrees with the source"
    open: Callable[[], AbstractContextManager[Runnable]]
    caveat: str = ""  # what agreement does not show
    doubts: tuple[str, ...] = ()  # why it may be wrong on other inputs, which leaves it only partly verified
    must_run: bool = False  # it is the very thing that the user gets, so a refusal is a fault
    is_stand_in: bool = False  # it is a stage short of the result, which is then only partly verified
    limits: InputRanges = field(default_factory=InputRanges)
    precision: Precision = FP32  # of its arithmetic, where that is coarser than the graph's types
    profile: int | None = None  # the one that it stands for, if an engine has several
    made_from: ResultForm | None = None  # the stage before one that is no ONNX, which is checked too if it can be run

    @property
    def stages(self) -> list[ResultForm]:
        return [self, *(self.made_from.stages if self.made_from else ())]


@contextlib.contextmanager
def running(subject: ResultForm, graph: Graph, optimized: bool = False) -> Iterator[Run]:
    """The subject as it is, with no instruments. `graph` is its IR."""
    with subject.open() as found:
        run = Runtime(found, optimized=optimized).run if isinstance(found, Path) else found
        yield lambda feed: run(in_types_of(graph, feed))


def in_types_of(graph: Graph, feed: Values) -> Values:
    """For two forms of one compile, of which --narrow_io or TensorRT may have retyped one."""
    arrays = {x.name: x.dtype for x in graph.inputs if isinstance(feed.get(x.name), np.ndarray)}
    return feed | {name: feed[name].astype(dtype.numpy, copy=False) for name, dtype in arrays.items() if dtype}


def onnx_file(result: Path | Context) -> ResultForm:
    """A file, or the one that would be written."""

    def file() -> AbstractContextManager[Path]:
        return contextlib.nullcontext(result) if isinstance(result, Path) else written(result)

    return ResultForm("the result, run on ONNX Runtime,", file, must_run=True)


def snapshot_file(read_back: Callable[[], AbstractContextManager[Context]]) -> ResultForm:
    """`read_back` reads the snapshot from its files, so that writing and reading are checked too."""

    @contextlib.contextmanager
    def file() -> Iterator[Path]:
        with read_back() as context, written(context) as path:
            yield path

    return ResultForm("the snapshot, read back and run on ONNX Runtime,", file, must_run=True)


def optimized_graph(context: Context) -> ResultForm:
    return ResultForm("the optimized graph, run on ONNX Runtime,", lambda: written(context))


def before_the_cast(compile_in_full: Callable[[], Context], precision: str) -> ResultForm:
    """The last resort, where the runtime lacks a kernel in sixteen bits."""
    return ResultForm(
        "the float32 graph, run on ONNX Runtime,",
        lambda: written(compile_in_full()),
        f"this checked the graph before its cast to {precision}, and not the cast itself",
        is_stand_in=True,
    )


def written(context: Context) -> AbstractContextManager[Path]:
    def write(path: Path) -> None:
        try:
            write_onnx(context.model, context.options.opset, path)
        except MoError as error:
            if context.options.backend == "onnx":
                raise
            raise CannotRun(str(error).partition("\n")[0], unsupported=True) from error

    return scratch_file("result.onnx", write)
