"""The table of converters, and what keeps an op from being converted as it is."""

from __future__ import annotations

import functools
import importlib
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.plugins import convert_by_plugin, find_creator
from mo.graph import Data, DType, Op, dims, dtypes
from mo.ops.operands import Unknown, ints
from mo.ops.table import OpTable

if TYPE_CHECKING:
    from mo.back.tensorrt.layers import Layers

Convert: TypeAlias = "Callable[[Op, Layers], Any]"
Check: TypeAlias = Callable[[Op], str | None]

FLOATS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
INTEGERS = (dtypes.INT32, dtypes.INT64)
NUMBERS = FLOATS + INTEGERS
MOVABLE = (*NUMBERS, dtypes.BOOL)  # what layers that only move elements take
MOST_AXES = 8

# The inputs whose values decide the shape of an op's result.
_SIZE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (3,),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
}
_FARTHEST = 32  # how many values are searched for the origin of a size

NO_CONVERTER = "TensorRT has no layer for it"


@dataclass(frozen=True)
class Converter:
    """`convert` adds an op's layers and returns its result, or a list of them."""

    convert: Convert
    types: Collection[DType] | None = None  # those that input `typed_input` may have; None for all of TensorRT's
    check: Check | None = None  # says what else is in the way, and changes nothing
    typed_input: int = 0

    def __call__(self, op: Op, net: Layers) -> Any:
        return self.convert(op, net)


converters: OpTable[Convert] = OpTable("tensorrt")


def converts(
    *op_types: str, types: Collection[DType] | None = MOVABLE, check: Check | None = None, typed_input: int = 0
) -> Callable[[Convert], Convert]:
    def add(convert: Convert) -> Convert:
        converters(*op_types)(Converter(convert, types, check, typed_input))
        return convert

    return add


def needs_constant(index: int, what: str) -> Check:
    """A check that an input, if it is given, is known when compiling."""

    def check(op: Op) -> str | None:
        try:
            if data := op.input(index):
                ints(data)
        except Unknown:
            return f"TensorRT needs its {what} when building, not at run time"
        return None

    return check


def needs_fixed_rank(op: Op) -> str | None:
    """For an op whose last input lists its result's sizes."""
    sizes = op.inputs[-1].shape
    return "the rank of its result is known only at run time" if sizes and dims.static(sizes) is None else None


@functools.cache
def built_in_converters() -> dict[str, Convert]:
    importlib.import_module("mo.back.tensorrt.converters")
    return converters.built_in


def converter_for(op: Op) -> Converter | None:
    """An extension may give a bare function."""
    built_in_converters()
    found = converters.find(op)
    if found is None and op.schema is None and installed_edition().has_plugins and find_creator(op) is not None:
        found = convert_by_plugin
    return found if found is None or isinstance(found, Converter) else Converter(found)


def obstacle(op: Op) -> str | None:
    """Why the op cannot be converted as it is, or None if it can. The ops in its bodies answer for themselves."""
    converter = converter_for(op)
    if converter is None:
        return NO_CONVERTER
    return type_obstacle(op) or form_obstacle(op)


def type_obstacle(op: Op) -> str | None:
    edition, converter = installed_edition(), converter_for(op)
    for data in filter(None, (*op.inputs, *op.outputs)):
        if data.container is not None:
            return "TensorRT has no sequences, maps or optionals"
        if data.dtype is not None and not edition.has_type(data.dtype):
            return f"TensorRT has no type {data.dtype}"
    typed = converter and op.input(converter.typed_input)
    if converter and converter.types and typed and typed.dtype is not None and typed.dtype not in converter.types:
        return f"its layer does not take {typed.dtype}"
    return None


def form_obstacle(op: Op) -> str | None:
    """What would be in the way whatever the types."""
    converter = converter_for(op)
    if any((data.rank or 0) > MOST_AXES for data in (*op.inputs, *op.outputs)):
        return f"TensorRT's tensors have at most {MOST_AXES} axes"
    if (source := _float_behind_sizes(op)) is not None:
        return f"its result's shape follows from the values of {source.dtype} input '{source.name}', known at run time"
    try:
        return converter.check(op) if converter and converter.check else None
    except Unknown:
        return "its arguments or the ranks of its inputs are known only at run time"


def _float_behind_sizes(op: Op) -> Data | None:
    """Only integer inputs can decide shapes. TensorRT answers any other with a failed assertion of its own."""
    pending = [data for index in _SIZE_INPUTS.get(op.type, ()) if (data := op.input(index))]
    for data in itertools.islice(pending, _FARTHEST):
        if (
            data.is_constant
            or data.made_by("Shape", "Size")
            or (data.symbolic is not None and None not in data.symbolic)
        ):
            continue
        if data.producer is not None:
            pending += filter(None, data.producer.inputs)
        elif data.graph is op.graph.model.graph and data.dtype is not None and data.dtype.is_float:
            return data
    return None
