"""`--input` and `--output`: which tensors the model starts from and ends at, and which are frozen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import onnx

from mo.errors import UsageError
from mo.front.interface.cut_points import CutPoint, find_cut_point
from mo.front.interface.freezing import frozen_constant
from mo.front.interface.output_patterns import expanded_outputs
from mo.graph import Data, Graph, Port, dims, dtypes
from mo.graph.source_names import SourceNames
from mo.options import Options
from mo.options.inputs import InputSpec, expanded
from mo.options.outputs import output_spec
from mo.options.shapes import Sizes
from mo.transform import Context, graph_transform
from mo.transform.interface import dim_names, fed_inputs, infer_leniently


@graph_transform()
def cut_and_freeze(graph: Graph, context: Context) -> None:
    """Start at the tensors of --input and end at those of --output, and turn frozen inputs into constants."""
    options = context.options
    if not options.cuts:
        return
    interface = context.interface
    known = SourceNames(graph)
    interface.source_inputs = {data.name: dim_names(data) for data in fed_inputs(graph)}
    requests = _requests(options, known, list(interface.source_inputs), context.warn)
    cuts = {point.data for point in requests if point.reader is None and point.data.producer}
    interface.output_entries = expanded_outputs(options.output, known, cuts)
    outputs = [output_spec(entry, known) for entry in interface.output_entries]
    output_names = _set_outputs(graph, [spec.name for spec in outputs], known)
    interface.output_types = {output_names[spec.name]: dtypes.from_numpy(spec.dtype) for spec in outputs if spec.dtype}
    interface.output_indices = {output_names[spec.name]: spec.index for spec in outputs if spec.index}

    source_inputs = list(graph.inputs)
    listed = _set_inputs(graph, requests, context)
    graph.model.remove_dead_ops()
    if not options.transformations_config:
        graph.model.named_constants.clear()

    is_cut = bool(options.output) or any(point.reader or point.data not in source_inputs for point in requests)
    for data in list(graph.inputs):
        if data.user_count:
            continue
        if data not in source_inputs:
            raise UsageError(
                f"--input: no output depends on '{listed[data].name}'\n  Leave it out, or change --output."
            )
        # An unused input goes if it was frozen or the model was cut, unless --input asks for it.
        is_asked_for = data in listed and (listed[data].pattern is None or not is_cut)
        if not is_asked_for and (is_cut or CutPoint(data) in requests):
            graph.remove_input(data)
            listed.pop(data, None)

    named = dict.fromkeys(data for data, spec in listed.items() if spec.pattern is None)
    graph.inputs[:] = [*named, *(data for data in graph.inputs if data not in named)]
    interface.listed_inputs = {data.name: spec for data, spec in listed.items()}
    interface.port_names = output_names | {spec.name: data.name for data, spec in listed.items()}
    infer_leniently(graph)  # the new shapes are yet to come


def _set_inputs(graph: Graph, requests: dict[CutPoint, InputSpec], context: Context) -> dict[Data, InputSpec]:
    """Cut or freeze at each point. Return the inputs that the requests name, in the order of the requests."""
    source_inputs = list(graph.inputs)
    listed: dict[Data, InputSpec] = {}
    # Single uses come first, since a cut at the whole tensor would redirect them too.
    for point in sorted(requests, key=lambda point: point.reader is None):
        spec = requests[point]
        if spec.value is not None:
            _feed(graph, point, frozen_constant(spec, point.data))
        elif point.data in source_inputs and point.reader is None:
            listed[point.data] = spec
        else:
            listed[_cut(graph, point, spec, context)] = spec
    order = list(requests.values())
    return dict(sorted(listed.items(), key=lambda item: order.index(item[1])))


def _requests(
    options: Options, known: SourceNames, inputs: list[str], warn: Callable[[str], None]
) -> dict[CutPoint, InputSpec]:
    """--input, with what --input_shape and --freeze_placeholder_with_value add to it."""
    specs = [spec.among(known) for spec in options.input]
    if any(spec.shape is not None and spec.value is None for spec in specs):
        for flag in ("input_shape", "batch"):
            if getattr(options, flag):
                raise UsageError(f"--{flag} and shapes in --input exclude each other: give the sizes in one of them")
    if specs and options.input_shape:
        specs = _with_shapes(specs, options.input_shape)
    requests: dict[CutPoint, InputSpec] = {}
    for spec in expanded(specs, known, inputs, "--input", warn):
        point = find_cut_point(known, spec.name, "--input", is_input=True)
        if requests.setdefault(point, spec) is not spec:
            raise UsageError(f"--input: '{requests[point].name}' and '{spec.name}' are the same tensor")
    for spec in expanded(options.freeze_placeholder_with_value, known, inputs, "--freeze_placeholder_with_value", warn):
        point = find_cut_point(known, spec.name, "--freeze_placeholder_with_value", is_input=True)
        earlier = requests.get(point, spec)
        if earlier.value not in (None, spec.value):
            raise UsageError(f"'{spec.name}' is frozen twice, at different values")
        requests[point] = replace(earlier, value=spec.value)
    return requests


def _with_shapes(specs: list[InputSpec], shapes: tuple[Sizes, ...]) -> list[InputSpec]:
    """--input_shape has a shape for every entry of --input, or for every entry that is not frozen."""
    positions = [at for at, spec in enumerate(specs) if len(specs) == len(shapes) or spec.value is None]
    if len(positions) != len(shapes):
        raise UsageError(
            f"--input_shape expects a shape for each of the {len(positions)} names in --input, not {len(shapes)}"
        )
    specs = list(specs)
    for position, shape in zip(positions, shapes, strict=True):
        specs[position] = replace(specs[position], shape=shape)
    return specs


def _set_outputs(graph: Graph, names: list[str], known: SourceNames) -> dict[str, str]:
    """Make the tensors that `names` mean the outputs. Return the name of the output for each."""
    if not names:
        return {}
    old = list(graph.outputs)
    declared = {output.name: output.port for output in old}
    chosen: dict[str, str] = {}
    for name in names:
        data = find_cut_point(known, name, "--output", is_input=False).data
        port = declared.get(name) or declared.get(data.name) or _port_like(data, data.name)
        if port.name in chosen:
            raise UsageError(f"--output: '{chosen[port.name]}' and '{name}' are the same tensor")
        chosen[port.name] = name
        graph.add_output(data, replace(port, shape=None))
    for output in old:
        graph.remove_output(output)
    return {typed: name for name, typed in chosen.items()}


def _port_like(data: Data, name: str) -> Port:
    """A declaration for an inner tensor. Dynamic dims become new symbols, since what related them is cut away."""
    shape = data.shape and tuple(x if isinstance(x, int) else dims.symbol(dims.symbol_name(x)) for x in data.shape)
    proto = None if data.container is None else onnx.ValueInfoProto(type=data.container)
    return Port(name, data.dtype, shape, proto=proto)


def _cut(graph: Graph, point: CutPoint, spec: InputSpec, context: Context) -> Data:
    name = f"{point.reader.name}/placeholder_port_{point.index}" if point.reader else point.data.name
    port = _port_like(point.data, name)
    if port.dtype is None and port.proto is None:
        port = replace(port, dtype=dtypes.from_numpy(spec.dtype or "float32"))
    if port.shape is None and port.proto is None and spec.shape is None:
        context.warn(f"the shape of '{spec.name}' is not known; give it in --input, as some runtimes need its rank")
    data = graph.add_input(port)
    _feed(graph, point, data)
    return data


def _feed(graph: Graph, point: CutPoint, data: Data) -> None:
    if point.reader is None:
        graph.replace_uses(point.data, data)
    elif point.reader.is_alive:
        graph.set_input(point.reader, point.index, data)
