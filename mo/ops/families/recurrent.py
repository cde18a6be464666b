"""Recurrent layers, and reversing the sequences that they read."""

from __future__ import annotations

import numpy as np

from mo.graph import Op, Shape
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Labelling, numbered
from mo.ops.operands import ranked_shape, require, size_along
from mo.ops.record import PartialShape, Trait, define
from mo.ops.reference import by_reference


def _recurrent_shape(op: Op) -> list[PartialShape | None]:
    first, second, _ = ranked_shape(op, 0, 3)
    directions = 2 if op["direction"] == "bidirectional" else 1
    hidden = op.get("hidden_size") or ranked_shape(op, 2, 3)[2]
    if op["layout"]:
        return [(first, second, directions, hidden), (first, directions, hidden), (first, directions, hidden)]
    return [(first, directions, second, hidden), (directions, second, hidden), (directions, second, hidden)]


def _recurrent_labels(op: Op) -> Labelling:
    rows = ("n", None, None) if op["layout"] else (None, "n", None)
    sequence = ("n", None, None, None) if op["layout"] else (None, None, "n", None)
    return Labelling([rows, (), (), (), ("n",), rows, rows], [sequence, rows, rows])


def _recurrent_products(op: Op) -> Shape:
    *gates, inputs = ranked_shape(op, 1, 3)
    return *ranked_shape(op, 0, 3)[:2], *gates, inputs + ranked_shape(op, 2, 3)[2]


def _is_plain(op: Op, *operands: Array | None) -> bool:
    return op.input(4) is None and op.attrs.keys() <= {"hidden_size", "layout", "linear_before_reset"}


define(
    "RNN GRU LSTM",
    Trait.WEIGHTED,
    index_operands={4: lambda op: (1, size_along(op, 0, op.get("layout", 0)))},
    shape=_recurrent_shape,
    axes=Axes(_recurrent_labels),
    evaluate=by_reference(1 << 13, _is_plain),
    products=_recurrent_products,
)


def _reverse_sequence_labels(op: Op) -> Labelling:
    labels = numbered(op.inputs[0])
    return Labelling([labels, (op["batch_axis"],)], [labels])


def _reverse_sequence(op: Op, x: Array, lengths: Array) -> Array:
    axes = op["batch_axis"], op["time_axis"]
    require(set(axes) == {0, 1} and x.ndim >= 2)
    rows = np.moveaxis(x, axes, (0, 1))
    require(lengths.shape == rows.shape[:1] and ((lengths >= 0) & (lengths <= rows.shape[1])).all())
    times, ends = np.arange(rows.shape[1]), lengths[:, None]
    turned = rows[np.arange(len(rows))[:, None], np.where(times < ends, ends - 1 - times, times)]
    return np.moveaxis(turned, (0, 1), axes)


define(
    "ReverseSequence",
    Trait.MOVES_DATA,
    index_operands={1: lambda op: (1, size_along(op, 0, op["time_axis"]))},
    axes=Axes(_reverse_sequence_labels, across=lambda op: [op["time_axis"]]),
    evaluate=_reverse_sequence,
)
