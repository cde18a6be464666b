"""Constants. A large one is a span of a file until someone asks for its numbers."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from mo.graph import dtypes
from mo.graph.dtypes import DType
from mo.graph.storage import Span, held_or_spilled

Array: TypeAlias = NDArray[Any]

LARGE = 4096  # bytes from which a tensor is worth leaving on disk


class _WeaklyReferable:
    __slots__ = ("__weakref__",)


@dataclass(eq=False, slots=True)
class Tensor(_WeaklyReferable):
    """An immutable constant."""

    dtype: DType
    shape: tuple[int, ...]
    _content: Array | Span | None
    sparse: onnx.SparseTensorProto | None = None  # stands in for the content, and is written back as it came
    unrounded: Tensor | None = None  # for a folded 16-bit float, the float32 that it was rounded from
    growth: int = 0  # for a folded constant, the bytes by which it outgrew what it was computed from
    is_compressed: bool = False  # narrowed on purpose, so that no fold may widen it again
    size: int = field(init=False)
    _digest: bytes | None = None
    _likeness: Hashable = None

    def __post_init__(self) -> None:
        self.size = math.prod(self.shape)

    @staticmethod
    def of(value: Any, dtype: DType | None = None) -> Tensor:
        array = np.asarray(value, dtype.numpy if dtype else None)
        dtype = dtype or dtypes.from_numpy(array.dtype)
        array = array.astype(dtype.numpy, copy=False).view()
        array.flags.writeable = False
        tensor = Tensor(dtype, array.shape, array)
        if tensor.nbytes > LARGE and dtype is not dtypes.STRING:
            tensor._content = held_or_spilled(tensor, tensor.nbytes, tensor.chunks) or array
        return tensor

    @property
    def nbytes(self) -> int:
        """How much of an ONNX file this takes."""
        if self.sparse is not None:
            return self.sparse.ByteSize()
        if self.dtype is dtypes.STRING:
            return sum(len(text) + 2 for text in self.array.flat)
        return self.dtype.bytes_for(self.size)

    @property
    def span(self) -> Span | None:
        return self._content if isinstance(self._content, Span) else None

    @property
    def array(self) -> Array:
        """The numbers, read-only. A tensor on disk is read anew each time, so that it never stays in memory."""
        if self._content is None:
            return self._densified()
        if not isinstance(self._content, Span):
            return self._content
        if self.dtype.bits < 8:
            raw = self._content.read()
            return numpy_helper.to_array(onnx.TensorProto(data_type=self.dtype.code, dims=self.shape, raw_data=raw))
        return self._content.as_array().view(self.dtype.numpy).reshape(self.shape)

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        """The same bytes in another shape, with nothing read."""
        tensor = Tensor(self.dtype, shape, self.span) if self.span else Tensor.of(self.array.reshape(shape))
        tensor.unrounded = self.unrounded and self.unrounded.reshaped(shape)
        return tensor

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes as ONNX's `raw_data` has them, a piece at a time."""
        if isinstance(self._content, Span):
            yield from self._content.chunks()
        elif self.dtype.bits < 8:
            yield numpy_helper.from_array(self.array).raw_data
        elif self.size:
            yield np.ascontiguousarray(self.array).reshape(-1).view(np.uint8).data

    def head(self, count: int = 256) -> bytes:
        """The first bytes, which tell most tensors apart."""
        if self.dtype is dtypes.STRING or self.dtype.bits < 8 or self.sparse is not None:
            return b""
        if isinstance(self._content, Span):
            return self._content.read(count)
        if self.size * self.dtype.bits <= count * 8:
            return self.array.tobytes()
        return self.array.flat[: count * 8 // self.dtype.bits].tobytes()

    def likeness(self) -> Hashable:
        """Equal for equal tensors, and seldom for others, at far less cost than `digest`."""
        if self._likeness is None:
            self._likeness = self.dtype, self.shape, hash(self.head())
        return self._likeness

    def digest(self) -> bytes:
        """Equal for tensors of the same type, shape and bits."""
        if self._digest is None:
            state = hashlib.sha256(f"{self.dtype}{self.shape}".encode())
            if self.sparse is not None:
                state.update(b"sparse" + self.sparse.SerializeToString())
            elif self.dtype is dtypes.STRING:
                state.update(repr(self.array.tolist()).encode())
            else:
                for chunk in self.chunks():
                    state.update(chunk)
            self._digest = state.digest()
        return self._digest

    def to_proto(self, name: str = "") -> onnx.TensorProto:
        if self.dtype is dtypes.STRING:
            return numpy_helper.from_array(self.array, name)
        return onnx.TensorProto(name=name, data_type=self.dtype.code, dims=self.shape, raw_data=b"".join(self.chunks()))

    def _densified(self) -> Array:
        assert self.sparse is not None
        values, indices = numpy_helper.to_array(self.sparse.values), numpy_helper.to_array(self.sparse.indices)
        dense = np.full(self.shape, "" if self.dtype is dtypes.STRING else 0, self.dtype.numpy)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def __repr__(self) -> str:
        if self.size <= 8:
            return str(self.array.tolist()).replace(" ", "")
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"
