"""Tensors, from the XML or from the file of weights, where large ones stay."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path

import numpy as np
import onnx

from mo.errors import MoError
from mo.front.onnx.tensors import TensorReader, check_shape
from mo.front.snapshot.elements import Element, count, integer, listed, name
from mo.graph import DType, Tensor, dtypes
from mo.graph.snapshot_format import BadValue, float_from
from mo.graph.storage import SourceFile, Span
from mo.graph.tensor import LARGE, Array

_BY_NAME = {dtype.name: dtype for dtype in dtypes.ALL}


def dtype_named(text: str) -> DType:
    if text not in _BY_NAME:
        raise BadValue("expected one of ONNX's element types, such as float or int64")
    return _BY_NAME[text]


class Weights:
    def __init__(self, path: Path, element: Element) -> None:
        size, digest = element.take("size", count), element.take("sha256", str).lower()
        remedy = "\n  Copy the .xml and the .bin together, under one name, or write the snapshot again."
        if not path.is_file():
            raise MoError(f"the snapshot keeps its weights in '{path}', but there is no such file{remedy}")
        self.file = SourceFile(path)
        if self.file.size < size:
            raise MoError(
                f"'{path}' is too short: it has {self.file.size} bytes, and the snapshot wrote {size}{remedy}"
            )
        found = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                found.update(chunk)
        if self.file.size != size or found.hexdigest() != digest:
            raise MoError(f"'{path}' belongs to another snapshot, or is damaged: its SHA-256 differs{remedy}")

    def tensor(self, element: Element) -> Tensor:
        dtype, shape = element.take("dtype", dtype_named), element.take("shape", listed(count))
        check_shape(f"the tensor at line {element.line}", shape)
        tensor = element.optional("sparse", lambda x: self._sparse(x, shape)) or self._dense(element, dtype, shape)
        tensor.growth = element.get("growth", count) or 0
        tensor.unrounded = wide = element.optional("unrounded", self.tensor)
        if tensor.dtype is not dtype or (wide and (wide.shape != shape or wide.dtype is not dtypes.FLOAT32)):
            raise element.fault("disagrees with its parts")
        return tensor

    def _dense(self, element: Element, dtype: DType, shape: tuple[int, ...]) -> Tensor:
        if dtype is dtypes.STRING:
            values = np.array(element.each("item", lambda item: item.take("value", name)), object)
        elif "values" in element.values:
            values = element.take("values", lambda text: _numbers(text, dtype))
        else:
            span = Span(self.file, element.take("offset", count), dtype.bytes_for(math.prod(shape)))
            if span.offset + span.length > self.file.size:
                raise element.fault("runs past the end of the weights")
            tensor = Tensor(dtype, shape, span)
            return tensor if span.length > LARGE else Tensor.of(tensor.array, dtype)
        if values.size != math.prod(shape):
            raise element.fault(f"has {values.size} values, and its shape takes {math.prod(shape)}")
        return Tensor.of(values.reshape(shape), dtype)

    def _sparse(self, element: Element, shape: tuple[int, ...]) -> Tensor:
        values = element.one("values", self._part).to_proto(element.take("name", name))
        indices = element.one("indices", self._part).to_proto()
        return TensorReader(None).read_sparse(onnx.SparseTensorProto(values=values, indices=indices, dims=shape))

    def _part(self, element: Element) -> Tensor:
        if "sparse" in element.children:
            raise element.fault("cannot itself be sparse")
        return self.tensor(element)


def _numbers(text: str, dtype: DType) -> Array:
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        with np.errstate(over="raise", invalid="ignore"):
            return np.array(listed(float_from)(text)).astype(dtype.numpy)
    if dtype is dtypes.BOOL:
        low, high = 0, 1
    elif dtype.is_integer and dtype.bits >= 8:
        low, high = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    else:
        raise BadValue(f"{dtype} values are kept in the .bin")
    return np.array([integer(word, low, high) for word in text.split()], dtype.numpy)
