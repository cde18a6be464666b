"""Telling a malformed source from a fault in mo, after an exception that no transform expected."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import onnx

from mo.errors import MoError, broken
from mo.export.protos import model_skeleton
from mo.front.onnx.diagnosis import fault_in
from mo.graph.schemas import INTERNAL
from mo.graph.snapshot_format import is_snapshot
from mo.measure.weightless import WeightlessProto


@contextlib.contextmanager
def diagnosing_source(source: Path | onnx.ModelProto) -> Iterator[None]:
    """Transforms take ops to be valid. So an exception that none expects is put down to the source, if that is not."""
    try:
        yield
    except (MoError, MemoryError):
        raise
    except Exception as error:
        fault = None
        with contextlib.suppress(Exception):  # the first exception says more
            fault = fault_in(_without_weights(source))
        if fault is None:
            raise
        raise broken(f"the model has a malformed node: {fault}") from error


def _without_weights(source: Path | onnx.ModelProto) -> onnx.ModelProto:
    if not is_snapshot(source):
        return WeightlessProto.of(source).proto
    from mo.front.snapshot.reader import read_snapshot  # which a compile of ONNX need not import

    model, opset = read_snapshot(source)
    proto, weights = model_skeleton(model, opset, for_viewing=True)
    for node in WeightlessProto(proto).nodes():
        if node.domain == INTERNAL and node.op_type in model.op_types:  # a standard op that could not be spelt
            node.domain = ""
    proto.graph.input.extend(onnx.helper.make_tensor_value_info(name, x.dtype.code, x.shape) for name, x in weights)
    return proto
