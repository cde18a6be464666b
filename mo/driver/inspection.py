"""`--inspect`: what one needs to know of a model before choosing flags. What it advises, it has tried."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mo.back.target import target_of
from mo.back.tensorrt.target import TensorRTTarget
from mo.driver.compilation import Compilation, diagnosing_source
from mo.driver.hints import hint
from mo.errors import MoError
from mo.front.sources import load_source
from mo.graph import Graph, Tensor, dims
from mo.options import Options
from mo.options.command_line import flag_words
from mo.report.amounts import readable_count
from mo.report.census import census_of_model, readable_size
from mo.report.costs import flops, peak_activations, readable_flops
from mo.transform import Context
from mo.transform.interface import fed_inputs

_IN_MEMORY: dict[str, Any] = {"output_dir": None, "no_verify": True}
_TARGETS = ("onnx", "tensorrt")
_MOST_DENSE_BYTES = 64 << 20  # that sparse weights are expanded to


def inspection(source: Path, flags: dict[str, Any]) -> list[str]:
    """The other flags apply too, so that one can see what they would change."""
    onnx, engine = (Compilation(source, Options.parse(**flags | _IN_MEMORY | {"backend": x})) for x in _TARGETS)
    with diagnosing_source(source):
        lines, advice = list(_as_read(load_source(source, onnx.options).graph)), list[str]()
        try:
            context = onnx.run()
        except MoError as error:
            lines += ["", *_verdict("ONNX", error)]
        else:
            lines += [
                *_costs(context.model.graph),
                "",
                f"ONNX: nothing is in the way; {_count(context):,} ops are left",
            ]
            advice = [*_channels_first(onnx, context), *_batch(onnx, context), *hint(onnx, context)]
        lines += _for_engines(engine)
    return [*lines, *["", "worth trying:"] * bool(advice), *(f"  {line}" for line in advice)]


def _as_read(graph: Graph) -> Iterator[str]:
    census = census_of_model(graph.model, None)
    declared = {end.name: end.port for end in graph.outputs if end.port.shape and end.port.dtype}
    outputs = census["outputs"] | {name: f"{x.dtype}{dims.show(x.shape)}" for name, x in declared.items()}
    yield from (f"input   {name}  {kind}" for name, kind in census["inputs"].items())
    yield from (f"output  {name}  {kind}" for name, kind in outputs.items())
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
    yield f"activations {f'{peak} bytes' if peak.fixed is None else readable_size(peak.fixed)} at the peak"


def _for_engines(compilation: Compilation) -> Iterator[str]:
    try:
        TensorRTTarget.require_packages()
        yield f"TensorRT: {_try_network(compilation.run())}"
    except MoError as error:
        yield from _verdict("TensorRT", error)


def _try_network(context: Context) -> str:
    """MoError if it cannot be made. A network needs dense weights, which a tiny file can make of any size."""
    constants = _constants(context.model.graph)
    dense_bytes = sum(tensor.dtype.bytes_for(tensor.size) for tensor in constants if tensor.sparse is not None)
    if dense_bytes <= _MOST_DENSE_BYTES:
        target_of(context).prepare(context)
        return "nothing is in the way of its network; no engine was built"
    from mo.back.tensorrt.preflight import obstacles

    if found := obstacles(context):
        raise MoError("it cannot take this model:" + "".join(f"\n- {paragraph}" for paragraph in found))
    return f"it has every op; no network was made, since the sparse weights would take {readable_size(dense_bytes)}"


def _verdict(target: str, error: MoError) -> Iterator[str]:
    first, *rest = str(error).splitlines()
    yield from (f"{target}: {first}", *(f"  {line}" for line in rest))


def _count(context: Context, kind: str | None = None) -> int:
    kinds = Counter(op.type for op in context.model.graph.walk())
    return kinds[kind] if kind else kinds.total()


def _tried(compilation: Compilation, name: str, value: str) -> Iterator[tuple[str, Context]]:
    """The flag as it is typed and what it gives, unless the user chose that flag, or the model refuses it."""
    if name not in compilation.options.typed:
        with contextlib.suppress(MoError):
            trial = compilation.with_options(**{name: getattr(Options.parse(**{name: value}), name)}).run()
            yield " ".join(flag_words({name: value})), trial


def _channels_first(compilation: Compilation, context: Context) -> Iterator[str]:
    images = [data.name for data in fed_inputs(context.model.graph) if data.rank == 4]
    if images and (had := _count(context, "Transpose")):
        for flag, trial in _tried(compilation, "layout", ",".join(f"{name}(nhwc->nchw)" for name in images)):
            if (left := _count(trial, "Transpose")) < had:
                yield f"{flag} takes channels first, and leaves {left} of {had} Transposes"


def _batch(compilation: Compilation, context: Context) -> Iterator[str]:
    firsts = [data.shape[0] for data in fed_inputs(context.model.graph) if data.shape]
    if firsts and all(dims.equal(size, 1) for size in firsts):
        yield from (f"{flag} takes several samples at once" for flag, _ in _tried(compilation, "batch", "1..8"))
