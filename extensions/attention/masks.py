"""Masks: which are causal, and how Attention must be given one to do what Softmax did."""

from __future__ import annotations

import numpy as np

import mo

from ..common import RESHAPES, Array, is_boolean, is_half, padded_shape, shape

_COARSE_IN_HALF = -16  # added to a whole row, less than this costs fp16 scores their digits


def lowest(data: mo.Data) -> float:
    """The lowest finite number of its type."""
    assert data.dtype is not None
    return float(np.finfo(data.dtype.numpy).min)


def equivalent_mask(build: mo.Builder, mask: mo.Data, is_guarded: bool) -> mo.Data:
    """A mask under which Attention gives what Softmax did with `mask` added, also for a query that may see no key.

    Softmax gives such a query a share of the keys if they are hidden by the lowest finite number. If by -inf it gives
    NaN, which a guard makes 0. ONNX Runtime's Attention gives zeros for both.
    """
    floor = lowest(mask)
    where = mask.made_by("Where")
    sides = [side.uniform_value for side in where.inputs[1:]] if where else []
    if where and is_guarded and set(sides) == {0, -np.inf} and where.inputs[0].shape == mask.shape:
        return where.inputs[0] if sides[0] == 0 else build.Not(where.inputs[0])
    if (values := mask.value) is not None:
        row_max = np.atleast_1d(values).max(axis=-1, initial=-np.inf)
        is_hidden_row = row_max < _COARSE_IN_HALF if is_half(mask) else row_max == floor
        if not is_hidden_row.any() and (is_guarded or not np.isneginf(row_max).any()):
            return mask
    mask = build.reshape(mask, padded_shape(mask, 1))
    if is_half(mask):
        # Softmax ignores what is added to a whole row, and scores keep more digits near 0 than near -65504.
        peak = build.ReduceMax(mask, [-1])
        return build.Sub(mask, build.Max(peak, floor) if is_guarded else peak)
    next_up = np.nextafter(np.float32(floor), np.float32(0))
    if where and None not in sides and (is_guarded or -np.inf not in sides):
        lifted = (np.where(side.value == floor, next_up, np.asarray(side.value)) for side in where.inputs[1:])
        return build.Where(where.inputs[0], *lifted)
    if is_guarded:
        return build.Where(build.Equal(mask, floor), next_up, mask)
    # This lifts a row of the lowest number by one step, and makes one of -inf NaN.
    return build.Add(mask, build.Mul(build.ReduceMax(mask, [-1]), -float(np.finfo(np.float32).epsneg)))


def is_causal(mask: mo.Data, matrix: mo.Shape) -> bool:
    """Whether an added mask hides just the keys that come after each query."""
    if matrix[0] != matrix[1]:  # runtimes differ on where the diagonal then is
        return False
    if where := mask.made_by("Where"):
        a, b = (side.uniform_value for side in where.inputs[1:])
        hides = {a, b} in ({0, -np.inf}, {0, lowest(mask)})
        return hides and causal_past_length(where.inputs[0], a == 0, matrix) == 0
    if (values := mask.value) is None or values.shape[-2:] != matrix:
        return False
    return _is_lower_triangle(values == 0) and bool((values[values != 0] <= lowest(mask)).all())


def causal_past_length(condition: mo.Data, true_is_visible: bool, matrix: mo.Shape) -> mo.Dim | None:
    """The length of the past, if query i may see just the keys up to past + i.

    Exporters cut such a condition from a constant triangle, or compare positions.
    """
    if shape(condition)[-2:] != matrix:
        return None
    first_row: mo.Dim = 0  # where the condition starts in the tensor that it is cut from
    first_column: mo.Dim = 0
    while (op := condition.producer) is not None:
        if op.type in ("LessOrEqual", "Greater"):
            first_key = _first_position(op.inputs[0], 1, matrix)
            first_query = _first_position(op.inputs[1], 0, matrix)
            shows_earlier_keys = (op.type == "LessOrEqual") == true_is_visible
            is_uncut = first_row == 0 and first_column == 0
            return first_query if shows_earlier_keys and is_uncut and first_key == 0 else None
        if op.type == "Slice":
            if (starts := slice_starts(op)) is None:
                return None
            first_row += starts[0]
            first_column += starts[1]
        elif op.type == "Not" or (op.type == "Equal" and op.inputs[1].uniform_value == 0):
            true_is_visible = not true_is_visible
        elif op.type not in ("Expand", *RESHAPES) and not (op.type == "Cast" and is_boolean(condition)):
            return None
        if op.type != "Slice" and shape(op.inputs[0])[-2:] != shape(condition)[-2:]:
            return None
        condition = op.inputs[0]
    values = condition.value
    if values is None or first_column != 0 or not _is_lower_triangle((values != 0) == true_is_visible):
        return None
    return first_row


def slice_starts(op: mo.Op) -> tuple[mo.Dim, mo.Dim] | None:
    """The first row and column that a Slice takes, if it cuts only the last two axes, in steps of 1."""
    axes = op.inputs[3].ints if op.input(3) else None
    starts = known_dims(op.inputs[1])
    if axes is None or starts is None or (op.input(4) and op.inputs[4].uniform_value != 1):
        return None
    rank = len(shape(op.inputs[0]))
    by_axis = {axis % rank - rank: start for axis, start in zip(axes, starts, strict=True)}
    if not by_axis.keys() <= {-2, -1} or not all(map(is_non_negative, starts)):
        return None
    return by_axis.get(-2, 0), by_axis.get(-1, 0)


def _is_lower_triangle(allowed: Array) -> bool:
    return allowed.ndim >= 2 and bool((allowed == np.tril(np.ones_like(allowed))).all())


def known_dims(data: mo.Data) -> mo.Shape | None:
    found = data.ints or data.as_dims or ()
    known = tuple(each for each in found if each is not None)
    return known if known and len(known) == len(found) else None


def is_non_negative(size: mo.Dim) -> bool:
    return mo.at_least(size, 0) is True


def _first_position(data: mo.Data, axis: int, matrix: mo.Shape) -> mo.Dim | None:
    """Where a count along the rows (0) or the columns (1) of the matrix starts."""
    sizes = [size if at == axis else 1 for at, size in enumerate(matrix)]
    if padded_shape(data, 4) != (1, 1, *sizes):
        return None
    while op := data.made_by(*RESHAPES):
        data = op.inputs[0]
    count = data.made_by("Range")
    start = known_dims(count.inputs[0]) if count and count.inputs[2].uniform_value == 1 else None
    return start[0] if start and data.dtype and data.dtype.is_integer else None
