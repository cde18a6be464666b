"""Holding what inference says of a model against what a run of it gave."""

import numpy as np

from mo.front.onnx.loader import load_onnx
from mo.graph import dims, dtypes
from mo.ops.inference import infer_graph


def inferred(model):
    graph = load_onnx(model, False).graph
    infer_graph(graph, learn=True)
    return graph


def assert_agrees(graph, feed, results):
    """Returns whether inference knew every dim of every result, in terms of the inputs' dims."""
    sizes, is_complete = {}, True
    fed = [(data, feed[data.name]) for data in graph.inputs if isinstance(feed.get(data.name), np.ndarray)]
    for data, array in fed:
        for dim, size in zip(data.port.shape or (), array.shape, strict=False):
            if not isinstance(dim, int):
                assert dim.atom.low <= size <= dim.atom.high, f"{dim} was wrongly learned to exclude {size}"
                sizes[dim.atom] = size
    for data, array in [*fed, *((output.data, x) for output, x in zip(graph.outputs, results, strict=True))]:
        if not isinstance(array, np.ndarray):
            continue
        assert data.dtype in (None, dtypes.from_numpy(array.dtype)), f"{data} is {array.dtype}"
        if data.shape is None:
            is_complete = False
            continue
        assert data.rank == array.ndim, f"{data} is {array.shape}"
        for dim, size in zip(data.shape, array.shape, strict=True):
            found = dims.substitute(dim, sizes)
            assert dims.equal(found, size) is not False, f"{data} is {array.shape} for {sizes}"
            is_complete &= isinstance(found, int)
        if data.symbolic is not None:
            for item, number in zip(data.symbolic.flat, array.flat, strict=True):
                assert item is None or dims.equal(dims.substitute(item, sizes), int(number)) is not False, (item, array)
    return is_complete
