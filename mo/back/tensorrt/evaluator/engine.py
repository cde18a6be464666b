"""Evaluate a network on demand, from its outputs back, so that a branch that is not taken is not run."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array, widen
from mo.back.tensorrt.evaluator.frame import Steps, ValueScope
from mo.back.tensorrt.evaluator.layer import KERNELS, CannotEvaluate, NetworkLayer, NetworkTensor
from mo.back.tensorrt.evaluator.limits import data_centre_objection
from mo.back.tensorrt.evaluator.loops import iterate, run_loop
from mo.back.tensorrt.evaluator.reader import NetworkDefinition, NetworkReader


def evaluate_network(
    trt: ModuleType,
    network: Any,
    feeds: Mapping[str, Array],
    opaque_weights: Mapping[str, Array] = MappingProxyType({}),
    is_data_centre: bool = False,
) -> dict[str, Array]:
    """The outputs of an INetworkDefinition by name, or CannotEvaluate."""
    return evaluate_definition(read_network(trt, network, opaque_weights, is_data_centre), feeds)


def read_network(
    trt: ModuleType, network: Any, opaque_weights: Mapping[str, Array], is_data_centre: bool
) -> NetworkDefinition:
    """The network as it is now. Reading may take longer than evaluating, and one reading serves any number of feeds.

    `trt` is the module that made the network. `opaque_weights` has, by layer name, the arrays of the constant layers
    whose type TensorRT does not hand back: bf16, fp8, int4, fp4 and e8m0. With `is_data_centre`, the network is held
    to the limits of that edition.
    """
    graph = NetworkReader(trt, network, opaque_weights).read()
    if is_data_centre:
        for layer in graph.layers:
            if objection := data_centre_objection(layer):
                raise CannotEvaluate(f"{layer}: in the data-centre edition {objection}")
    return graph


def evaluate_definition(graph: NetworkDefinition, feeds: Mapping[str, Array]) -> dict[str, Array]:
    root = ValueScope()
    for tensor in graph.inputs:
        root.store(tensor, _fed(tensor, feeds))
    # Overflow and 0/0 give what they give on a GPU: infinities and NaNs.
    with np.errstate(all="ignore"):
        for assertion in graph.assertions:
            _run(root, assertion)
        for tensor in graph.outputs:
            if tensor.producer is not None and tensor not in root.values:
                _run(root, tensor.producer)
    # Copies, since a result may be a view of weights that are freed with the network.
    return {tensor.name: root.values[tensor].astype(tensor.dtype, order="C") for tensor in graph.outputs}


def _fed(tensor: NetworkTensor, feeds: Mapping[str, Array]) -> Array:
    if tensor.name not in feeds:
        raise CannotEvaluate(f"input '{tensor.name}' has no value")
    value = np.asarray(feeds[tensor.name])
    if value.dtype != tensor.dtype or not tensor.fits(value.shape):
        raise CannotEvaluate(
            f"input '{tensor.name}' takes {tensor.dtype}{list(tensor.shape)}, not {value.dtype}{list(value.shape)}"
        )
    return widen(value)


def _run(frame: ValueScope, goal: NetworkLayer) -> None:
    """Evaluate a layer, and first whatever it turns out to need."""
    stack = [(frame, goal, _evaluate(frame, goal))]
    waiting = {(frame, goal)}
    while stack:
        frame, layer, steps = stack[-1]
        try:
            needed = next(steps, None)
        except Exception as error:  # also NumPy's own complaints, such as a reshape that these feeds make impossible
            raise CannotEvaluate(f"{layer}: {str(error) or type(error).__name__}") from error
        if needed is None:
            stack.pop()
            waiting.remove((frame, layer))
        elif needed in waiting:
            raise CannotEvaluate(f"{needed[1]}: it depends on its own result")
        else:
            stack.append((*needed, _evaluate(*needed)))
            waiting.add(needed)


def _evaluate(frame: ValueScope, layer: NetworkLayer) -> Steps[None]:
    results: Array | tuple[Array, ...]
    if layer.kind == "LOOP_OUTPUT":
        assert layer.loop is not None
        yield from run_loop(frame, layer.loop)
        return
    if layer.kind == "ITERATOR":
        results = yield from iterate(frame, layer)
    elif layer.kind == "CONDITIONAL_OUTPUT":
        condition = yield from frame.read(layer, 2)
        results = yield from frame.read(layer, 0 if condition else 1)
    else:
        inputs = []
        for index, tensor in enumerate(layer.inputs):
            inputs.append(None if tensor is None else (yield from frame.read(layer, index)))
        results = KERNELS[layer.kind](layer, *inputs)
    for tensor, result in zip(layer.outputs, results if isinstance(results, tuple) else (results,), strict=True):
        frame.store(tensor, tensor.accept(result))
