"""What a converter is handed: a way to add layers that keeps their names, weights and symbolic shapes."""

from __future__ import annotations

import contextlib
from collections import ChainMap, Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mo.back.tensorrt.editions import TYPE_NAMES, TYPES, Edition
from mo.back.tensorrt.shape_tensors import ShapeTensors
from mo.graph import Data, Dim, DType, Shape, Tensor, dims, dtypes
from mo.graph.tensor import Array
from mo.transform.sizes import constant_target

ITensor: TypeAlias = Any
Operand: TypeAlias = Any  # a data node of the IR, an ITensor or an array; beside one of those, also a Python number

_READABLE = ("FLOAT", "HALF", "INT8", "UINT8", "INT32", "INT64", "BOOL")  # the weights that TensorRT hands back
_SMALL = 64  # constants of up to this many elements are shared by value
_INT64_SPAN = -(2**63), 2**63


class Layers:
    """Constants stay arrays until a layer reads them, so reshaping, transposing and casting them adds no layer."""

    def __init__(self, edition: Edition, network: Any, reserved_names: Iterable[str] = ()) -> None:
        self.edition = edition
        self.trt = edition.trt
        self.network = network
        self.kept: list[Any] = []  # TensorRT does not copy weights
        self.opaque_weights: dict[str, Array] = {}
        self.origins: dict[str, str] = {}  # by layer name, the op that it was made for
        self._cache: ChainMap[Any, Any] = ChainMap()
        self._shape_tensors = ShapeTensors(self, self._cache)
        self._taken = set(reserved_names)
        self._counts: Counter[str] = Counter()
        self._label = self._origin = ""

    # Layers

    def layer(self, kind: str, *arguments: Any, inputs: Mapping[int, Operand] | None = None, **settings: Any) -> Any:
        """Call the network's `add_<kind>`, then set further `inputs` by index, and attributes."""
        given = [self.tensor(each) if isinstance(each, Data) else each for each in arguments]
        extra = {index: self.tensor(each) for index, each in (inputs or {}).items()}
        layer = self.named(getattr(self.network, f"add_{kind}")(*given))
        for index, tensor in extra.items():
            layer.set_input(index, tensor)
        for name, value in settings.items():
            setattr(layer, name, value)
        return layer

    def add(self, kind: str, *arguments: Any, inputs: Mapping[int, Operand] | None = None, **settings: Any) -> ITensor:
        """As `layer`, for its first result."""
        return self.layer(kind, *arguments, inputs=inputs, **settings).get_output(0)

    def named(self, layer: Any) -> Any:
        """Name a layer after the source nodes of the op at hand. `layer` and `add` do this themselves."""
        name = layer.name = self._fresh(self._label)
        self.origins[name] = self._origin
        for index in range(layer.num_outputs):
            layer.get_output(index).name = self._fresh(f"{name}:{index}")
        return layer

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}#{self._counts[wanted]}"
        self._taken.add(name)
        return name

    # Operands

    def tensor(self, x: Operand) -> ITensor:
        found = self._resolved(x)
        if not isinstance(found, Tensor):
            return found
        key = (found.dtype, found.shape, found.array.tobytes()) if found.size <= _SMALL else found.span or found
        return self.once(("constant", key, found.dtype, found.shape), lambda: self._constant(found))

    def weights(self, x: Operand) -> Any:
        """A constant as `trt.Weights`, which stay alive with the network."""
        constant = self._resolved(x)
        data_type = self.edition.data_type(constant.dtype)
        if not constant.size:
            return self.trt.Weights(data_type)
        packed = constant.dtype.bits < 8
        array = np.frombuffer(b"".join(constant.chunks()), np.uint8) if packed else np.ascontiguousarray(constant.array)
        self.kept.append(array)
        return self.trt.Weights(data_type, array.ctypes.data, constant.size)

    def _constant(self, constant: Tensor) -> ITensor:
        layer = self.layer("constant", constant.shape, self.weights(constant))
        if TYPE_NAMES[constant.dtype] not in _READABLE and constant.size:
            self.opaque_weights[layer.name] = self.kept[-1] if constant.dtype.bits >= 8 else constant.array
        return layer.get_output(0)

    def _resolved(self, x: Operand) -> Tensor | ITensor:
        if isinstance(x, np.ndarray | np.generic):
            return Tensor(dtypes.from_numpy(x.dtype), x.shape, np.asarray(x))
        if not isinstance(x, Data):
            return x
        if x.tensor is not None:
            return x.tensor
        if callable(self._cache[x]):
            self._cache[x]()
        return self._cache[x]

    def dtype(self, x: Operand) -> DType:
        if isinstance(x, Data) and x.dtype is not None:
            return x.dtype
        found = self._resolved(x)
        return found.dtype if isinstance(found, Tensor) else TYPES[found.dtype.name]

    # Sizes. Work them out with the operators of dims and `mo.graph.dims`; they become layers only when they must.

    def shape(self, x: Operand) -> Shape:
        if isinstance(x, Data) and x.shape is not None and self.reaches(x.shape):
            return x.shape
        found = self._resolved(x)
        if isinstance(found, Tensor):
            return found.shape
        if ("dims", found.name) not in self._cache:
            self.known_as(found, tuple(size if size >= 0 else dims.symbol() for size in found.shape))
        return self._cache["dims", found.name]

    def known_as(self, tensor: ITensor, shape: Shape) -> ITensor:
        """Give a tensor its symbolic shape, where TensorRT would only say that dims are dynamic."""
        self._cache["dims", tensor.name] = shape
        self._shape_tensors.note_shape(tensor, shape)
        return tensor

    def elements(self, x: Operand) -> Shape:
        """The elements of a small tensor of whole numbers as dims, whether or not they are known before it runs."""
        count = dims.product(self.shape(x))
        assert isinstance(count, int), f"{x} has no fixed length"
        if isinstance(x, Data) and x.symbolic is not None:
            known = list(x.symbolic.flat)
        else:
            constant = self._resolved(x)
            known = list(map(int, constant.array.flat)) if isinstance(constant, Tensor) else [None] * count
        found = [dims.symbol("", *_INT64_SPAN) if n is None or not self.reaches([n]) else n for n in known]
        self._shape_tensors.note_vector(
            lambda: self.cast(self.reshape(x, (count,)), dtypes.INT64), found, only_new=True
        )
        return tuple(found)

    def reaches(self, values: Sequence[Dim]) -> bool:
        """Whether these dims can be computed from the tensors that exist so far."""
        return self._shape_tensors.reaches(values)

    def result_shape(self, result: Data) -> Shape | None:
        """The shape that inference gave a result, if it can be computed before that result is."""
        return result.shape if result.shape is not None and self.reaches(result.shape) else None

    def sizes(self, values: Sequence[Dim]) -> ITensor:
        """Dims as an int64 vector."""
        return self._shape_tensors.vector(values)

    def size(self, value: Dim, dtype: DType = dtypes.INT64) -> Operand:
        """A dim as a scalar."""
        if isinstance(value, int):
            return np.array(value, dtype.numpy)
        return self.once(("size", value, dtype), lambda: self.cast(self.reshape(self.sizes([value]), ()), dtype))

    # Common layers

    def cast(self, x: Operand, dtype: DType) -> Operand:
        if self.dtype(x) is dtype:
            return x
        if isinstance(constant := self._resolved(x), Tensor):
            return constant.array.astype(dtype.numpy)
        if dtypes.INT8 in (dtype, self.dtype(x)) and not self.edition.has_int8_casts:
            return self._cast_by_quantizing(constant, dtype)
        return self.add("cast", constant, self.edition.data_type(dtype))

    def _cast_by_quantizing(self, x: ITensor, dtype: DType) -> Operand:
        """What is cast to int8 is whole already."""
        shape, one = self.shape(x), self.tensor(np.float32(1))
        x = self.reshape(x, shape or (1,))
        if dtype is dtypes.INT8:
            y = self.add("quantize", self.cast(x, dtypes.FLOAT32), one, self.edition.data_type(dtype))
        else:
            y = self.cast(self.add("dequantize", x, one, self.edition.data_type(dtypes.FLOAT32)), dtype)
        return self.reshape(self.known_as(y, shape or (1,)), shape)

    def reshape(self, x: Operand, shape: Sequence[Dim]) -> Operand:
        before, shape = self.shape(x), tuple(shape)
        if before == shape:
            return x
        found, fixed = self._resolved(x), dims.static(shape)
        if isinstance(found, Tensor) and fixed is not None:
            return found.reshaped(fixed)
        return self.once(("reshape", self.tensor(x).name, shape), lambda: self._shuffle(self.tensor(x), before, shape))

    def _shuffle(self, x: ITensor, before: Shape, shape: Shape) -> ITensor:
        if (fixed := dims.static(shape)) is not None:
            result = self.add("shuffle", x, reshape_dims=fixed, zero_is_placeholder=False)
        elif (target := constant_target(before, shape)) is not None:
            result = self.add("shuffle", x, reshape_dims=target)
        else:
            result = self.add("shuffle", x, inputs={1: self.sizes(shape)}, zero_is_placeholder=False)
        return self.known_as(result, shape)

    def transpose(self, x: Operand, order: Sequence[int]) -> Operand:
        if list(order) == sorted(order):
            return x
        if isinstance(found := self._resolved(x), Tensor):
            return found.array.transpose(order)
        shape = self.shape(x)
        return self.known_as(self.add("shuffle", found, first_transpose=tuple(order)), tuple(shape[at] for at in order))

    def aligned(self, *operands: Operand) -> list[ITensor]:
        """Tensors of one rank, as layers that broadcast need. A Python number takes the last other operand's type."""
        dtype = self.dtype([x for x in operands if type(x) not in (int, float)][-1])
        typed = [np.array(x, dtype.numpy) if type(x) in (int, float) else x for x in operands]
        shapes = [self.shape(x) for x in typed]
        rank = max(map(len, shapes))
        padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
        return [self.tensor(self.reshape(x, shape)) for x, shape in zip(typed, padded, strict=True)]

    def unary(self, operation: str, x: Operand) -> ITensor:
        """`operation` names a member of `trt.UnaryOperation`."""
        return self.add("unary", self.tensor(x), getattr(self.trt.UnaryOperation, operation))

    def binary(self, operation: str, a: Operand, b: Operand) -> ITensor:
        """`operation` names a member of `trt.ElementWiseOperation`."""
        return self.add("elementwise", *self.aligned(a, b), getattr(self.trt.ElementWiseOperation, operation))

    def activation(self, kind: str, x: Operand, **settings: float) -> ITensor:
        """`kind` names a member of `trt.ActivationType`. The settings are `alpha` and `beta`."""
        numbers: dict[str, Any] = {name: float(value) for name, value in settings.items()}
        return self.add("activation", self.tensor(x), getattr(self.trt.ActivationType, kind), **numbers)

    def select(self, condition: Operand, then: Operand, otherwise: Operand) -> ITensor:
        condition, then, otherwise = self.aligned(condition, then, otherwise)
        if self.dtype(then) is not dtypes.BOOL:
            return self.add("select", condition, then, otherwise)
        unless = self.binary("AND", self.unary("NOT", condition), otherwise)
        return self.binary("OR", self.binary("AND", condition, then), unless)

    def reduce(self, operation: str, x: Operand, axes: Iterable[int], keep: bool = True) -> ITensor:
        """`operation` names a member of `trt.ReduceOperation`."""
        kind = getattr(self.trt.ReduceOperation, operation)
        return self.add("reduce", self.tensor(x), kind, self.mask(x, axes), keep)

    def mask(self, x: Operand, axes: Iterable[int]) -> int:
        """Axes of `x` as the bits that TensorRT takes."""
        rank = len(self.shape(x))
        return sum({1 << axis % rank for axis in axes})

    def concat(self, parts: Sequence[Operand], axis: int) -> Operand:
        if len(parts) == 1:
            return parts[0]
        return self.add("concatenation", [self.tensor(part) for part in parts], axis=axis)

    def slice(
        self,
        x: Operand,
        starts: Sequence[Dim],
        sizes: Sequence[Dim],
        strides: Sequence[Dim] | None = None,
        outside: str = "STRICT_BOUNDS",
        fill: Operand = None,
    ) -> ITensor:
        """`outside` names the member of `trt.SampleMode` that says what lies beyond `x`."""
        vectors = [tuple(starts), tuple(sizes), tuple(strides or [1] * len(sizes))]
        fixed = [dims.static(vector) for vector in vectors]
        inputs = {index + 1: self.sizes(vector) for index, vector in enumerate(vectors) if fixed[index] is None}
        if fill is not None:
            inputs[4] = fill
        placeholders = [vector or (0,) * len(sizes) for vector in fixed]
        result = self.add(
            "slice", self.tensor(x), *placeholders, inputs=inputs, mode=getattr(self.trt.SampleMode, outside)
        )
        return self.known_as(result, vectors[1])

    def slice_axis(self, x: Operand, axis: int, start: Dim, size: Dim, stride: Dim = 1) -> ITensor:
        spans: list[tuple[Dim, Dim, Dim]] = [(0, length, 1) for length in self.shape(x)]
        spans[axis] = start, size, stride
        starts, sizes, strides = zip(*spans, strict=True)
        return self.slice(x, starts, sizes, strides)

    def expand(self, x: Operand, shape: Sequence[Dim]) -> Operand:
        """Broadcast `x` to exactly this shape."""
        before = (1,) * (len(shape) - len(self.shape(x))) + self.shape(x)
        x = self.reshape(x, before)
        if before == tuple(shape):
            return x
        strides = [
            1 if old == new else dims.minimum(dims.maximum(old - 1, 0), 1)
            for old, new in zip(before, shape, strict=True)
        ]
        return self.slice(x, [0] * len(shape), shape, strides)

    # Bookkeeping, for `conversion` and the converters of control flow

    def once(self, key: Hashable, make: Callable[[], ITensor]) -> ITensor:
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def define(self, data: Data, x: Operand) -> None:
        """Record the ITensor or constant for a data node, or a function that converts it when it is first read."""
        found = self._cache[data] = self._resolved(x)
        if data.shape is None or isinstance(found, Tensor) or callable(found):
            return
        if len(found.shape) == len(data.shape):
            self.known_as(found, data.shape)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is made inside, for a branch or a loop's body, is not reused outside."""
        self._cache.maps.insert(0, {})
        try:
            yield
        finally:
            del self._cache.maps[0]

    @contextlib.contextmanager
    def naming(self, label: str, origin: str) -> Iterator[None]:
        outer = self._label, self._origin
        self._label, self._origin = label, origin
        try:
            yield
        finally:
            self._label, self._origin = outer
