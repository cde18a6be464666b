"""From TensorProto to Tensor, leaving large and external ones on disk."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import onnx
from onnx import numpy_helper

from mo.errors import MoError, broken
from mo.front.onnx import scanner
from mo.front.onnx.validation import check_names
from mo.graph import DType, Tensor, dtypes, limits
from mo.graph.storage import SourceFile, Span
from mo.graph.tensor import LARGE

_PACKED_TYPES = {
    scanner.FLOAT_DATA: (dtypes.FLOAT32, dtypes.COMPLEX64),
    scanner.DOUBLE_DATA: (dtypes.FLOAT64, dtypes.COMPLEX128),
}


def check_shape(subject: str, shape: Sequence[int]) -> None:
    limits.check_rank(subject, len(shape))
    # Even an empty array needs strides that fit 64 bits.
    if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) >= 2**59:
        raise broken(f"{subject} has the shape {list(shape)}, which is negative or impossibly large")


class TensorReader:
    def __init__(self, model_path: Path | None) -> None:
        self._model_file = SourceFile(model_path) if model_path else None
        self._data_files: dict[str, SourceFile] = {}

    @property
    def files(self) -> list[Path]:
        return [file.path for file in (self._model_file, *self._data_files.values()) if file]

    def read(self, proto: onnx.TensorProto) -> Tensor:
        dtype, shape = dtypes.from_code(proto.data_type), tuple(proto.dims[:])
        check_shape(f"tensor '{proto.name}'", shape)
        expected = dtype.bytes_for(math.prod(shape))
        if (span := self._span(proto, dtype, expected)) is None:
            if dtype.bits >= 8 and dtype is not dtypes.STRING and len(raw := proto.raw_data) == expected > 0:
                array = np.frombuffer(raw, dtype.numpy).reshape(shape)
                # A large one is a copy of the caller's bytes, and counts against the budget for tensors in memory.
                return Tensor.of(array, dtype) if expected > LARGE else Tensor(dtype, shape, array)
            try:
                array = numpy_helper.to_array(proto)
            except (ValueError, TypeError, OverflowError) as error:
                raise broken(f"tensor '{proto.name}' does not hold the data of a {dtype}{list(shape)}") from error
            return Tensor.of(array, dtype)
        if span.length != expected or dtype is dtypes.STRING:
            raise broken(f"tensor '{proto.name}' has {span.length} bytes, but a {dtype}{list(shape)} takes {expected}")
        tensor = Tensor(dtype, shape, span)
        return tensor if span.length > LARGE else Tensor.of(tensor.array, dtype)

    def read_sparse(self, proto: onnx.SparseTensorProto) -> Tensor:
        check_names([proto.values.name])
        check_shape(f"tensor '{proto.values.name}'", proto.dims)
        values, indices = self.read(proto.values), self.read(proto.indices)
        tensor = Tensor(values.dtype, tuple(proto.dims), None)
        tensor.sparse = onnx.SparseTensorProto(
            values=values.to_proto(proto.values.name), indices=indices.to_proto(), dims=proto.dims
        )
        try:
            onnx.checker.check_sparse_tensor(
                onnx.SparseTensorProto(values=values.to_proto("v"), indices=tensor.sparse.indices, dims=proto.dims)
            )
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise broken(f"sparse tensor '{proto.values.name}' is malformed: {error}") from error
        return tensor

    def _span(self, proto: onnx.TensorProto, dtype: DType, expected: int) -> Span | None:
        if not proto.external_data and proto.data_location != onnx.TensorProto.EXTERNAL:
            return None
        notes = {entry.key: entry.value for entry in proto.external_data}
        check_names(notes.values())
        is_external = proto.data_location == onnx.TensorProto.EXTERNAL
        file = self._data_file(notes.get("location", ""), proto.name) if is_external else self._model_file
        if file is None or not (is_external or scanner.SPAN_KEY in notes):
            return None
        try:
            if is_external:
                offset, length = int(notes.get("offset") or 0), int(notes.get("length") or expected)
            else:
                field, offset, length = map(int, notes[scanner.SPAN_KEY].split())
                if field in _PACKED_TYPES and dtype not in _PACKED_TYPES[field]:
                    raise broken(f"tensor '{proto.name}' is a {dtype}, but holds floats of another type")
        except ValueError as error:
            raise broken(f"tensor '{proto.name}' has an offset or length that is not a number") from error
        if not 0 <= offset <= offset + length <= file.size:
            raise MoError(
                f"'{file.path}' is too short: it has {file.size} bytes, and tensor '{proto.name}' takes {length} from "
                f"offset {offset}\n  Copy or download the file again."
            )
        return Span(file, offset, length)

    def _data_file(self, location: str, name: str) -> SourceFile:
        if location not in self._data_files:
            if self._model_file is None:
                raise MoError(f"tensor '{name}' is in the file '{location}': pass the model's path, not a ModelProto")
            self._data_files[location] = SourceFile(_resolve(self._model_file.path, location, name))
        return self._data_files[location]


def _resolve(model: Path, location: str, name: str) -> Path:
    """A model must not be able to copy just any file of its user's into the result."""
    subject = f"tensor '{name}' keeps its data in '{location}'"
    forms = (PurePosixPath(location), PureWindowsPath(location))
    if not location or "\0" in location or any(form.anchor or ".." in form.parts for form in forms):
        raise MoError(f"{subject}, which is not inside the model's folder\n  Save the model with its data beside it.")
    path = model.parent / location
    if not path.is_file():
        raise MoError(f"{subject}, but there is no file '{path}'\n  Put the data file beside the model.")
    target = path.resolve()
    # A download cache links both the model and its data into one folder of blobs.
    if not target.is_relative_to(model.parent.resolve()) and target.parent != model.resolve().parent:
        raise MoError(f"{subject}, a link that leads out of the model's folder, to '{target}'\n  Copy the file in.")
    return path
