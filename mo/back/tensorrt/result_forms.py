"""The ways to run what the TensorRT back end made."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

from mo.back.tensorrt.capabilities import caveats_of
from mo.back.tensorrt.cuda import compute_capability
from mo.back.tensorrt.evaluator import CannotEvaluate, evaluate_network
from mo.back.tensorrt.network import Network
from mo.back.tensorrt.runtime import Engine, has_gpu
from mo.errors import MoError, some_names
from mo.measure.inputs import InputRanges
from mo.measure.runtime import CannotRun, Values
from mo.ops.families.generators import is_random
from mo.transform import Context
from mo.verify.result_form import ResultForm, Runnable, optimized_graph
from mo.verify.tolerances import FP32, TF32


def engine_subjects(context: Context, network: Network, build: Callable[[], memoryview]) -> Iterator[ResultForm]:
    """Made-up inputs are drawn for each profile. The user's own run in whichever takes them."""
    if len(network.profiles) == 1 or context.options.verify_inputs is not None:
        yield from _subjects(context, network, build, None)
        return
    once = functools.cache(build)
    for index in range(len(network.profiles)):
        yield from (dataclasses.replace(x, profile=index) for x in _subjects(context, network, once, index))


def _subjects(
    context: Context, network: Network, build: Callable[[], memoryview], profile: int | None
) -> Iterator[ResultForm]:
    def by_model_names(results: Values) -> Values:
        return {name: results[own] for name, own in network.output_names.items() if own in results}

    @contextlib.contextmanager
    def on_gpu() -> Iterator[Runnable]:
        serialized = build()
        with _refusals(unsupported=False):
            engine = Engine(serialized, profile)
        with contextlib.closing(engine):
            yield _refusals(unsupported=False)(lambda feed: by_model_names(engine.run(feed)))

    def evaluate(feed: Values) -> Values:
        with _refusals(unsupported=True):
            return by_model_names(evaluated(network, feed))

    limits, doubts = InputRanges(network.profiles[profile or 0], network.shape_values), _narrowing_doubts(context)
    doubts += tuple(caveats_of(context).doubts)
    graph = dataclasses.replace(optimized_graph(context), limits=limits)
    on_cpu = ResultForm(
        "the TensorRT network as defined, evaluated on the CPU,",
        lambda: contextlib.nullcontext(evaluate),
        "the built engine was not run, so TensorRT's kernels were not checked",
        doubts=doubts,
        limits=limits,
        made_from=graph,
    )
    if has_gpu():
        precision = TF32 if network.allows_tf32 else FP32
        run = ResultForm(
            "the engine, run on the GPU,", on_gpu, doubts=doubts, limits=limits, precision=precision, made_from=on_cpu
        )
        yield from beside_a_gpu(context, network, run, on_cpu, compute_capability())
    else:
        yield on_cpu
    caveat = "neither the TensorRT network nor the built engine was checked"
    yield dataclasses.replace(optimized_graph(context) if profile is None else graph, caveat=caveat, is_stand_in=True)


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
        return [dataclasses.replace(run, must_run=True)]
    remedy = "for a card that TensorRT-RTX does not list, install the extra 'tensorrt'"
    if int(gpu) < network.least_capability:
        remedy = f"its fp8 or fp4 tensors need {network.least_capability / 10} or later"
    caveat = (
        f"the engine was not built for this GPU, of compute capability {gpu[:-1]}.{gpu[-1]}, and does not run on it; "
        + remedy
    )
    return [run, dataclasses.replace(on_cpu, caveat=caveat, is_stand_in=True)]


def evaluated(network: Network, feed: Values) -> Values:
    """By the engine's names for its outputs."""
    return evaluate_network(network.trt, network.network, feed, network.opaque_weights, not network.edition.is_rtx)


@contextlib.contextmanager
def _refusals(unsupported: bool) -> Iterator[None]:
    try:
        yield
    except (CannotEvaluate, MoError) as error:
        raise CannotRun(" ".join(str(error).split()), unsupported) from error
