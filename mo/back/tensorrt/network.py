"""From a lowered graph to a live TensorRT network."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from mo.back.tensorrt.capabilities import caveats_of
from mo.back.tensorrt.conversion import convert_scope
from mo.back.tensorrt.editions import LEAST_CAPABILITIES, Edition, installed_edition
from mo.back.tensorrt.layers import Layers
from mo.back.tensorrt.log import logger, raising_logged_errors
from mo.back.tensorrt.plugins import load_plugins
from mo.back.tensorrt.preflight import obstacles
from mo.back.tensorrt.profile import ShapeRange, profiles, value_ranges
from mo.back.tensorrt.statistics import EngineStatistics
from mo.errors import MoError, UsageError
from mo.graph import Data, Dim, Graph, dtypes
from mo.graph.tensor import Array
from mo.options import Options
from mo.options.recording import recorded_flags
from mo.transform import Context
from mo.version import __version__

Value = TypeVar("Value")


@dataclass(repr=False)
class Network:
    """A network that may be edited before it is built."""

    edition: Edition
    builder: Any
    network: Any
    profiles: list[dict[str, ShapeRange]]  # in each, the shapes of every input by name
    shape_values: dict[str, ShapeRange] = field(default_factory=dict)  # the values of the inputs that decide shapes
    opaque_weights: dict[str, Array] = field(default_factory=dict)  # those that TensorRT does not hand back, by layer
    origins: dict[str, str] = field(default_factory=dict)  # by layer name, the op that it was made for
    output_names: dict[str, str] = field(default_factory=dict)  # by the model's name for an output, the engine's
    input_names: dict[str, str] = field(default_factory=dict)  # likewise, where --rename changed them
    allows_tf32: bool = True
    statistics: EngineStatistics | None = None  # of the engine that was last built

    @property
    def profile(self) -> dict[str, ShapeRange]:
        """The first, and most often the only one."""
        return self.profiles[0]

    def by_engine_names(self, by_input: Mapping[str, Value]) -> dict[str, Value]:
        """`profiles`, `shape_values` and the verifier's feeds go by the source's names for the inputs."""
        return {self.input_names.get(name, name): value for name, value in by_input.items()}

    @property
    def trt(self) -> ModuleType:
        return self.edition.trt

    @property
    def least_capability(self) -> int:
        """The compute capability that its types need, such as 89 for fp8, or 0."""
        tensors = [self.network.get_input(index) for index in range(self.network.num_inputs)]
        for layer in map(self.network.get_layer, range(self.network.num_layers)):
            tensors += map(layer.get_output, range(layer.num_outputs))
        return max((LEAST_CAPABILITIES.get(tensor.dtype.name, 0) for tensor in tensors), default=0)

    def description(self, options: Options) -> dict[str, Any]:
        """Of the engine that was last built."""
        assert self.statistics is not None
        capabilities = self.edition.gpus(options.compute_capability, self.least_capability)
        gpus = [x if x == "current" else f"{x[:-1]}.{x[-1]}" for x in capabilities]
        return {"edition": str(self.edition), "compute_capabilities": gpus, **self.statistics._asdict()}


def make_network(context: Context) -> Network:
    edition = installed_edition()
    graph = context.model.graph
    load_plugins(context.options.plugins)
    _preflight(context)
    if context.options.timing_cache and not edition.has_timing_cache:
        context.warn(f"--timing_cache does nothing here: {edition} times no kernels while it builds")
    new_names = context.interface.new_names
    input_names = {data.name: new_names.get(data.name, data.name) for data in graph.inputs}
    output_names = _output_names(context, list(input_names.values()))
    with raising_logged_errors(edition.trt, lambda logged: f"{edition} cannot make the network:\n  {logged}"):
        builder = edition.trt.Builder(logger(edition.trt))
        names = [*input_names.values(), *output_names.values()]
        net = Layers(edition, edition.create_network(builder), names)
        net.network.name = f"mo {__version__} {recorded_flags(context.options)}"  # an engine has no other metadata
        inputs = _add_inputs(graph, input_names, net)
        convert_scope(graph, net)
        # A model may list an output twice, and an engine has it once.
        for name, data in {output.port.name: output.data for output in graph.outputs}.items():
            _mark_output(data, output_names[name], net)
        counts = {name: math.prod(x.shape) for name, x in zip(input_names, inputs, strict=True) if x.is_shape_tensor}
    # The network points into its weights, and may outlive all else that is made here.
    weakref.finalize(net.network, net.kept.clear)
    shapes = profiles(context, counts)
    values = value_ranges(context, counts)
    allows_tf32 = not (context.options.no_tf32 or caveats_of(context).needs_full_float32)
    return Network(
        edition,
        builder,
        net.network,
        shapes,
        values,
        net.opaque_weights,
        net.origins,
        output_names,
        input_names,
        allows_tf32,
    )


def _output_names(context: Context, inputs: list[str]) -> dict[str, str]:
    """An engine needs a name for each of its tensors, while a model may give an input back under its own."""
    graph, new_names = context.model.graph, context.interface.new_names
    names = {end.port.name: new_names.get(end.port.name, end.port.name) for end in graph.outputs}
    taken = {*names.values(), *inputs}
    for name in (data.name for data in graph.inputs if data.name in names):
        while names[name] in taken:
            names[name] += "_out"
        taken.add(names[name])
        context.warn(f"'{name}' is both an input and an output, so the engine's output is named '{names[name]}'")
    return names


def _preflight(context: Context) -> None:
    if not (found := obstacles(context)):
        return
    try:
        profiles(context)
    except UsageError as error:
        found.append(str(error))
    listed = "".join("\n- " + paragraph for paragraph in found)
    raise MoError(f"{installed_edition()} cannot take this model:{listed}")


def _add_inputs(graph: Graph, input_names: dict[str, str], net: Layers) -> list[Any]:
    tensors = []
    names: dict[Dim, str] = {}
    for data in graph.inputs:
        assert data.shape is not None and data.dtype is not None
        shape = [size if isinstance(size, int) else -1 for size in data.shape]
        tensor = net.network.add_input(input_names[data.name], net.edition.data_type(data.dtype), shape)
        for axis, size in enumerate(data.shape):
            if not isinstance(size, int):
                # TensorRT takes dims of one name to be equal, so only those that provably are may share one.
                label = str(size) if str(size) not in names.values() else f"{size}#{len(names)}"
                tensor.set_dimension_name(axis, names.setdefault(size, label))
        net.define(data, tensor)
        tensors.append(tensor)
    return tensors


def _mark_output(data: Data, name: str, net: Layers) -> None:
    with net.naming(name, f"output '{name}'"):
        is_bytes = data.is_constant and data.dtype in (dtypes.UINT8, dtypes.INT8)  # no constant layer gives these
        if is_bytes:
            as_floats = net.tensor(net.cast(data, dtypes.FLOAT32))
            tensor = net.cast(as_floats, net.dtype(data))
        else:
            tensor = net.tensor(data)
        if tensor.is_network_input or tensor.is_network_output or (data.is_constant and not is_bytes):
            tensor = net.add("identity", tensor)
    tensor.name = name
    net.network.mark_output(tensor)
