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
    return build.reshape(float_product(build, blocks, matrix, "rotation"), shape(x), near=[x])


def float_product(build: Builder, x: Data, matrix: Array, name: str) -> Data:
    """A MatMul that will not be quantized."""
    product = build.MatMul(x, matrix)
    assert product.producer is not None
    product.producer.name = f"{build.name}/{name}"
    RunTimeRotations.of(build.context).add(product.producer)
    return product
