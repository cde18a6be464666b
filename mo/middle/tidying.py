"""The clean-up rules that are safe at any point of a compile."""

from mo.middle import (
    casts,
    common_subexpressions,
    constant_arguments,
    control_flow,
    folding,
    no_ops,
    reshapes,
    shape_arithmetic,
    transposes,
)
from mo.transform import Transform

TIDY: list[Transform] = [
    shape_arithmetic.fold_known_dims,
    folding.fold_constants,
    no_ops.remove_identity,
    no_ops.remove_idle_cast,
    no_ops.remove_idle_reshape,
    no_ops.remove_idle_slice,
    no_ops.remove_idle_pad,
    no_ops.remove_lone_operand,
    no_ops.remove_neutral_operand,
    transposes.merge_transposes,
    reshapes.merge_reshapes,
    constant_arguments.constant_reshape_target,
    casts.merge_casts,
    casts.cast_like_to_cast,
    control_flow.inline_known_branch,
    common_subexpressions.merge_duplicates,
]
"""These follow every middle and back step. They never bring in a kind of op, so they cannot undo a lowering."""
