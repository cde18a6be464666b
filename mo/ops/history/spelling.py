"""Write one op as one node of a target opset. An op that needs more than that is lowered first, by rules."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op, dtypes, schemas
from mo.graph.tensor import Array
from mo.ops.history.changes import (
    BECAME_INPUTS,
    IMPLIED,
    LEGACY,
    NEGATIVE_AXES_SINCE,
    NEW_CHOICES,
    OLDEST_OPSET,
    RENAMED_MODES,
)
from mo.ops.history.node import DetachedOp
from mo.ops.history.special_spellings import Inexpressible, is_as_read, source_opset, spelling_of, type_name

__all__ = ["Inexpressible", "is_expressible", "lowest_opset_to_copy", "spell"]

_MIXED_TYPES = ("If", "Loop", "Scan", "SequenceMap")  # one type variable stands for operands of any types


def spell(op: Op, opset: int) -> DetachedOp:
    node = DetachedOp.of(op)
    if op.type.startswith(LEGACY):
        return _legacy(op, node, opset)
    if special := spelling_of.built_in.get(op.type):
        special(op, node, opset)
    if "::" in node.type:
        if node.type.startswith(f"{schemas.INTERNAL}::"):
            raise Inexpressible("ONNX has no such op")
        return node
    target = schemas.schema(node.type, opset)
    if target is None:
        if op.schema is None or is_as_read(op, opset):
            return node  # a runtime's own op in ONNX's domain
        raise Inexpressible(f"it has no {node.type}")
    if opset < OLDEST_OPSET and target.since != getattr(schemas.schema(node.type, OLDEST_OPSET), "since", 0):
        raise Inexpressible(f"its {node.type} is of an older form than mo writes")
    _apply_tables(node, opset)
    if opset < NEGATIVE_AXES_SINCE:
        _count_axes_from_front(node)
    _fit_attributes(op, node, target)
    _check_operands(node, target)
    return node


def is_expressible(op: Op, opset: int) -> bool:
    try:
        spell(op, opset)
    except Inexpressible:
        return False
    return True


def lowest_opset_to_copy(data: Data) -> int:
    """From which opset on Identity takes this value."""
    for opset in range(1, schemas.NEWEST_OPSET + 1):
        identity = schemas.schema("Identity", opset)
        if identity and type_name(data) in (None, *identity.allowed[identity.inputs[0]]):
            return opset
    return 1  # no Identity takes a map, so there is nothing better to write


def _legacy(op: Op, node: DetachedOp, opset: int) -> DetachedOp:
    since, node.type = node.type.removeprefix(LEGACY).split("::")
    target = schemas.schema(node.type, opset)
    if target is None or target.since != int(since) or (target.native.deprecated and opset != source_opset(op)):
        raise Inexpressible(f"this form of {node.type} has no exact counterpart outside opset {since}")
    return node


def _known(data: Data) -> Array | None:
    """The value of a constant, or of a tensor whose elements inference has found."""
    if data.tensor is None and data.symbolic is not None and all(isinstance(item, int) for item in data.symbolic.flat):
        return np.array(data.symbolic.tolist())
    return data.value


def _apply_tables(node: DetachedOp, opset: int) -> None:
    for move in BECAME_INPUTS.get(node.type, ()):
        if opset < move.since and (data := node.input(move.index)) is not None:
            if (value := _known(data)) is None:
                raise Inexpressible(f"its {move.attribute} must be constant there")
            if data.dtype is dtypes.FLOAT64 and not np.array_equal(value, value.astype(np.float32), equal_nan=True):
                raise Inexpressible(f"its {move.attribute} has only 32 bits there")
            node.set_input(move.index, None)
            if move.in_vector or move.dtype is None:
                node.attrs[move.attribute] = value.item()
            elif value.size:
                is_list = value.ndim or move.attribute == "axes"
                node.attrs[move.attribute] = tuple(value.reshape(-1).tolist()) if is_list else value.item()
                node.attrs.pop("noop_with_empty_axes", None)
    since, implied = IMPLIED.get(node.type, (0, {}))
    if opset < since:
        for name, fixed in implied.items():
            if node.attrs.pop(name, None) != fixed:
                raise Inexpressible(f"its {name} is always {fixed} there")
    since, renamed = RENAMED_MODES.get(node.type, (0, {}))
    if opset < since and "mode" in node.attrs:
        node.attrs["mode"] = {new: old for old, new in renamed.items()}.get(node.attrs["mode"], node.attrs["mode"])
    name, choices = NEW_CHOICES.get(node.type, ("", {}))
    if opset < choices.get(node.attrs.get(name, ""), 0):
        raise Inexpressible(f"its {name} cannot be '{node.attrs[name]}' there")


def _count_axes_from_front(node: DetachedOp) -> None:
    """Where the rank is unknown, a negative axis came from the source, and runtimes take it."""
    counted = node.outputs[0] if node.type in ("Unsqueeze", "OneHot") else node.input(0)
    if counted is None or not (rank := counted.rank):
        return
    if isinstance(axis := node.attrs.get("axis"), int) and axis < 0:
        node.attrs["axis"] = axis + rank
    if isinstance(axes := node.attrs.get("axes"), tuple):
        node.attrs["axes"] = tuple(axis % rank for axis in axes)


def _fit_attributes(op: Op, node: DetachedOp, target: schemas.Schema) -> None:
    for name in [name for name in node.attrs if name not in target.attribute_types]:
        if op.schema is not None and name not in op.schema.attribute_types and op.type == node.type:
            continue  # no opset has it, so it is for a runtime that knows it
        value = node.attrs.pop(name)
        is_default = op.schema is not None and value == op.schema.defaults.get(name)
        if not is_default and not (name == "dilations" and set(value) == {1}):
            raise Inexpressible(f"its {node.type} has no {name}")


def _check_operands(node: DetachedOp, target: schemas.Schema) -> None:
    while node.inputs and node.inputs[-1] is None:
        node.inputs.pop()
    if node.type == "Loop":  # its trip count and condition may be left out, but their places may not
        node.inputs += [None] * (2 - len(node.inputs))
    if not target.min_inputs <= len(node.inputs) <= target.max_inputs:
        raise Inexpressible(f"its {node.type} does not take {len(node.inputs)} inputs")
    if len(node.outputs) > target.native.max_output:
        raise Inexpressible(f"its {node.type} does not have {len(node.outputs)} outputs")
    bound: dict[str, str] = {}
    for operands, variable_at in ((node.inputs, target.input_variable), (node.outputs, target.output_variable)):
        for index, data in enumerate(operands):
            if data is None or (name := type_name(data)) is None:
                continue
            variable = variable_at(index)
            if name not in target.allowed[variable]:
                raise Inexpressible(f"its {node.type} does not take {data.dtype or name}")
            if bound.setdefault(variable, name) != name and node.type not in _MIXED_TYPES:
                raise Inexpressible(f"its {node.type} cannot mix {bound[variable]} and {name}")
