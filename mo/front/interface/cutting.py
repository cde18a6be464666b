"""`--input` and `--output`: which tensors the model starts from and ends at, and which are frozen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import onnx

from mo.errors import UsageError
from mo.front.interface import ports
from mo.front.interface.cut_points import CutPoint, find_cut_point
from mo.front.interface.freezing import frozen_constant
from mo.graph import Data, Graph, Port, dims, dtypes
from mo.graph.source_names import SourceNames
from mo.options import Options
from mo.options.inputs import InputSpec, expanded, output_and_type
from mo.transform import Context, graph_transform
from mo.transform.interface import dim_names, fed_inputs, infer_leniently


@graph_transform()
def cut_and_freeze(graph: Graph, context: Context) -> None:
    """Start at the tensors of --input and end at those of --output, and turn frozen inputs into constants."""
    options = context.options
    if not options.cuts:
        return
    known = SourceNames(graph)
    context.interface.source_inputs = {data.name: dim_names(data) for data in fed_inputs(graph)}
    requests = _requests(options, known, list(context.interface.source_inputs), context.warn)
    ends = [output_and_type(entry, known) for entry in options.output]
    output_names = _set_outputs(graph, [name for name, _ in ends], known)
    context.interface.output_types = {output_names[name]: dtypes.from_numpy(dtype) for name, dtype in ends if dtype}
    had = list(graph.inputs)
    listed: dict[Data, InputSpec] = {}
    for point, spec in sorted(requests.items(), key=lambda request: request[0].reader is None):
        if spec.value is not None:
            _feed(graph, point, frozen_constant(spec, point.data))
        elif point.data in had and point.reader is None:
            listed[point.data] = spec
        else:
            listed[_cut(graph, point, spec, context)] = spec
    order = list(requests.values())
    listed = dict(sorted(listed.items(), key=lambda item: order.index(item[1])))
    graph.model.remove_dead_ops()
    if not options.transformations_config:
        graph.model.named_constants.clear()

    is_cut = bool(options.output) or any(point.reader or point.data not in had for point in requests)
    for data in list(graph.inputs):
        if not data.user_count and data not in had:
            raise UsageError(
                f"--input: no output depends on '{listed[data].name}'\n  Leave it out, or change --output."
            )
        is_named = data in listed and (listed[data].pattern is None or not is_cut)
        if not data.user_count and not is_named and (is_cut or CutPoint(data) in requests):
            graph.remove_input(data)
            listed.pop(data, None)
    first = dict.fromkeys(data for data, spec in listed.items() if spec.pattern is None)
    graph.inputs[:] = [*first, *(data for data in graph.inputs if data not in first)]
    context.interface.listed_inputs = {data.name: spec for data, spec in listed.items()}
    context.interface.port_names = output_names | {spec.name: data.name for data, spec in listed.items()}
    infer_leniently(graph)  # the new shapes are yet to come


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
        is_paired = [len(specs) == len(options.input_shape) or spec.value is None for spec in specs]
        if sum(is_paired) != len(options.input_shape):
            raise UsageError(
                f"--input_shape expects a shape for each of the {sum(is_paired)} names in --input, "
                f"not {len(options.input_shape)}"
            )
        shapes = iter(options.input_shape)
        specs = [replace(x, shape=next(shapes)) if paired else x for x, paired in zip(specs, is_paired, strict=True)]
    requests: dict[CutPoint, InputSpec] = {}
    for spec in expanded(specs, known, inputs, "--input", warn):
        point = find_cut_point(known, spec.name, "--input", is_input=True)
        if requests.setdefault(point, spec) is not spec:
            raise UsageError(f"--input: '{requests[point].name}' and '{spec.name}' are the same tensor")
    for spec in expanded(options.freeze_placeholder_with_value, known, inputs, "--freeze_placeholder_with_value", warn):
        point = find_cut_point(known, spec.name, "--freeze_placeholder_with_value", is_input=True)
        if (earlier := requests.get(point, spec)).value not in (None, spec.value):
            raise UsageError(f"'{spec.name}' is frozen twice, at different values")
        requests[point] = replace(earlier, value=spec.value)
    return requests


def _set_outputs(graph: Graph, names: list[str], known: SourceNames) -> dict[str, str]:
    """Returns the output's name for each of `names`."""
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
    """Only fixed sizes carry over: what ties the others together is cut away."""
    shape = data.shape and tuple(x if isinstance(x, int) else dims.symbol(ports.label(x)) for x in data.shape)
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
