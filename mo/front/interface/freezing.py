"""Inputs that become constants: by `name->value`, and those that have a default value."""

from __future__ import annotations

import math
from collections.abc import Container

import numpy as np

from mo.errors import UsageError, some_names
from mo.graph import Data, DType, Graph, Tensor, dims, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.ops.record import Trait, has_trait
from mo.options.inputs import InputSpec, Value
from mo.options.shapes import show
from mo.transform import Context, graph_transform


@graph_transform(enabled=False)
def freeze_defaults(graph: Graph, context: Context) -> None:
    """Make constants of the initializers that are also inputs, except those that --input lists."""
    make_defaults_constant(graph, sparing=context.interface.listed_inputs)


def make_defaults_constant(graph: Graph, sparing: Container[str] = ()) -> list[str]:
    """Returns the names of the inputs that are gone."""
    frozen = []
    for data in list(graph.inputs):
        if data.port and data.port.default and data.name not in sparing:
            value = constant(data.port.default, data.name)
            graph.replace_uses(data, value)
            graph.remove_input(data)
            frozen.append(data.name)
    return frozen


@graph_transform()
def warn_of_overridable_weights(graph: Graph, context: Context) -> None:
    """Warn if weights are also listed as inputs, which blocks folding and quantization."""
    listed = context.interface.listed_inputs
    weights = [x.name for x in graph.inputs if x.port and x.port.default and x.name not in listed and _is_weight(x)]
    if weights:
        context.warn(
            f"these weights are also inputs that callers may override, so they cannot be folded, fused or quantized: "
            f"{some_names(weights)}. To make constants of them, add --enable freeze_defaults."
        )


def _is_weight(data: Data) -> bool:
    """As opposed to a default that is meant to be overridden, such as a threshold or an initial state."""
    for op in data.users:
        is_table = op.type in ("Gather", "Transpose") and op.inputs[0] is data and data.rank == 2
        if is_table or (has_trait(op, Trait.WEIGHTED | Trait.NORMALIZATION) and op.input(1) is data):
            return True
    return False


def frozen_constant(spec: InputSpec, replaced: Data) -> Data:
    """It has the type of the tensor that it replaces, so that the ops that read it stay valid."""
    assert spec.value is not None
    given = dtypes.from_numpy(spec.dtype) if spec.dtype else None
    dtype = replaced.dtype or given or dtypes.FLOAT32
    if replaced.container is not None or dtype.kind == "string":
        raise UsageError(f"'{spec.name}' does not hold numbers, so it cannot be frozen")
    array = _checked_array(spec.name, spec.value.elements, given or dtype)
    array = _checked_array(spec.name, tuple(array.tolist()), dtype)
    shape = _shape(spec, spec.value, replaced)
    filled = np.broadcast_to(array[0], shape) if spec.value.shape == () else array.reshape(shape)
    return constant(Tensor.of(filled, dtype), replaced.name)


def _checked_array(name: str, elements: tuple[float, ...], dtype: DType) -> Array:
    """Floats may be rounded but must not overflow. Other types must hold the values exactly."""
    try:
        with np.errstate(all="ignore"):
            array = np.array(elements, dtype.numpy)
    except (OverflowError, ValueError, TypeError):
        raise UsageError(f"'{name}' holds {dtype}, and its value is out of that type's range") from None
    for given, stored in zip(elements, array.tolist(), strict=True):
        if stored != given and (not dtype.is_float or math.isinf(stored)):
            raise UsageError(f"'{name}' holds {dtype}, which cannot be {given}")
    return array


def _shape(spec: InputSpec, value: Value, replaced: Data) -> tuple[int, ...]:
    count = len(value.elements)
    if spec.shape is not None:
        fixed = tuple(size for size in spec.shape if isinstance(size, int))
        if fixed != spec.shape or math.prod(fixed) != count:
            raise UsageError(
                f"'{spec.name}' is frozen at {count} value(s), so expected a fixed shape of that many "
                f"elements, not {show(spec.shape)}"
            )
        if replaced.rank in (None, len(fixed)):
            return fixed
    declared = replaced.shape
    if declared is None:
        return value.shape
    if len(value.shape) == len(declared) > 1:
        if all(dims.equal(a, b) is not False for a, b in zip(value.shape, declared, strict=True)):
            return value.shape
    elif (static := dims.static(declared)) is not None:
        if math.prod(static) == count or value.shape == ():
            return static
    else:
        known = math.prod(size for size in declared if isinstance(size, int))
        is_unambiguous = count == known or sum(not isinstance(size, int) for size in declared) == 1
        if known and count % known == 0 and is_unambiguous:
            return tuple(size if isinstance(size, int) else count // known for size in declared)
    raise UsageError(
        f"'{spec.name}' is {dims.show(declared)}, which {count} value(s) do not fill\n"
        "  Give a value for each element, with the shape if it is open: name[2,2]->[1,2,3,4]."
    )
