"""The rotations that no weight can take in, and that therefore run with the model."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.graph.tensor import Array
from mo.ops.operands import shape
from mo.transform import Builder, Context


class RunTimeRotations(set[Op]):
    """Their MatMuls. These see the outliers that they are there to spread, so they are no layers to quantize."""

    @staticmethod
    def of(context: Context) -> RunTimeRotations:
        rotations = context.results.get(RunTimeRotations)
        if rotations is None:
            rotations = RunTimeRotations()
            context.results.put(rotations)
        return rotations


def rotated_at_run_time(build: Builder, x: Data, matrix: Array) -> Data:
    """`x @ matrix`. A matrix that is smaller than the last axis of `x` multiplies each block of it."""
    *leading, width = shape(x)
    block = len(matrix)
    blocks = x if width == block else build.reshape(x, (*leading, width // block, block))
    product = build.MatMul(blocks, matrix)
    assert product.producer is not None
    product.producer.name = f"{build.name}/rotation"
    RunTimeRotations.of(build.context).add(product.producer)
    return build.reshape(product, shape(x), near=[x])


def mark_as_changed(data: Data) -> str:
    """Rename a tensor that no longer holds the source's values, so that it is not compared. Return its old name."""
    name = data.name
    data.name = f"{name}/rotated"
    return name
