"""The ways to run what the TensorRT back end made."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

from mo.back.tensorrt.network import Network
from mo.back.tensorrt.runtime import Engine, has_gpu
from mo.errors import MoError
from mo.ops.families.generators import is_random
from mo.run import CannotRun, Values
from mo.transform import Context
from mo.verify.inputs import Limits
from mo.verify.network import CannotEvaluate, evaluate_network
from mo.verify.subjects import Runnable, Subject, optimized_graph
from mo.verify.tolerances import TENSOR_FLOAT


def engine_subjects(context: Context, network: Network, build: Callable[[], memoryview]) -> Iterator[Subject]:
    """Made-up inputs are drawn for each profile. The user's own run in whichever takes them."""
    if len(network.profiles) == 1 or context.options.verify_inputs is not None:
        yield from _subjects(context, network, build, None)
        return
    once = functools.cache(build)
    for index in range(len(network.profiles)):
        yield from (dataclasses.replace(x, profile=index) for x in _subjects(context, network, once, index))


def _subjects(
    context: Context, network: Network, build: Callable[[], memoryview], profile: int | None
) -> Iterator[Subject]:
    def by_model_names(results: Values) -> Values:
        return {name: results[own] for name, own in network.output_names.items() if own in results}

    @contextlib.contextmanager
    def on_gpu() -> Iterator[Runnable]:
        if any(map(is_random, context.model.graph.walk())):
            raise CannotRun("its random layers cannot be pinned", unsupported=True)
        serialized = build()
        with _refusals():
            engine = Engine(serialized, profile)
        with contextlib.closing(engine):
            yield _refusals()(lambda feed: by_model_names(engine.run(feed)))

    def evaluate(feed: Values) -> Values:
        with _refusals():
            return by_model_names(evaluate_network(network.trt, network.network, feed, network.opaque_weights))

    limits = Limits(network.profiles[profile or 0], network.shape_values)
    graph = dataclasses.replace(optimized_graph(context), limits=limits)
    if has_gpu():
        yield Subject("the engine, run on the GPU,", on_gpu, limits=limits, precision=TENSOR_FLOAT, made_from=graph)
    yield Subject(
        "the TensorRT network as defined, evaluated on the CPU,",
        lambda: contextlib.nullcontext(evaluate),
        "the built engine was not run, so TensorRT's kernels were not checked",
        limits=limits,
        made_from=graph,
    )
    caveat = "neither the TensorRT network nor the built engine was checked"
    yield dataclasses.replace(optimized_graph(context) if profile is None else graph, caveat=caveat, is_stand_in=True)


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (CannotEvaluate, MoError) as error:
        raise CannotRun(" ".join(str(error).split()), unsupported=True) from error
