"""Finding the head of a language model, and the embedding table that it may be tied to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import Graph, Tensor, dtypes
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer, find_layers
from mo.quantize.rotation.streams import LEAST_WIDTH, norm_before

_LEAST_ROWS_PER_CHANNEL = 8  # with fewer, the two float32 matrices are larger than a second table in int8
_COLUMNS_AT_ONCE = 1024
_ROUNDING = 1e-6  # of a weight that a constant was folded into, over the largest weight


class Vocabulary(NamedTuple):
    """The layers that have one matrix, with a column for each token."""

    lookups: list[WeightedLayer]  # none if the heads are not tied
    heads: dict[WeightedLayer, float]  # each with the factor by which its weights differ from the first layer's

    @property
    def head(self) -> WeightedLayer:
        return next(iter(self.heads))

    @property
    def matrix(self) -> Array:
        matrix: Array = [*self.lookups, *self.heads][0].matrix()[0]
        return matrix

    @property
    def gain(self) -> Array:
        """That of the norm before the head."""
        affine = norm_before(self.head.input)
        assert affine is not None
        return affine.gain


def find_vocabularies(graph: Graph) -> list[Vocabulary]:
    """A head is a wide layer after a norm."""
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
    tables = list(lookups.values())
    found = []
    while products:
        same = tables.pop(0) if tables else []
        first = same[0] if same else products[0]
        heads = {layer: factor for layer in products if (factor := tie_factor(first, layer))}
        if heads:
            found.append(Vocabulary(same, heads))
        products = [layer for layer in products if layer not in heads]
    return found


def tie_factor(table: WeightedLayer, head: WeightedLayer) -> float | None:
    """The number by which the table's matrix gives the head's, if there is one.

    Exporters often store the head as a transposed copy, and a scale of the logits is folded into it.
    """
    if (table.shape, table.dtype) != (head.shape, head.dtype):
        return None
    storage = {(layer.weights, layer.is_transposed, layer.op.get("alpha", 1)) for layer in (table, head)}
    if len(storage) == 1:
        return 1
    ours, theirs = table.matrix()[0], head.matrix()[0]
    factor = None
    for start in range(0, ours.shape[1], _COLUMNS_AT_ONCE):
        a, b = (matrix[:, start : start + _COLUMNS_AT_ONCE] for matrix in (ours, theirs))
        if factor in (None, 1) and np.array_equal(a, b):
            factor = 1.0
            continue
        with np.errstate(all="ignore"):
            factor = factor or float(np.abs(b).sum(dtype=np.float64) / np.abs(a).sum(dtype=np.float64))
            if not np.abs(a * factor - b).max() <= _ROUNDING * np.abs(b).max() < np.inf:
                return None
    return factor
