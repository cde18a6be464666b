"""The built-in transforms, in the order that they run. Extensions join these lists by phase, `before` and `after`."""

from __future__ import annotations

from mo.back.onnx import conversion
from mo.front.interface import cutting, layouts, shapes
from mo.middle import common_subexpressions, folding, inference, known_values, no_ops, transposes
from mo.middle.layout.choice import choose_layout
from mo.transform import Transform
from mo.transform.plan import Plan

TIDY: list[Transform] = [
    known_values.fold_known_dims,
    folding.fold_constants,
    no_ops.remove_identity,
    no_ops.remove_idle_cast,
    no_ops.remove_idle_reshape,
    no_ops.remove_idle_slice,
    no_ops.remove_idle_pad,
    no_ops.remove_lone_operand,
    no_ops.remove_neutral_operand,
    transposes.merge_transposes,
    common_subexpressions.merge_duplicates,
]
"""These follow every middle and back step. They never bring in a kind of op, so they cannot undo a lowering."""

CANONICAL: list[Transform] = [
    no_ops.remove_idle_reduction,
]
"""These follow every middle step too. They give each computation one form, so that a pattern need know no other."""

FRONT: list[Transform] = [
    conversion.check_opset,
    cutting.cut_and_freeze,
    shapes.set_shapes,
    shapes.require_static_shapes,
    shapes.set_input_types,
    layouts.set_layouts,
]
"""The graph is as it was read, and the source's names all hold."""

MIDDLE: list[Transform] = [
    inference.infer_shapes,
    inference.canonicalize,
    choose_layout,
]

BACK: list[Transform] = [
    conversion.lower_to_opset,
    conversion.require_opset,
]
"""Lowering to what the target has."""

BUILT_IN = Plan(
    steps={"front": FRONT, "middle": MIDDLE, "back": BACK},
    cleanup={"front": [], "middle": TIDY + CANONICAL, "back": TIDY},
)
