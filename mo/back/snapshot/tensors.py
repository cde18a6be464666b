"""Tensors: a few plain numbers in the XML, where they can be read, and the rest streamed to the file of weights."""

from __future__ import annotations

import hashlib
from typing import IO
from xml.etree.ElementTree import Element

import numpy as np
from onnx import numpy_helper

from mo.back.snapshot.elements import add, put
from mo.graph import Tensor, dtypes

_MOST_INLINE = 16
_ALIGNMENT = 64
_WHOLE_ALLOWANCE = 4096  # the `growth` by which version 1 says that no fold may enlarge a tensor


class TensorWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[Tensor, int] = {}
        self.size = 0
        self.digest = hashlib.sha256()

    def fill(self, element: Element, tensor: Tensor) -> None:
        growth = _WHOLE_ALLOWANCE if tensor.is_compressed else tensor.growth
        put(element, dtype=tensor.dtype.name, shape=tensor.shape, growth=growth or None)
        if tensor.sparse is not None:
            sparse = add(element, "sparse", name=tensor.sparse.values.name)
            for tag, part in (("values", tensor.sparse.values), ("indices", tensor.sparse.indices)):
                self.fill(add(sparse, tag), Tensor.of(numpy_helper.to_array(part), dtypes.from_code(part.data_type)))
        elif tensor.dtype is dtypes.STRING:
            for text in tensor.array.flat:
                add(element, "item", value=text)
        elif _is_plain(tensor):
            put(element, values=tensor.array.reshape(-1).tolist())
        else:
            put(element, offset=self._offset_of(tensor))
        if tensor.unrounded is not None:
            self.fill(add(element, "unrounded"), tensor.unrounded)

    def _offset_of(self, tensor: Tensor) -> int:
        if tensor not in self._offsets:
            self._append(bytes(-self.size % _ALIGNMENT))
            self._offsets[tensor] = self.size
            for chunk in tensor.chunks():
                self._append(chunk)
        return self._offsets[tensor]

    def _append(self, chunk: bytes | memoryview) -> None:
        self.size += self._file.write(chunk)
        self.digest.update(chunk)


def _is_plain(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    if tensor.size > _MOST_INLINE:
        return False
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        return not np.isnan(tensor.array).any()  # widening a NaN may change its bits
    return dtype is dtypes.BOOL or (dtype.is_integer and dtype.bits >= 8)
