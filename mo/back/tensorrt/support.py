"""The tables of converters and lowerings, and what keeps an op from being converted as it is."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

from mo.back.tensorrt.editions import Edition, installed_edition
from mo.back.tensorrt.layers import Layers
from mo.back.tensorrt.plugins import convert_by_plugin, find_creator
from mo.export.lowering.decomposition import Lowering
from mo.graph import Data, DType, Op, dims, dtypes
from mo.ops.operands import Unknown, ints
from mo.ops.record import Trait, has_trait, record_of
from mo.ops.registry import Registry
from mo.transform.capabilities import Obstacle

Convert: TypeAlias = Callable[[Op, Layers], Any]
Objection: TypeAlias = Obstacle | str | None  # why an op cannot be converted; a bare string gets the remedy `CUT`
Check: TypeAlias = Callable[[Op], Objection]
Requirement: TypeAlias = Callable[[Edition], Obstacle | None]

FLOATS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
INTEGERS = (dtypes.INT32, dtypes.INT64)
NUMBERS = FLOATS + INTEGERS
MOVABLE = (*NUMBERS, dtypes.BOOL)  # what layers that only move elements take
MOST_AXES = 8
LARGEST_K = 3840  # of a TopK

_MAX_SEARCHED = 32  # how many values are searched for the origin of a size

NO_LAYER = "TensorRT has no layer for it"
_OR_CUT = "or cut the model before it."
CUT = "Cut the model before it, and compute the rest outside the engine."


@dataclass(frozen=True)
class Converter:
    """`convert` adds an op's layers and returns its result, or a list of them."""

    convert: Convert
    types: Collection[DType] | None = MOVABLE  # those that input `typed_input` may have; None for all of TensorRT's
    check: Check | None = None  # says what else is in the way, and changes nothing
    typed_input: int = 0
    requires: Requirement | None = None  # says why an edition has no form of the op

    def __call__(self, op: Op, net: Layers) -> Any:
        return self.convert(op, net)


converters: Registry[Convert] = Registry("tensorrt")
lowering_of: Registry[Lowering] = Registry("lower_for_tensorrt")  # tried only for an op that has an obstacle


def converts(*op_types: str, **limits: Any) -> Callable[[Convert], Convert]:
    """`limits` are the other fields of `Converter`."""

    def add(convert: Convert) -> Convert:
        converters(*op_types)(Converter(convert, **limits))
        return convert

    return add


def too_dynamic(cause: str) -> Obstacle:
    return Obstacle(cause, "Fix the shapes or values that it depends on with --input.")


def not_in_rtx(cause: str) -> Obstacle:
    return Obstacle(cause, f"Use the data-centre edition (pip install tensorrt), {_OR_CUT}")


def needs_layer(kind: str) -> Requirement:
    def require(edition: Edition) -> Obstacle | None:
        if edition.has_layer(kind):
            return None
        cause = f"{edition} has no {kind} layer"
        return not_in_rtx(cause) if edition.is_rtx else Obstacle(cause, CUT)

    return require


def needs_constant(index: int, what: str) -> Check:
    """A check that an input, if it is given, is known when compiling."""

    def check(op: Op) -> Objection:
        try:
            if data := op.input(index):
                ints(data)
        except Unknown:
            return too_dynamic(f"TensorRT needs its {what} when building, not at run time")
        return None

    return check


def needs_fixed_rank(op: Op) -> Objection:
    """For an op whose last input lists its result's sizes."""
    sizes = op.inputs[-1].shape
    is_open = sizes and dims.static(sizes) is None
    return too_dynamic("the rank of its result is known only at run time") if is_open else None


def converter_for(op: Op) -> Converter | None:
    """An extension may give a bare function."""
    found = converters.find(op)
    if found is None and op.schema is None and installed_edition().has_plugins and find_creator(op) is not None:
        found = convert_by_plugin
    return found if found is None or isinstance(found, Converter) else Converter(found, types=None)


def obstacle(op: Op) -> Obstacle | None:
    if (converter := converter_for(op)) is None:
        return _no_layer(op)
    found = _objection_to_types(op, converter) or objection_to_form(op, converter)
    return Obstacle(found, CUT) if isinstance(found, str) else found


def _no_layer(op: Op) -> Obstacle:
    edition = installed_edition()
    convert = "Give it a converter in an extension"
    if op.schema is not None:
        return Obstacle(NO_LAYER, f"{convert}, {_OR_CUT}")
    if edition.has_plugins:
        return Obstacle(NO_LAYER, f"{convert}, load a plugin with --plugins, {_OR_CUT}")
    elsewhere = "use a plugin with the data-centre edition (pip install tensorrt)"
    return Obstacle(f"{NO_LAYER}, and TensorRT-RTX has no plugins", f"{convert}, {elsewhere}, {_OR_CUT}")


def _objection_to_types(op: Op, converter: Converter) -> Objection:
    edition = installed_edition()
    for data in filter(None, (*op.inputs, *op.outputs)):
        if data.container is not None:
            return "TensorRT has no sequences, maps or optionals"
        if data.dtype is not None and not edition.has_type(data.dtype):
            return f"TensorRT has no type {data.dtype}"
    typed = op.input(converter.typed_input)
    if converter.types and typed and typed.dtype is not None and typed.dtype not in converter.types:
        return f"its layer does not take {typed.dtype}"
    return None


def has_too_many_axes(op: Op) -> bool:
    return any((data.rank or 0) > MOST_AXES for data in (*op.inputs, *op.outputs))


def objection_to_form(op: Op, converter: Converter) -> Objection:
    """Why the op cannot be converted, its element types aside."""
    if has_too_many_axes(op):
        return f"TensorRT's tensors have at most {MOST_AXES} axes"
    if (source := _float_behind_sizes(op)) is not None:
        values = f"the values of {source.dtype} input '{source.name}'"
        return too_dynamic(f"its result's shape follows from {values}, known at run time")
    if converter.requires and (lack := converter.requires(installed_edition())):
        return lack
    try:
        return converter.check(op) if converter.check else None
    except Unknown:
        return too_dynamic("its arguments or the ranks of its inputs are known only at run time")


def _float_behind_sizes(op: Op) -> Data | None:
    """Only integer inputs can decide shapes. TensorRT answers any other with a failed assertion of its own."""
    pending = [data for index in record_of(op).size_operands if (data := op.input(index))]
    for data in itertools.islice(pending, _MAX_SEARCHED):
        if data.is_constant or (data.symbolic is not None and None not in data.symbolic):
            continue
        if data.producer is not None:
            if not has_trait(data.producer, Trait.READS_SHAPE):
                pending += filter(None, data.producer.inputs)
        elif data.graph is op.graph.model.graph and data.dtype is not None and data.dtype.is_float:
            return data
    return None
