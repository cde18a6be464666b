"""Layers that make a tensor: constants, shapes and fills."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array, widen, working_type
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, along, kernel


@kernel("CONSTANT", "IConstantLayer")
def constant(layer: NetworkLayer) -> Array:
    output, opaque = layer.outputs[0], layer.opaque_weights
    if 0 in output.shape:
        return np.empty(output.shape, working_type(output.dtype))
    # What TensorRT holds comes first, so that the side table cannot hide wrong weights.
    if opaque is None or isinstance(layer.api.weights, np.ndarray):
        return layer.weights("weights").reshape(output.shape)
    if opaque.dtype != output.dtype:
        raise CannotEvaluate(f"its weights are {output.dtype}, but those given for it are {opaque.dtype}")
    return widen(opaque).reshape(output.shape)


@kernel("SHAPE", "IShapeLayer")
def shape(layer: NetworkLayer, x: Array) -> Array:
    return np.array(x.shape, np.int64)


@kernel("FILL", "IFillLayer")
def fill(
    layer: NetworkLayer, dims: Array | None = None, start: Array | None = None, steps: Array | None = None
) -> Array:
    api = layer.api
    if api.operation.name != "LINSPACE":
        raise CannotEvaluate("its values are random")
    sizes = layer.dims("shape", dims)
    start = np.asarray(api.alpha) if start is None else start
    steps = np.asarray(api.beta) if steps is None else steps
    if steps.size != len(sizes):
        raise CannotEvaluate(f"it has {steps.size} steps for {len(sizes)} dims")
    result = start.reshape(())
    for axis, (size, step) in enumerate(zip(sizes, steps.flat, strict=True)):
        if size < 0:
            raise CannotEvaluate(f"its shape is {sizes}")
        result = result + along(np.arange(size) * step, axis, len(sizes))
    return result.astype(working_type(layer.outputs[0].dtype))
