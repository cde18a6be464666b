"""Bring the ops of any opset to their newest meaning."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from mo.graph import Graph, Op, Tensor, schemas
from mo.graph.graph import constant
from mo.ops import families
from mo.ops.history.changes import BECAME_INPUTS, IMPLIED, LEGACY, RENAMED_MODES
from mo.ops.history.node import DetachedOp
from mo.ops.inference import infer_op
from mo.ops.operands import Unknown, shape
from mo.ops.registry import Registry

_lift: Registry[Callable[[DetachedOp, int], None]] = Registry("lift")
"""What the tables of `changes` cannot say. An entry edits the node, or raises `Unknown` if no new op is the same."""


def lift_graph(graph: Graph, opsets: Mapping[Op, int]) -> None:
    """Lift each standard op from its opset, inferring on the way, since some need their input's type or rank."""
    for op in graph.walk():
        if op in opsets:
            graph.model.read_at[op.type] = max(opsets[op], graph.model.read_at.get(op.type, 0))
            op = _lifted(op, opsets[op])
        infer_op(op, lenient=True)


def _lifted(op: Op, opset: int) -> Op:
    has_changed = (
        op.type in BECAME_INPUTS or op.type in _lift.built_in or op.type in IMPLIED or op.type in RENAMED_MODES
    )
    if not has_changed or (old := schemas.schema(op.type, opset)) is None:
        return op
    node = DetachedOp.of(op)
    try:
        lift(node, opset)
    except Unknown:
        node = DetachedOp.of(op)
        node.type = f"{LEGACY}{old.since}::{op.type}"
        legacy = node.put_in_place_of(op)
        legacy.schema = old
        return legacy
    return node.put_in_place_of(op)


def lift(node: DetachedOp, opset: int) -> None:
    """Reword a node of `opset`, or raise `Unknown` if no op of the newest opset is the same."""
    for move in BECAME_INPUTS.get(node.type, ()):
        if opset < move.since and (value := node.attrs.pop(move.attribute, None)) not in (None, ()):
            if (dtype := move.dtype or node.operand(0).dtype) is None:
                raise Unknown
            with np.errstate(over="ignore"):
                node.set_input(move.index, constant(Tensor.of([value] if move.in_vector else value, dtype)))
    since, implied = IMPLIED.get(node.type, (0, {}))
    if opset < since:
        node.attrs.update(implied)
    since, renamed = RENAMED_MODES.get(node.type, (0, {}))
    if opset < since and "mode" in node.attrs:
        node.attrs["mode"] = renamed.get(node.attrs["mode"], node.attrs["mode"])
    if special := _lift.built_in.get(node.type):
        special(node, opset)


@_lift(*families.SOFTMAXES)
def _softmax(node: DetachedOp, opset: int) -> None:
    """These once worked on all the axes from `axis` on, as if they were one."""
    if opset < 13:
        axis = node.attrs["axis"] = node.attrs.get("axis", 1)
        if axis != -1 and axis + 1 != node.operand(0).rank:
            node.attrs["function"], node.type = node.type, "mo::FlattenedSoftmax"


@_lift("Upsample", "Resize")
def _resize(node: DetachedOp, opset: int) -> None:
    if opset >= 11 and node.type == "Resize":
        node.inputs[1:] = [None if data is None or data.shape == (0,) else data for data in node.inputs[1:]]
        if node.attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
            _shift_by_half_a_pixel(node)
        return
    scales, rounding = node.operand(1), "floor"
    if node.type == "Resize" and node.attrs.get("mode", "nearest") == "nearest":
        # ONNX Runtime rounds down along an axis that grows, and up along one that shrinks.
        if (factors := scales.value) is None or factors.min() < 1 < factors.max():
            raise Unknown
        rounding = "ceil" if factors.min() < 1 else "floor"
    node.type, node.inputs[1:] = "Resize", [None, scales]
    mode = "nearest" if node.attrs.get("mode", "nearest") == "nearest" else "linear"
    node.attrs.update(mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding)


def _shift_by_half_a_pixel(node: DetachedOp) -> None:
    """TensorFlow's coordinates are half_pixel's plus 0.5, which two ways of rounding can make up for."""
    rounding = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}.get(
        node.attrs.get("nearest_mode", "round_prefer_floor")
    )
    if rounding is None or node.attrs.get("mode", "nearest") != "nearest":
        raise Unknown
    node.attrs.update(coordinate_transformation_mode="half_pixel", nearest_mode=rounding)


@_lift("GroupNormalization")
def _group_normalization(node: DetachedOp, opset: int) -> None:
    """Scale and bias were once given for each group, and are now given for each channel."""
    if opset >= 21:
        return
    channels = next(iter(shape(node.operand(0))[1:]), None)
    for index in (1, 2):
        per_group = node.operand(index).value
        if per_group is None or per_group.size != node.attrs["num_groups"] or not isinstance(channels, int):
            raise Unknown
        node.set_input(
            index, constant(Tensor.of(per_group.repeat(channels // per_group.size)), node.operand(index).name)
        )


@_lift("BatchNormalization")
def _batch_normalization(node: DetachedOp, opset: int) -> None:
    if opset < 14 and (not node.attrs.pop("spatial", 1) or len(node.outputs) > 1):
        raise Unknown


@_lift("Split")
def _split(node: DetachedOp, opset: int) -> None:
    if opset < 18 and node.input(1) is None:
        node.attrs["num_outputs"] = len(node.outputs)


@_lift("DFT")
def _dft(node: DetachedOp, opset: int) -> None:
    if opset < 20 and node.input(2) is None:
        node.set_input(2, constant(Tensor.of(1)))


@_lift("Dropout")
def _dropout(node: DetachedOp, opset: int) -> None:
    if opset < 12 and len(node.outputs) > 1 and node.outputs[1].user_count:
        raise Unknown  # the mask was not yet defined, and ONNX Runtime fills it with zeros, not ones


@_lift("Scatter")
def _scatter(node: DetachedOp, opset: int) -> None:
    node.type = "ScatterElements"


@_lift("Scan")
def _scan(node: DetachedOp, opset: int) -> None:
    if opset < 9:
        raise Unknown  # it had a batch axis
