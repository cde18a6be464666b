"""Read the part of an INetworkDefinition that its outputs and assertions depend on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from mo.back.tensorrt.evaluator import layers as _layers  # noqa: F401  (registers the kernels)
from mo.back.tensorrt.evaluator.dtypes import DTYPES, Array
from mo.back.tensorrt.evaluator.layer import API_CLASSES, CannotEvaluate, NetworkLayer, NetworkLoop, NetworkTensor

_LOOP_CLASSES = {
    "TRIP_LIMIT": "ITripLimitLayer",
    "ITERATOR": "IIteratorLayer",
    "RECURRENCE": "IRecurrenceLayer",
    "LOOP_OUTPUT": "ILoopOutputLayer",
}
_CONDITIONAL_CLASSES = {"CONDITION": "IConditionLayer", "CONDITIONAL_OUTPUT": "IIfConditionalOutputLayer"}


@dataclass
class NetworkDefinition:
    inputs: list[NetworkTensor]
    outputs: list[NetworkTensor]
    assertions: list[NetworkLayer]
    layers: list[NetworkLayer]


class NetworkReader:
    def __init__(self, trt: ModuleType, network: Any, opaque_weights: Mapping[str, Array]) -> None:
        self.trt = trt
        self.network = network
        self.opaque_weights = opaque_weights
        self.classes = API_CLASSES | _LOOP_CLASSES | _CONDITIONAL_CLASSES
        self.producers: dict[str, NetworkLayer] = {}
        self.tensors: dict[str, NetworkTensor] = {}
        self.reached: set[NetworkLayer] = set()
        self.unread: list[NetworkLayer] = []
        # Keyed by TensorRT's objects, since loops and conditionals may share a name.
        self.loops: defaultdict[Any, NetworkLoop] = defaultdict(NetworkLoop)
        self.controls: defaultdict[Any, list[NetworkLayer]] = defaultdict(list)

    def read(self) -> NetworkDefinition:
        network = self.network
        layers = [self.index(network.get_layer(index)) for index in range(network.num_layers)]
        assertions = [layer for layer in layers if layer.kind == "ASSERTION"]
        for assertion in assertions:
            self.reach(assertion)
        outputs = [self.tensor(network.get_output(index)) for index in range(network.num_outputs)]
        while self.unread:
            self.connect(self.unread.pop())
        for loop in self.loops.values():
            _mark_interior(loop)
        for tensor in outputs:
            tensor.is_output = True
            if tensor.loops:
                raise CannotEvaluate(f"{tensor.producer}: its result leaves a loop other than by a loop output")
        inputs = [tensor for tensor in self.tensors.values() if tensor.producer is None]
        return NetworkDefinition(inputs, outputs, _leave_to_loops(assertions), [x for x in layers if x in self.reached])

    def index(self, api: Any) -> NetworkLayer:
        # On activation and pooling layers `api.type` is the op.
        kind = self.trt.ILayer.type.fget(api).name
        layer = NetworkLayer(api.name, kind, api, opaque_weights=self.opaque_weights.get(api.name))
        if kind in self.classes:
            api.__class__ = getattr(self.trt, self.classes[kind])
        if kind == "TRIP_LIMIT":
            self.controls[api.loop].append(layer)
        elif kind == "CONDITION":
            self.controls[api.conditional].append(layer)
        for index in range(api.num_outputs):
            self.producers[api.get_output(index).name] = layer
        return layer

    def tensor(self, api: Any) -> NetworkTensor:
        name = api.name
        if name not in self.tensors:
            producer = self.producers.get(name)
            if producer is None:
                self.tensors[name] = _declared(api, None)
            else:
                self.reach(producer)
        return self.tensors[name]

    def reach(self, layer: NetworkLayer) -> None:
        if layer in self.reached:
            return
        if layer.kind not in self.classes:
            raise CannotEvaluate(f"{layer}: layers of this type cannot be evaluated on the CPU")
        self.reached.add(layer)
        self.unread.append(layer)
        layer.outputs = [_declared(layer.api.get_output(index), layer) for index in range(layer.api.num_outputs)]
        self.tensors.update((tensor.name, tensor) for tensor in layer.outputs)

    def connect(self, layer: NetworkLayer) -> None:
        inputs = [layer.api.get_input(index) for index in range(layer.api.num_inputs)]
        if layer.kind == "CONDITIONAL_OUTPUT":
            # The condition becomes a third input, after the two branches.
            inputs += [condition.api.get_input(0) for condition in self.controls[layer.api.conditional]]
        elif layer.kind in _LOOP_CLASSES:
            layer.loop = self.loops[layer.api.loop]
            layer.loop.boundary.append(layer)
            for limit in self.controls[layer.api.loop]:
                self.reach(limit)
        layer.inputs = [None if api is None else self.tensor(api) for api in inputs]
        for index, tensor in enumerate(layer.inputs):
            if tensor is not None:
                tensor.uses.append((layer, index))


def _declared(api: Any, producer: NetworkLayer | None) -> NetworkTensor:
    try:
        return NetworkTensor(api.name, DTYPES[api.dtype.name], tuple(api.shape), producer)
    except (RuntimeError, ValueError, KeyError) as error:
        owner = producer or f"input '{api.name}'"
        raise CannotEvaluate(f"{owner}: TensorRT gives its result no valid shape and type") from error


def _mark_interior(loop: NetworkLoop) -> None:
    """TensorRT does not say what is inside a loop: it is whatever follows from its iterators and recurrences."""
    pending = [tensor for layer in loop.boundary if layer.kind != "LOOP_OUTPUT" for tensor in layer.outputs]
    nested = {loop}
    while pending:
        tensor = pending.pop()
        if loop in tensor.loops:
            continue
        tensor.loops.add(loop)
        for user, _ in tensor.uses:
            if user.loop is None:
                pending += user.outputs
            elif user.loop not in nested:
                nested.add(user.loop)
                pending += [output for layer in user.loop.boundary for output in layer.outputs]


def _leave_to_loops(assertions: list[NetworkLayer]) -> list[NetworkLayer]:
    """Hand each assertion to the innermost loop around it, and return those outside all loops."""
    outside = []
    for assertion in assertions:
        if loops := assertion.input(0).loops:
            max(loops, key=_depth).assertions.append(assertion)
        else:
            outside.append(assertion)
    return outside


def _depth(loop: NetworkLoop) -> int:
    return max(len(tensor.loops) for layer in loop.boundary for tensor in layer.outputs)
