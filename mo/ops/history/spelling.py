"""Write one op as one node of a target opset. An op that needs more than that is lowered first, by rules."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mo.graph import Op, Tensor, dtypes, schemas
from mo.graph.graph import constant
from mo.ops import families
from mo.ops.history.changes import IMPLIED, LEGACY, MOVES, RENAMED_MODES
from mo.ops.history.node import Node
from mo.ops.table import OpTable

_spell: OpTable[Callable[[Op, Node, int], None]] = OpTable("spell")
"""What the tables of `changes` cannot say. An entry edits the node, or raises `Inexpressible`."""


class Inexpressible(Exception):
    """No single node of the opset means the same. The message completes "... because"."""


def spell(op: Op, opset: int) -> Node:
    node = Node.of(op)
    if op.type.startswith(LEGACY):
        return _legacy(node, opset)
    if special := _spell.built_in.get(op.type):
        special(op, node, opset)
    if "::" in node.type:
        if node.type.startswith(f"{schemas.INTERNAL}::"):
            raise Inexpressible("ONNX has no such op")
        return node
    target = schemas.schema(node.type, opset)
    if target is None:
        if op.schema is None:
            return node  # a runtime's own op in ONNX's domain
        raise Inexpressible(f"it has no {node.type}")
    _apply_tables(node, opset)
    _fit_schema(op, node, target)
    return node


def is_expressible(op: Op, opset: int) -> bool:
    try:
        spell(op, opset)
    except Inexpressible:
        return False
    return True


def _legacy(node: Node, opset: int) -> Node:
    since, node.type = node.type.removeprefix(LEGACY).split("::")
    target = schemas.schema(node.type, opset)
    if target is None or target.since != int(since):
        raise Inexpressible(f"this form of {node.type} has no exact counterpart outside opset {since}")
    return node


def _apply_tables(node: Node, opset: int) -> None:
    for move in MOVES.get(node.type, ()):
        if opset < move.since and (data := node.input(move.index)) is not None:
            if (value := data.value) is None:
                raise Inexpressible(f"its {move.attribute} must be constant there")
            node.set_input(move.index, None)
            if move.in_vector or move.dtype is None:
                node.attrs[move.attribute] = value.item()
            elif value.size:
                node.attrs[move.attribute] = tuple(value.tolist()) if value.ndim else value.item()
    since, implied = IMPLIED.get(node.type, (0, {}))
    if opset < since:
        for name, fixed in implied.items():
            if node.attrs.pop(name, None) != fixed:
                raise Inexpressible(f"its {name} is always {fixed} there")
    since, renamed = RENAMED_MODES.get(node.type, (0, {}))
    if opset < since and "mode" in node.attrs:
        node.attrs["mode"] = {new: old for old, new in renamed.items()}.get(node.attrs["mode"], node.attrs["mode"])


def _fit_schema(op: Op, node: Node, target: schemas.Schema) -> None:
    while node.inputs and node.inputs[-1] is None:
        node.inputs.pop()
    if not target.min_inputs <= len(node.inputs) <= target.max_inputs:
        raise Inexpressible(f"its {node.type} does not take {len(node.inputs)} inputs")
    for name in [name for name in node.attrs if name not in target.attribute_types]:
        value = node.attrs.pop(name)
        is_default = op.schema is not None and value == op.schema.defaults.get(name)
        if not is_default and not (name == "dilations" and set(value) == {1}):
            raise Inexpressible(f"its {node.type} has no {name}")
    for operands, variable in ((node.inputs, target.input_variable), (node.outputs, target.output_variable)):
        for index, data in enumerate(operands):
            if data is not None and data.dtype and f"tensor({data.dtype})" not in target.allowed[variable(index)]:
                raise Inexpressible(f"its {node.type} does not take {data.dtype}")


@_spell("mo::FlattenedSoftmax")
def _flattened_softmax(op: Op, node: Node, opset: int) -> None:
    if opset < 13:
        node.type = node.attrs.pop("function")


@_spell(*families.SOFTMAXES)
def _softmax(op: Op, node: Node, opset: int) -> None:
    if opset < 13:
        axis, x = op["axis"], op.inputs[0].shape
        if axis != -1 and (x is None or any(size != 1 for size in x[axis:][1:])):
            raise Inexpressible("it can only work on the last axes there")
        node.attrs["axis"] = axis % len(x) if x else axis


@_spell("Resize")
def _resize(op: Op, node: Node, opset: int) -> None:
    if opset >= 13:
        return
    if opset >= 11:
        for index in (1, 2):
            node.set_input(index, node.input(index) or constant(Tensor.of([], dtypes.FLOAT32)))
        return
    scales = op.input(2)
    if (
        scales is None
        or op["coordinate_transformation_mode"] != "asymmetric"
        or op["mode"] == "cubic"
        or op.get("axes")
    ):
        raise Inexpressible("it can only scale asymmetrically there")
    factors = scales.value
    natural = "ceil" if factors is not None and factors.min() < 1 else "floor"
    if op["mode"] == "nearest" and op["nearest_mode"] != natural:
        raise Inexpressible("it rounds in another way there")
    node.type = "Resize" if opset == 10 else "Upsample"
    node.inputs, node.attrs = [op.inputs[0], scales], {"mode": op["mode"]}


@_spell("GroupNormalization")
def _group_normalization(op: Op, node: Node, opset: int) -> None:
    if 18 <= opset < 21:
        raise Inexpressible("its GroupNormalization is deprecated")


@_spell("Split")
def _split(op: Op, node: Node, opset: int) -> None:
    if opset < 18 and node.attrs.pop("num_outputs", None):
        sizes = [data.shape[op["axis"]] if data.shape else None for data in op.outputs]
        if len(set(sizes)) > 1 and all(isinstance(size, int) for size in sizes):
            node.set_input(1, constant(Tensor.of(np.array(sizes, np.int64))))
        elif len(set(sizes)) > 1 and op.graph.model.opsets[""] >= 18:
            raise Inexpressible("its Split cannot make a shorter last part")


@_spell("ScatterElements")
def _scatter_elements(op: Op, node: Node, opset: int) -> None:
    if opset < 11:
        node.type = "Scatter"


@_spell("DFT")
def _dft(op: Op, node: Node, opset: int) -> None:
    if opset < 20 and node.input(2) is None:
        node.attrs["axis"] = -2


@_spell("Gemm")
def _gemm(op: Op, node: Node, opset: int) -> None:
    if opset < 29 and op.inputs[0].rank != 2 and (op.inputs[0].rank or op.graph.model.opsets[""] >= 29):
        raise Inexpressible("its Gemm takes only matrices")


@_spell("Slice")
def _slice(op: Op, node: Node, opset: int) -> None:
    if opset < 10 and (steps := node.input(4)) is not None and steps.uniform_value == 1:
        node.set_input(4, None)
