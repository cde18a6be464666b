"""The two kinds of node. Read them freely; change them only through `Graph`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import onnx

from mo.graph import dims
from mo.graph.dims import Shape
from mo.graph.dtypes import DType
from mo.graph.schemas import INTERNAL, Schema
from mo.graph.tensor import Array, Tensor

if TYPE_CHECKING:
    from mo.graph.graph import Graph

_MOST_SOURCES = 64


@dataclass(frozen=True)
class Port:
    """An input or an output as it is declared. What inference finds is on the data node."""

    name: str
    dtype: DType | None = None
    shape: Shape | None = None
    default: Tensor | None = None  # the initializer of an input that callers may leave out
    proto: onnx.ValueInfoProto | None = None  # holds the rest: doc string, denotations, types other than tensors


@dataclass(eq=False, slots=True)
class Data:
    """A value that flows between ops: an input, a constant or an op's result."""

    name: str  # a wish: the writer makes names unique
    graph: Graph | None  # None for a constant, which every scope sees
    producer: Op | None = None
    dtype: DType | None = None
    shape: Shape | None = None  # None when even the rank is unknown
    tensor: Tensor | None = None
    symbolic: Array | None = None  # the elements of a small tensor as dims, with None for unknown ones
    container: onnx.TypeProto | None = None  # the type of a sequence, optional or map
    port: Port | None = None
    _users: dict[Op, None] = field(default_factory=dict)

    @property
    def users(self) -> list[Op]:
        """The ops that read this, each once. Ops inside bodies count, and so does being an output."""
        return list(self._users)

    @property
    def user_count(self) -> int:
        return len(self._users)

    @property
    def sole_user(self) -> Op | None:
        return next(iter(self._users)) if len(self._users) == 1 else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def may_be_empty(self) -> bool:
        """False only if every size is provably 1 or more. Runtimes refuse empty tensors in some ops."""
        return self.may_be_empty_from(0)

    def may_be_empty_from(self, axis: int) -> bool:
        """The same, of the axes from this one on."""
        return self.shape is None or not all(dims.at_least(size, 1) for size in self.shape[axis:])

    @property
    def is_constant(self) -> bool:
        return self.tensor is not None

    @property
    def is_sparse(self) -> bool:
        """Whether it is a sparse constant, whose `value` may be far larger than its file."""
        return self.tensor is not None and self.tensor.sparse is not None

    @property
    def value(self) -> Array | None:
        """The numbers of a constant. This reads a large one from disk."""
        return None if self.tensor is None else self.tensor.array

    @property
    def ints(self) -> tuple[int, ...] | None:
        """A constant's elements, flattened, as for axes or pads."""
        return None if self.tensor is None else tuple(map(int, self.tensor.array.flat))

    @property
    def as_dims(self) -> tuple[dims.Dim | None, ...] | None:
        """The elements of a small tensor that is computed from shapes, flattened, with None for unknown ones."""
        return None if self.symbolic is None else tuple(self.symbolic.flat)

    @property
    def uniform_value(self) -> float | None:
        """The number that fills a constant, if all its elements are the same."""
        tensor = self.tensor
        if tensor is None or not tensor.size or tensor.dtype.kind in ("string", "complex") or tensor.sparse is not None:
            return None
        head, width = tensor.head(), tensor.dtype.numpy.itemsize
        if tensor.dtype.bits >= 8 and head != head[:width] * (len(head) // width):
            return None
        array = tensor.array
        return array.item(0) if array.size == 1 or (array == array.flat[0]).all() else None

    def made_by(self, *op_types: str) -> Op | None:
        """The producer, if it is of one of these types."""
        return self.producer if self.producer is not None and self.producer.type in op_types else None

    def __repr__(self) -> str:
        return f"'{self.name}' {self.dtype or ''}{dims.show(self.shape)}"


class _Absent(Data):
    def __bool__(self) -> bool:
        return False


ABSENT: Data = _Absent("", None)
"""Fills the place of an optional input that is left out. It is the only data node that is false."""


@dataclass(eq=False, slots=True)
class Op:
    """An operation, with the meaning that ONNX's newest opset gives it.

    `type` is "Conv" for a standard op and "domain::Name" for any other, so that a look-alike never passes for it.
    """

    type: str
    name: str
    graph: Graph
    sources: tuple[str, ...]  # the names of the source model's nodes that this one stands for
    inputs: tuple[Data, ...] = ()
    outputs: tuple[Data, ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)
    bodies: tuple[Graph, ...] = ()
    is_alive: bool = True  # until it is removed
    schema: Schema | None = None
    extras: onnx.NodeProto | None = None  # the source node's doc string and metadata

    @property
    def domain(self) -> str:
        return self.type.rpartition("::")[0]

    @property
    def output(self) -> Data:
        return self.outputs[0]

    @property
    def reads(self) -> tuple[Data, ...]:
        """All that it depends on: the inputs that are present, then what its bodies capture. A value may repeat."""
        if not self.bodies and ABSENT not in self.inputs:
            return self.inputs
        return (*filter(None, self.inputs), *(data for body in self.bodies for data in body.captures()))

    def input(self, index: int) -> Data | None:
        """An optional input."""
        return self.inputs[index] or None if index < len(self.inputs) else None

    def get(self, name: str, otherwise: Any = None) -> Any:
        """An attribute, else its default in ONNX, else `otherwise`."""
        if name in self.attrs:
            return self.attrs[name]
        return self.schema.defaults.get(name, otherwise) if self.schema else otherwise

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(f"{self} has no attribute '{name}'")
        return value

    def __repr__(self) -> str:
        return f"{self.type} '{self.name}'"


def merged_sources(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, and few enough that merging a long chain of ops takes linear time."""
    return tuple(dict.fromkeys(names))[:_MOST_SOURCES]


class Output(Op):
    """The reader of a graph's result. Being an op, it counts as a use, and keeps the name whatever comes to feed it."""

    __slots__ = ("port",)

    def __init__(self, port: Port, graph: Graph) -> None:
        super().__init__(f"{INTERNAL}::Output", port.name, graph, (port.name,))
        self.port = port

    @property
    def data(self) -> Data:
        return self.inputs[0]
