"""All that the compiler knows of one type of op. Each file of `families/` defines some, and so do extensions."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mo.graph import Dim, Op, Shape
from mo.ops.axes import Axes
from mo.ops.operands import shape

PartialShape: TypeAlias = "tuple[Dim | None, ...]"


class Trait(enum.Flag):
    """What an op has in common with others. Transforms ask for these, and keep no lists of ops of their own."""

    NONE = 0
    ELEMENTWISE = enum.auto()  # each element of the result depends on the same element of the broadcast operands
    UNARY = enum.auto()  # elementwise, with one operand
    BROADCASTING = enum.auto()  # elementwise, with several operands of any shape
    COMMUTATIVE = enum.auto()  # its two operands may change places
    COMPARISON = enum.auto()  # its result tells only how values are ordered
    STEPS = enum.auto()  # its result jumps where an operand passes some value. A COMPARISON's does too.
    MOVES_DATA = enum.auto()  # it only copies and fills in elements, whatever they are
    RESHAPE = enum.auto()  # the elements stay in their order, and only the shape changes
    SELECTS = enum.auto()  # it picks among its operands' values, or zero, and makes no new ones
    READS_SHAPE = enum.auto()  # it needs only the shape of its operand
    REDUCTION = enum.auto()  # over the axes that its second operand lists
    SOFTMAX = enum.auto()
    POOL = enum.auto()  # over a sliding window
    WEIGHTED = enum.auto()  # a layer that sums products with weights
    NORMALIZATION = enum.auto()
    QUANTIZATION = enum.auto()  # between floats and the integers that stand for them
    RANDOM = enum.auto()
    BOUNDED = enum.auto()  # its results are of a modest size, however large its operands
    GROWS = enum.auto()  # modest operands can give results that sixteen bits cannot hold
    DIVIDES = enum.auto()  # a tiny operand must not become zero
    EXACT_CONSTANTS = enum.auto()  # the last bits of its constants matter, or they must stay constants
    TYPE_BOUND = enum.auto()  # the width of the type is part of its meaning
    SIZED_BY_VALUES = enum.auto()  # only running it tells how large its results are


@dataclass(frozen=True, eq=False, slots=True)
class OpRecord:
    """Every part is optional. Each function raises `Unknown` for a case that it does not cover, and returns a list
    where the op has several results.

    Attributes:
        size_operands: The positions of the operands whose values decide the shape of a result.
        exact_operands: Those in which a small error is a large one in the result.
        float32_operands: Those that keep their type whatever the op computes in.
        index_operands: Those that hold indices or lengths, each with its least and its greatest valid value.
        dtype: Needed only where ONNX's schema leaves the result's type open.
        shape: None stands for a dim or a shape that it cannot tell. It raises `ShapeError` for shapes that cannot work.
            Without it, onnx's own inference serves.
        axes: How its tensors' axes go together. Without them it pins its layout, and no batch can be set through it.
        evaluate: For folding. It takes the op, then an array for each operand, or None for one left out; a sequence is
            a tuple of arrays. The op's results have been inferred from those. 16-bit floats arrive as float32, and the
            caller gives each result its type. An op that would fail at run time is left to do so, with `Unknown`.
        symbolic: The result's elements as dims, where the operands' are known as dims.
        products: Sizes that, multiplied, count the products that it sums.
        decompose, tensorrt: An extension's lowering and converter. The built-in ones are with their targets.
        precisions: For an op that has no schema, the values of --precision in which it can compute.
        in_onnx_runtime: It is that runtime's own op, which ONNX keeps unless --standard_ops is given.
    """

    type: str
    traits: Trait = Trait.NONE
    size_operands: Sequence[int] = ()
    exact_operands: Sequence[int] = ()
    float32_operands: Sequence[int] = ()
    index_operands: Mapping[int, Callable[[Op], tuple[Dim, Dim]]] = field(default_factory=dict)
    dtype: Callable[[Op], Any] | None = None
    shape: Callable[[Op], PartialShape | list[PartialShape | None] | None] | None = None
    axes: Axes | None = None
    evaluate: Callable[..., Any] | None = None
    symbolic: Callable[[Op], Any] | None = None
    decompose: Callable[..., Any] | None = None
    tensorrt: Callable[..., Any] | None = None
    precisions: Sequence[str] = ()
    in_onnx_runtime: bool = False
    products: Callable[[Op], Shape] | None = None


BUILT_IN: dict[str, OpRecord] = {}
_UNDESCRIBED = OpRecord("")


def same_as_input(op: Op) -> Shape:
    return shape(op.inputs[0])


def define(op_types: str, traits: Trait = Trait.NONE, **parts: Any) -> None:
    """Give each of the types, which spaces part, its record."""
    for op_type in op_types.split():
        assert op_type not in BUILT_IN, f"{op_type} is defined twice"
        BUILT_IN[op_type] = OpRecord(op_type, traits, **parts)


def record_of(op: Op) -> OpRecord:
    """An extension's records live on the model, so they last for one compile."""
    return op.graph.model.definitions.get(op.type) or BUILT_IN.get(op.type, _UNDESCRIBED)


def has_trait(op: Op, traits: Trait) -> bool:
    """Whether the op has any of these."""
    return bool(record_of(op).traits._value_ & traits._value_)  # many times as fast as combining the flags


def types_with(traits: Trait) -> tuple[str, ...]:
    """The built-in types that have any of these."""
    return tuple(op_type for op_type, record in BUILT_IN.items() if record.traits & traits)
