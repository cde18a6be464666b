"""Layers that read or write where a tensor of indices says."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, along, kernel


def _grid(shape: tuple[int, ...], rank: int) -> list[Array]:
    """Each element's own index on the first axes of a tensor of the given rank."""
    return [along(np.arange(size), axis, rank) for axis, size in enumerate(shape)]


def _within(indices: Array, length: int) -> Array:
    return (indices >= -length) & (indices < length)


@kernel("GATHER", "IGatherLayer")
def gather(layer: NetworkLayer, data: Array, indices: Array) -> Array:
    mode, batch = layer.api.mode.name, layer.api.num_elementwise_dims
    if mode == "ND":
        chosen = dict(enumerate(np.moveaxis(indices, -1, 0), batch))
        return _pick(layer, data, _grid(data.shape[:batch], indices.ndim - 1), chosen)
    axis = layer.api.axis % data.ndim
    if mode == "ELEMENT":
        return _pick(layer, data, _grid(indices.shape, indices.ndim), {axis: indices})
    # The indices' own axes replace the gathered one. The elementwise axis, if any, they share with the data.
    spread = indices.reshape(indices.shape[:batch] + (1,) * (axis - batch) + indices.shape[batch:])
    return _pick(layer, data, _grid(data.shape[:axis], spread.ndim), {axis: spread})


def _pick(layer: NetworkLayer, data: Array, grid: list[Array], chosen: dict[int, Array]) -> Array:
    """Index `data` by `chosen` on the axes that it has, and by `grid` on the others. Out of bounds lies zero."""
    index = dict(enumerate(grid))
    valid = np.array(True)
    for axis, indices in chosen.items():
        if layer.input(0).shape[axis] == -1 and (indices < 0).any():
            raise CannotEvaluate(f"TensorRT leaves a negative index undefined on axis {axis}, which is dynamic")
        valid = valid & _within(indices, data.shape[axis])
        index[axis] = indices
    if valid.all():
        return data[tuple(index.values())]
    if data.size == 0:
        data = np.zeros([max(size, 1) if axis in chosen else size for axis, size in enumerate(data.shape)], data.dtype)
    index.update({axis: np.where(valid, indices, 0) for axis, indices in chosen.items()})
    valid = valid.reshape(valid.shape + (1,) * (data.ndim - len(index)))
    return np.where(valid, data[tuple(index.values())], data.dtype.type(0))


@kernel("SCATTER", "IScatterLayer")
def scatter(layer: NetworkLayer, data: Array, indices: Array, updates: Array) -> Array:
    if layer.api.mode.name == "ND":
        index = list(np.moveaxis(indices, -1, 0))
    else:
        index = _grid(indices.shape, indices.ndim)
        index[layer.api.axis] = indices
    result = data.copy()
    result[tuple(index)] = updates
    if not np.array_equal(result[tuple(index)], updates, equal_nan=True):
        raise CannotEvaluate("it writes different values to one place, and TensorRT leaves open which one stays")
    return result


@kernel("ONE_HOT", "IOneHotLayer")
def one_hot(layer: NetworkLayer, indices: Array, values: Array, depth: Array) -> Array:
    classes = np.where(indices < 0, indices + depth.item(), indices)
    hot = classes[..., None] == np.arange(depth.item())
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, layer.api.axis)


@kernel("NON_ZERO", "INonZeroLayer")
def non_zero(layer: NetworkLayer, x: Array) -> Array:
    return np.argwhere(x).T.astype(layer.outputs[0].dtype)
