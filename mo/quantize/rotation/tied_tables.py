"""An embedding table that is also the head of a language model.

Taking in the last norm's gain would make the head's weights differ from the table, and double the largest tensor of a
small model. So the table gets a rotation of its own, which one small MatMul applies before the head, and another undoes
after the lookup. A rotation of the stream then takes those two for a reader and a writer like any other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import Graph, Tensor, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer, find_layers
from mo.quantize.rotation.matrices import Rotation
from mo.quantize.rotation.run_time import mark_as_changed, rotated_at_run_time
from mo.quantize.rotation.streams import LEAST_WIDTH, norm_before
from mo.transform import Context

_LEAST_ROWS_PER_CHANNEL = 8  # with fewer, the two float32 matrices are larger than a second table in int8


class TiedTable(NamedTuple):
    lookups: list[WeightedLayer]
    heads: list[WeightedLayer]


def find_tied_tables(graph: Graph) -> list[TiedTable]:
    """A head comes after a norm. Exporters often store it as a transposed copy, so weights are compared by value."""
    layers = [
        layer
        for layer in find_layers(graph)
        if layer.op.type in ("Gather", "MatMul", "Gemm")
        and layer.dtype is dtypes.FLOAT32
        and layer.op.output.shape is not None
        and layer.shape[1] >= LEAST_WIDTH
        and layer.shape[2] >= _LEAST_ROWS_PER_CHANNEL * layer.shape[1]
    ]
    lookups: dict[Tensor, list[WeightedLayer]] = {}
    for layer in layers:
        if layer.is_table:
            lookups.setdefault(layer.weights, []).append(layer)
    products = [layer for layer in layers if not layer.is_table and norm_before(layer.input)]
    tables = []
    for same in lookups.values():
        if heads := [layer for layer in products if has_same_matrix(same[0], layer)]:
            tables.append(TiedTable(same, heads))
            products = [layer for layer in products if layer not in heads]
    return tables


def has_same_matrix(table: WeightedLayer, head: WeightedLayer) -> bool:
    if (table.shape, table.dtype) != (head.shape, head.dtype) or head.op.get("alpha", 1) != 1:
        return False
    if table.weights is head.weights:
        return head.is_transposed
    return bool(np.array_equal(table.matrix(), head.matrix()))


def rotate_table(table: TiedTable, context: Context) -> None:
    first = table.lookups[0]
    rotation = Rotation(first.shape[1])
    scale = _smoothing_scale(table.heads[0])
    name = f"{first.op.inputs[0].name}/rotated"
    rotated = constant(Tensor.of(rotation.of_rows(first.matrix()[0].T, scale)), name)
    to_table = rotation.matrix() / scale[:, None]

    for layer in table.lookups:
        op = layer.op
        build = context.builder(op)
        old = op.inputs[0]
        op.graph.set_input(op, 0, rotated)
        name = mark_as_changed(op.output)
        rows = rotated_at_run_time(build, op.output, to_table.T)
        rows.name = name
        op.graph.replace_uses(op.output, rows, sparing=build.made)
        op.graph.remove_unused([old.producer])
    for layer in table.heads:
        op = layer.op
        build = context.builder(op)
        x, old, *bias = op.inputs
        op.graph.set_inputs(op, [rotated_at_run_time(build, x, to_table), build.Transpose(rotated, perm=(1, 0)), *bias])
        op.graph.set_attribute(op, "transB", None)
        op.graph.remove_unused([old.producer])


def _smoothing_scale(head: WeightedLayer) -> Array:
    """As in SmoothQuant, the table takes over half of each large gain of the norm before the head.

    It takes none of a small gain, since undoing that would magnify the error of the rows that are looked up.
    """
    affine = norm_before(head.input)
    assert affine is not None
    gain = np.abs(affine.gain)
    typical = np.median(gain) or 1
    return np.asarray(np.sqrt(np.maximum(gain / typical, 1)), np.float32)
