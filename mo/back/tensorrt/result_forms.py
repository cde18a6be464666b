"""The forms in which an engine is verified: on a GPU if there is one, else its network on the CPU, else the graph."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from mo.back.tensorrt.capabilities import caveats_of
from mo.back.tensorrt.cuda import compute_capability
from mo.back.tensorrt.executables import EngineExecutable, NetworkExecutable, SerializedEngine
from mo.back.tensorrt.network import Network
from mo.back.tensorrt.runtime import has_gpu
from mo.errors import some_names
from mo.measure.inputs import InputRanges
from mo.ops.families.generators import is_random
from mo.transform import Context
from mo.verify.result_form import ResultForm, optimized_graph
from mo.verify.tolerances import FP32, TF32


def engine_forms(context: Context, network: Network, file: Path | None) -> list[ResultForm]:
    """Inputs are generated for each optimization profile. The user's own run in whichever takes them."""
    engine = SerializedEngine(network, context.options, file)
    if len(network.profiles) == 1 or context.options.no_generated_inputs:
        return _forms(context, engine, None)
    profiles = range(len(network.profiles))
    return [replace(form, profile=index) for index in profiles for form in _forms(context, engine, index)]


def _forms(context: Context, engine: SerializedEngine, profile: int | None) -> list[ResultForm]:
    network = engine.network
    ranges = InputRanges(network.profiles[profile or 0], network.shape_values)
    graph = replace(optimized_graph(context), input_ranges=ranges)
    on_cpu = ResultForm(
        "the TensorRT network as defined",
        NetworkExecutable(network),
        "evaluated on the CPU",
        caveat="the built engine was not run, so TensorRT's kernels were not checked",
        doubts=(*_narrowing_doubts(context), *caveats_of(context).doubts),
        input_ranges=ranges,
        made_from=graph,
    )
    forms = [on_cpu]
    if has_gpu():
        on_gpu = ResultForm(
            "the engine",
            EngineExecutable(engine, profile if context.options.verify_inputs is None else None),
            "run on the GPU",
            doubts=on_cpu.doubts,
            input_ranges=ranges,
            precision=TF32 if network.allows_tf32 else FP32,
            made_from=on_cpu,
        )
        forms = beside_a_gpu(context, network, on_gpu, on_cpu, compute_capability())
    last_resort = optimized_graph(context) if profile is None else graph
    caveat = "neither the TensorRT network nor the built engine was checked"
    return [*forms, replace(last_resort, caveat=caveat, is_stand_in=True)]


def _narrowing_doubts(context: Context) -> tuple[str, ...]:
    """A model uses float64 where float32 is too coarse for some inputs, which need not be among those tried."""
    if not (nodes := list(dict.fromkeys(caveats_of(context).narrowed_nodes))):
        return ()
    return (
        f"the float64 arithmetic of {some_names(nodes)} is done in float32, which is wrong for values that need more "
        "than 7 digits, such as integers beyond 2^24; to keep it exact, cut it off with --input or --output",
    )


def beside_a_gpu(context: Context, network: Network, run: ResultForm, on_cpu: ResultForm, gpu: str) -> list[ResultForm]:
    """An engine must run on a GPU that it was built for. If it does not run on another, it is not verified in full."""
    graph, options = context.model.graph, context.options
    is_packed = any(x.dtype and x.dtype.bits < 8 for x in (*graph.inputs, *(end.data for end in graph.outputs)))
    if options.strip_weights or is_packed or any(map(is_random, graph.walk())):  # it cannot give the source's numbers
        return [on_cpu]
    if network.edition.runs_on(gpu, options.compute_capability, network.least_capability):
        return [replace(run, must_run=True)]
    remedy = "for a card that TensorRT-RTX does not list, install the extra 'tensorrt'"
    if int(gpu) < network.least_capability:
        remedy = f"its fp8 or fp4 tensors need {network.least_capability / 10} or later"
    caveat = (
        f"the engine was not built for this GPU, of compute capability {gpu[:-1]}.{gpu[-1]}, and does not run on it; "
        + remedy
    )
    return [run, replace(on_cpu, caveat=caveat, is_stand_in=True)]
