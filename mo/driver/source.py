"""The source as the verifier needs it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import onnx

from mo.errors import MoError
from mo.graph.snapshot_format import is_snapshot
from mo.graph.wire import write_in_pieces
from mo.measure.inputs import BoundaryValues
from mo.measure.lowering import lowered_snapshot
from mo.measure.onnx_executables import temporary_onnx
from mo.measure.runtime import CannotRun
from mo.measure.runtime.scratch import scratch_file
from mo.ops.record import OpRecord
from mo.transform.context import Junction
from mo.verify.reference.joining import write_joined


class Source(NamedTuple):
    file: Path  # ONNX
    boundary_values: BoundaryValues  # noted before any transform ran


@contextlib.contextmanager
def as_joined_file(
    source: Path | onnx.ModelProto,
    junctions: Sequence[Junction],
    definitions: Mapping[str, OpRecord],
    opset: int | None,
) -> Iterator[Path]:
    """`as_onnx_file`, with the models of --append joined to it by the verifier's own code."""
    with contextlib.ExitStack() as files:
        models = [source, *(junction.appended.model for junction in junctions)]
        paths = [files.enter_context(as_onnx_file(model, definitions, opset)) for model in models]
        if junctions:
            yield files.enter_context(scratch_file("joined.onnx", lambda path: write_joined(paths, junctions, path)))
        else:
            yield paths[0]


def as_onnx_file(
    source: Path | onnx.ModelProto, definitions: Mapping[str, OpRecord], opset: int | None
) -> AbstractContextManager[Path]:
    """A model is loaded several times, and from a file its weights are not copied for each.

    CannotRun for a snapshot that has no form in ONNX.
    """
    if isinstance(source, onnx.ModelProto):
        return scratch_file("source.onnx", lambda path: write_in_pieces(source, path))
    if not is_snapshot(source):
        return contextlib.nullcontext(source)
    with contextlib.suppress(MoError):
        return temporary_onnx(lowered_snapshot(source, definitions), None)
    try:  # a dump may hold ops that only the opset of its compile has
        return temporary_onnx(lowered_snapshot(source, definitions, opset), opset)
    except MoError as error:
        raise CannotRun.because_of(error) from error
