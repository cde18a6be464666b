"""`--inspect`: what one needs to know of a model before choosing flags. What it advises, it has tried."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx

from mo.back.target import target_of
from mo.back.targets import target_named
from mo.driver.api import one_call, source_of
from mo.driver.compilation import Compilation
from mo.driver.diagnosis import diagnosing_source
from mo.driver.hints import attention_count, flags_for_attention, hint_lines
from mo.driver.inspecting_tensors import folded_ports, split_point_lines, tensor_lines, with_shapes
from mo.errors import MoError
from mo.front.appending import load_joined
from mo.graph import Graph, Tensor, dims
from mo.options import Options
from mo.options.combinations import TOOLCHAIN_FLAGS
from mo.options.command_line import flag_words
from mo.report.amounts import readable_count
from mo.report.census import census_of_model, readable_size
from mo.report.costs import flops, peak_activations, readable_flops
from mo.transform import Context
from mo.transform.interface import fed_inputs

_MAX_DENSE_BYTES = 64 << 20  # that sparse weights are expanded to


def inspect_model(
    input_model: str | os.PathLike[str] | onnx.ModelProto, tensors: str | Iterable[str] | None = None, **flags: Any
) -> str:
    """What `--inspect` prints, or with patterns in `tensors` what `--tensors` does. `flags` are as for a compile."""
    patterns = tensors if tensors is None or isinstance(tensors, str) else ",".join(tensors)
    with one_call(flags, Options.parse(**flags)):
        return "\n".join(inspection(source_of(input_model), flags, patterns))


def inspection(source: Path | onnx.ModelProto, flags: dict[str, Any], tensors: str | None = None) -> list[str]:
    """The other flags apply too, so that one can see what they would change."""
    for_onnx = _in_memory(source, flags, "onnx")
    for_tensorrt = _in_memory(source, flags | dict.fromkeys(TOOLCHAIN_FLAGS), "tensorrt")
    advice: list[str] = []
    with diagnosing_source(source):
        if tensors is not None:
            return tensor_lines(with_shapes(for_onnx), tensors)
        lines = list(_describe_source(load_joined(source, for_onnx.options)[0].graph))
        try:
            context = for_onnx.run()
        except MoError as error:
            lines += [*_split_points(for_onnx), "", *_refusal("ONNX", error)]
        else:
            lines += _costs(context.model.graph)
            lines += _split_points(for_onnx)
            lines += ["", f"ONNX: nothing is in the way; {_count(context):,} ops are left"]
            for advise in (_advise_channels_first, _advise_batch, _advise_attention):
                advice += advise(for_onnx, context)
        lines += _for_tensorrt(for_tensorrt)
    if advice:
        lines += ["", "worth trying:", *(f"  {line}" for line in advice)]
    return lines


def _in_memory(source: Path | onnx.ModelProto, flags: dict[str, Any], backend: str) -> Compilation:
    untimed = dict.fromkeys(("tune", "tune_budget", "benchmark", "threads"))
    options = Options.parse(**flags | untimed | {"output_dir": None, "backend": backend})
    return Compilation(source, options).with_options(no_verify=True)  # not as typed, or advised commands would have it


def _describe_source(graph: Graph) -> Iterator[str]:
    census = census_of_model(graph.model, None)
    declared = {end.name: end.port for end in graph.outputs if end.port.shape and end.port.dtype}
    outputs = census["outputs"] | {name: f"{x.dtype}{dims.show(x.shape)}" for name, x in declared.items()}
    yield from (f"input   {line}" for line in folded_ports(census["inputs"]))
    yield from (f"output  {line}" for line in folded_ports(outputs))
    yield ""
    yield "opsets      " + ", ".join(f"{domain or 'ai.onnx'} {number}" for domain, number in graph.model.opsets.items())
    yield f"ops         {sum(census['ops'].values()):,}"
    yield from (f"  {count:>7,}  {kind}" for kind, count in census["ops"].items())
    constants = _constants(graph)
    size = readable_size(sum(tensor.nbytes for tensor in constants))
    yield f"parameters  {readable_count(sum(math.prod(tensor.shape) for tensor in constants))}, in {size}"


def _constants(graph: Graph) -> set[Tensor]:
    readers = (*graph.walk(), *(end for scope in graph.scopes() for end in scope.outputs))
    return {data.tensor for op in readers for data in op.inputs if data.tensor}


def _costs(graph: Graph) -> Iterator[str]:
    peak = peak_activations(graph)
    yield f"FLOPs       {readable_flops(flops(graph))}"
    size = f"{peak} bytes" if peak.fixed is None else readable_size(peak.fixed)
    yield f"activations {size} at the peak"


def _split_points(compilation: Compilation) -> list[str]:
    try:
        return ["", *split_point_lines(with_shapes(compilation))]
    except MoError:  # the line on ONNX gives the reason
        return []


def _for_tensorrt(compilation: Compilation) -> Iterator[str]:
    try:
        target_named("tensorrt").require_packages()
        yield f"TensorRT: {_try_network(compilation.run())}"
    except MoError as error:
        yield from _refusal("TensorRT", error)


def _try_network(context: Context) -> str:
    """MoError if it cannot be made. A network needs dense weights, which a tiny file can make of any size."""
    constants = _constants(context.model.graph)
    dense_bytes = sum(tensor.dtype.bytes_for(tensor.size) for tensor in constants if tensor.sparse is not None)
    if dense_bytes <= _MAX_DENSE_BYTES:
        target_of(context).prepare(context)
        return "nothing is in the way of its network; no engine was built"
    from mo.back.tensorrt.preflight import obstacles

    if found := obstacles(context):
        raise MoError("it cannot take this model:" + "".join(f"\n- {paragraph}" for paragraph in found))
    return f"it has every op; no network was made, since the sparse weights would take {readable_size(dense_bytes)}"


def _refusal(target: str, error: MoError) -> Iterator[str]:
    first, *rest = str(error).splitlines()
    yield from (f"{target}: {first}", *(f"  {line}" for line in rest))


def _count(context: Context, kind: str | None = None) -> int:
    kinds = Counter(op.type for op in context.model.graph.walk())
    return kinds[kind] if kind else kinds.total()


def _trial(compilation: Compilation, flags: dict[str, object]) -> Context | None:
    """Compile again with these flags too. None if the model refuses them."""
    try:
        parsed = Options.parse(**flags)
        return compilation.with_options(explain=(), **{name: getattr(parsed, name) for name in flags}).run()
    except MoError:
        return None


def _advise_channels_first(compilation: Compilation, context: Context) -> list[str]:
    images = [data.name for data in fed_inputs(context.model.graph) if data.rank == 4]
    before = _count(context, "Transpose")
    if not images or not before or "layout" in compilation.options.typed:
        return []
    flags: dict[str, object] = {"layout": ",".join(f"{name}(nhwc->nchw)" for name in images)}
    trial = _trial(compilation, flags)
    if trial is None or (after := _count(trial, "Transpose")) >= before:
        return []
    return [f"{' '.join(flag_words(flags))} takes channels first, and leaves {after} of {before} Transposes"]


def _advise_batch(compilation: Compilation, context: Context) -> list[str]:
    batches = [data.shape[0] for data in fed_inputs(context.model.graph) if data.shape]
    if not batches or not all(dims.equal(size, 1) for size in batches) or "batch" in compilation.options.typed:
        return []
    flags: dict[str, object] = {"batch": "1..8"}
    if _trial(compilation, flags) is None:
        return []
    return [f"{' '.join(flag_words(flags))} takes several samples at once"]


def _advise_attention(compilation: Compilation, context: Context) -> list[str]:
    """The hint of a plain compile, but with the count and the warnings of a trial."""
    flags = flags_for_attention(context)
    if not _count(context, "Softmax") or not flags.as_typed():
        return []
    trial = _trial(compilation, flags.as_typed())
    if trial is None or (gained := attention_count(trial) - attention_count(context)) <= 0:
        return []
    warnings = [f"It would also warn: {warning}" for warning in trial.warnings if warning not in context.warnings]
    return hint_lines(context, flags, gained) + warnings
