"""Einsum of one or two operands, as Transposes, sums and one MatMul."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from mo.export.substitutes.search import substitute_for
from mo.graph import Data, Dim, Op, dims
from mo.ops.operands import require, shape
from mo.ops.record import record_of
from mo.transform import Builder


class _Term(NamedTuple):
    """A tensor, with the equation's label for each of its axes."""

    data: Data
    labels: list[Hashable]

    def sizes(self, labels: Sequence[Hashable]) -> list[Dim]:
        return [shape(self.data)[self.labels.index(label)] for label in labels]

    def summed_to(self, build: Builder, kept: Collection[Hashable]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        data = build.ReduceSum(self.data, axes, keepdims=0) if axes else self.data
        return _Term(data, [label for label in self.labels if label in kept])

    def ordered(self, build: Builder, labels: list[Hashable]) -> Data:
        if labels == self.labels:
            return self.data
        return build.Transpose(self.data, perm=[self.labels.index(label) for label in labels])

    def as_matrices(self, build: Builder, batch: list[Hashable], rows: list[Hashable], columns: list[Hashable]) -> Data:
        sizes = (*self.sizes(batch), dims.product(self.sizes(rows)), dims.product(self.sizes(columns)))
        return build.reshape(self.ordered(build, [*batch, *rows, *columns]), sizes)


@substitute_for("Einsum", floats_only=True)
def _einsum(op: Op, build: Builder) -> Data:
    axes = record_of(op).axes
    assert axes is not None
    operands, (result,) = axes.labels(op)
    terms = [_Term(data, list(labels)) for data, labels in zip(op.inputs, operands, strict=True)]
    takes_diagonal = any(len(set(labels)) < len(labels) for labels in operands)
    require(len(terms) <= 2 and not takes_diagonal)
    if len(terms) == 1:
        return terms[0].summed_to(build, result).ordered(build, list(result))
    left = terms[0].summed_to(build, {*result, *terms[1].labels})
    right = terms[1].summed_to(build, {*result, *terms[0].labels})
    return _product(build, left, right, result).ordered(build, list(result))


def _product(build: Builder, left: _Term, right: _Term, result: Sequence[Hashable]) -> _Term:
    """Summed over the labels that `result` lacks. Batch axes stay apart, so that they broadcast as in the Einsum."""
    batch = [label for label in result if label in left.labels and label in right.labels]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    summed = [label for label in left.labels if label not in result]
    require(left.sizes(summed) == right.sizes(summed))  # a MatMul would not broadcast these
    product = build.MatMul(
        left.as_matrices(build, batch, rows, summed), right.as_matrices(build, batch, summed, columns)
    )
    sizes = (*shape(product)[:-2], *left.sizes(rows), *right.sizes(columns))
    return _Term(build.reshape(product, sizes, [left.data, right.data]), [*batch, *rows, *columns])
