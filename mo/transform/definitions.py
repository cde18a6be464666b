"""Ops that extensions bring."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from mo.errors import MoError, did_you_mean
from mo.graph import Dim, Op, schemas
from mo.graph.dtypes import DTypeLike
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Labelling, along, broadcast_labels
from mo.ops.operands import shape
from mo.ops.record import OpRecord, PartialShape, Trait
from mo.ops.symbolic import dim_by_dim

if TYPE_CHECKING:
    from mo.transform.builder import Builder
    from mo.transform.transforms import Replacement

# The rules that ask for the other traits take their ops to be ONNX's. "elementwise" is said with `axes`.
_PUBLIC_TRAITS = """
    bounded comparison divides exact_constants grows moves_data normalization quantization random selects
    sized_by_values steps type_bound weighted
"""
_Labels: TypeAlias = Sequence[Sequence[Hashable]]
_TRAITS = {name: Trait[name.upper()] for name in _PUBLIC_TRAITS.split()}


@dataclass(frozen=True, eq=False)
class OpDefinition:
    """What the compiler should know of an op that ONNX lacks. Assign one to a name in an extension, and it is found.

        scaled_tanh = mo.OpDefinition(
            "com.example::ScaledTanh",
            shape=lambda op: op.inputs[0].shape,
            evaluate=lambda op, x: op["gain"] * np.tanh(x),
            decompose=lambda op, build: build.Mul(build.Tanh(op.inputs[0]), op["gain"]),
            axes="elementwise",
        )

    A rule makes the op with `build.op("com.example::ScaledTanh", x, gain=2.0)`. Where an op has several results, each
    function returns a list. Any of them may raise `mo.Unknown` for a case that it does not cover.

    Attributes:
        type: "domain::Name".
        shape: The result's shape as a tuple of dims. None stands for a dim, or a whole shape, that cannot be told.
        dtype: The result's type, such as `np.int64`. By default it is the first input's.
        evaluate: The result as an array, given the op and an array for each input. It serves to fold constants.
        decompose: A rule that writes the op in standard ones, for a target that lacks it.
        tensorrt: Given the op and `net`, adds its layers and returns their ITensor. `net.network` is the network,
            `net.trt` the TensorRT module, and `net.tensor(op.inputs[0])` an input's ITensor.
        axes: What lets the op take another layout or batch: "elementwise" if it treats all axes alike and its inputs
            broadcast, or the names of the attributes that hold axes if, those aside, it does. Any other op can take a
            batch by a function that labels the axes of its inputs and of its results, as Einsum does, with None for
            an axis that it works across: `lambda op: ([("n", None)], [("n",)])`. A Slice or Gather of its result
            may also move ahead of it, along any axis that it does not work across.
        traits: The names of what it has in common with built-in ops, such as "bounded" or "moves_data".
        size_operands: The positions of the inputs whose values decide the shape of a result.
        exact_operands: Those in which a small error is a large one in the result, so that they stay in float32.
        symbolic: The elements of a small integer result as a tuple of dims, for an op that computes with sizes.
        index_operands: For each input that holds indices or lengths, a function that gives its least and its greatest
            valid value. Verification keeps its inputs within them.
        precisions: The values of --precision in which the op can compute, such as "fp16".
        float32_operands: The positions of the inputs that stay in float32 when it does.
        in_onnx_runtime: ONNX Runtime has the op, so ONNX keeps it, and `decompose` serves engines and --standard_ops.
        multiply_adds: Sizes whose product is the number of its multiply-adds, for the count of FLOPs.
    """

    type: str
    _: KW_ONLY
    shape: Callable[[Op], PartialShape | list[PartialShape | None] | None]
    dtype: Callable[[Op], DTypeLike | list[DTypeLike | None] | None] | None = None
    evaluate: Callable[..., Any] | None = None
    decompose: Callable[[Op, Builder], Replacement] | None = None
    tensorrt: Callable[..., Any] | None = None
    axes: Literal["elementwise"] | Sequence[str] | Callable[[Op], tuple[_Labels, _Labels]] | None = None
    traits: Sequence[str] = ()
    size_operands: Sequence[int] = ()
    exact_operands: Sequence[int] = ()
    symbolic: Callable[[Op], Any] | None = None
    index_operands: Mapping[int, Callable[[Op], tuple[Dim, Dim]]] = field(default_factory=dict)
    precisions: Sequence[str] = ()
    float32_operands: Sequence[int] = ()
    in_onnx_runtime: bool = False
    multiply_adds: Callable[[Op], Sequence[Dim]] | None = None

    def __post_init__(self) -> None:
        domain, _, name = self.type.rpartition("::")
        is_beside_standard_ops = self.in_onnx_runtime and name == self.type and schemas.schema(name) is None
        if not name or (domain in ("", "ai.onnx", schemas.INTERNAL) and not is_beside_standard_ops):
            raise MoError(f"the op '{self.type}' needs a domain of your own, as in 'com.example::{name or 'Name'}'")
        if isinstance(self.axes, str) and self.axes != "elementwise":
            raise MoError(f"the axes of '{self.type}' are 'elementwise' or a list of attributes, as in ['{self.axes}']")
        for name in ("size_operands", "exact_operands", "float32_operands"):
            if not isinstance(getattr(self, name), list | tuple):
                raise MoError(f"the {name} of '{self.type}' are a list of positions, as in [1]")
        if isinstance(self.precisions, str) or not {"fp16", "bf16"}.issuperset(self.precisions):
            raise MoError(f"the precisions of '{self.type}' are a list out of 'fp16' and 'bf16', as in ['fp16']")
        for name in self._trait_names():
            if name not in _TRAITS:
                raise MoError(f"'{self.type}' cannot have the trait '{name}'.{did_you_mean(name, _TRAITS)}")

    def _trait_names(self) -> Sequence[str]:
        return [self.traits] if isinstance(self.traits, str) else self.traits

    def record(self) -> OpRecord:
        traits = functools.reduce(operator.or_, map(_TRAITS.__getitem__, self._trait_names()), Trait.NONE)
        parts: dict[str, Any] = vars(self) | {"traits": traits, "axes": self._described_axes()}
        parts["symbolic"] = self.symbolic and self._dims
        parts["products"] = parts.pop("multiply_adds")
        return OpRecord(**parts)

    def _described_axes(self) -> Axes | None:
        if self.axes is None or callable(self.axes):
            return self.axes and Axes(self._labels)
        return along(*(() if self.axes == "elementwise" else self.axes), labels=broadcast_labels, broadcasts=True)

    def _labels(self, op: Op) -> Labelling:
        assert callable(self.axes)
        given = self.axes(op)
        ranks = [[len(shape(x)) if x else 0 for x in side] for side in (op.inputs, op.outputs)]
        with contextlib.suppress(TypeError):
            if [list(map(len, side)) for side in given] == ranks:
                return Labelling(*(list(map(tuple, side)) for side in given))
        raise MoError(f"the axes of {self.type} are {given!r:.80}, but {op} has inputs and results of ranks {ranks}")

    def _dims(self, op: Op) -> Array:
        assert self.symbolic is not None
        return dim_by_dim(lambda x: int(x) if isinstance(x, np.integer) else x, np.array(self.symbolic(op), object))
