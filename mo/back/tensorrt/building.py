"""From a network to a serialized engine."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

from mo.back.tensorrt.cuda import has_gpu
from mo.back.tensorrt.heap import return_freed_memory
from mo.back.tensorrt.log import capturing_messages, discard_logged_errors, raising_logged_errors
from mo.back.tensorrt.network import Network
from mo.back.tensorrt.profile import ShapeRange
from mo.back.tensorrt.statistics import statistics_in
from mo.back.tensorrt.timing_cache import timing_cache
from mo.errors import MoError, UsageError
from mo.options import Options

_AUX_STREAMS = 2  # each takes scratch memory of its own, 8 MB on RTX
_LOOP_HINT = (
    "\n  TensorRT fails so when a shape inside a loop may change from trip to trip. If the number of trips follows from"
    "\n  an input, fix that with --input, and the loop is unrolled."
)

Progress: TypeAlias = Callable[[str, int, int], None]
"""Takes the name of a phase of the build, how many of its steps are done, and how many it has."""


def build_with_progress(network: Network, options: Options) -> memoryview:
    """`build_engine`, with the builder's phases in the log, from which the terminal draws its progress."""
    log = logging.getLogger("mo")

    def progress(phase: str, done: int, steps: int) -> None:
        log.debug("building the engine: %s, %d of %d", phase, done, steps, extra={"is_stage": True})

    log.info("building the engine")
    return build_engine(network, options, progress)


def build_engine(network: Network, options: Options, progress: Progress | None = None) -> memoryview:
    """What the builder said of the engine is left in the network's `statistics`."""
    monitor = _monitor(network.trt, progress)
    explain = functools.partial(_explain, network)
    return_freed_memory()
    with raising_logged_errors(network.trt, explain):
        config = _configure(network, options)
        config.progress_monitor = monitor
    try:
        with timing_cache(network.edition, config, options.timing_cache), capturing_messages(network.trt) as messages:
            engine = _built(network, config, explain)
    finally:
        if monitor.failure is not None:  # what TensorRT logs then is only that it was stopped
            raise monitor.failure
    network.statistics = statistics_in(messages, len(network.profiles))
    return memoryview(engine)


def _built(network: Network, config: Any, explain: Callable[[str], str]) -> Any:
    with raising_logged_errors(network.trt, explain):
        engine = network.builder.build_serialized_network(network.network, config)
        if engine is not None and network.edition.logs_skipped_tactics_as_errors:
            discard_logged_errors(network.trt)
    if engine is None:
        raise MoError(f"{network.edition} built no engine and gave no reason\n  --log_level DEBUG shows its log.")
    return engine


def _profile(network: Network, shapes: Mapping[str, ShapeRange]) -> Any:
    profile = network.builder.create_optimization_profile()
    shapes, values = network.by_engine_names(shapes), network.by_engine_names(network.shape_values)
    for index in range(network.network.num_inputs):
        tensor = network.network.get_input(index)
        if tensor.name in values:
            profile.set_shape_input(tensor.name, *map(list, values[tensor.name]))
        elif -1 in tuple(tensor.shape):
            if tensor.name not in shapes:
                raise MoError(f"input '{tensor.name}' has dynamic dims, but no entry in the network's `profile`")
            profile.set_shape(tensor.name, *shapes[tensor.name])
    return profile


def _configure(network: Network, options: Options) -> Any:
    if (options.refit or options.strip_weights) and not has_gpu():
        raise UsageError(f"--refit and --strip_weights need a GPU to build on, even with {network.edition}")
    config = network.builder.create_builder_config()
    for shapes in network.profiles:
        config.add_optimization_profile(_profile(network, shapes))
    if options.workspace is not None:
        config.set_memory_pool_limit(network.trt.MemoryPoolType.WORKSPACE, options.workspace)
    if options.optimization_level is not None:
        config.builder_optimization_level = options.optimization_level
    if options.compute_capability:
        _require_capable_gpus(network, options.compute_capability)
        network.edition.set_compute_capabilities(config, options.compute_capability)
    config.max_aux_streams = _AUX_STREAMS if options.max_aux_streams is None else options.max_aux_streams
    flags = network.trt.BuilderFlag
    for flag, is_set in (
        (flags.REFIT, options.refit),
        (flags.STRIP_PLAN, options.strip_weights),
        (flags.VERSION_COMPATIBLE, options.version_compatible),
        (flags.EXCLUDE_LEAN_RUNTIME, options.version_compatible and network.edition.is_rtx),  # RTX has no lean runtime
    ):
        if is_set:
            config.set_flag(flag)
    if not network.allows_tf32:
        config.clear_flag(flags.TF32)
    config.profiling_verbosity = network.trt.ProfilingVerbosity.DETAILED  # or the log does not list the kernels
    return config


def _require_capable_gpus(network: Network, capabilities: tuple[str, ...]) -> None:
    least = network.least_capability
    if too_old := [int(gpu) for gpu in capabilities if gpu.isdigit() and int(gpu) < least]:
        raise UsageError(
            f"--compute_capability {too_old[0] / 10}: the model's fp8 or fp4 tensors need {least / 10} or later\n"
            "  Leave that GPU out, or quantize the float model with --quantize int8."
        )


def _monitor(trt: ModuleType, progress: Progress | None) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.steps: dict[str, int] = {}
            self.failure: BaseException | None = None

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self.steps[phase] = steps
            self.step_complete(phase, -1)

        def step_complete(self, phase: str, step: int) -> bool:
            try:
                if progress:
                    progress(phase, step + 1, self.steps.get(phase, 0))
            except BaseException as error:  # TensorRT would swallow it, Ctrl-C included
                self.failure = error
            return self.failure is None

        def phase_finish(self, phase: str) -> None:
            self.steps.pop(phase, None)

    return Monitor()


def _explain(network: Network, message: str) -> str:
    """TensorRT's message, headed by the source nodes of the layers that it mentions."""
    mentioned = [name for name in network.origins if name in message]
    whole = [name for name in mentioned if re.search(rf"(?<![\w/.]){re.escape(name)}(?![\w/#])", message)]
    origins = list(dict.fromkeys(network.origins[name] for name in whole))
    where = f" at {' to '.join(origins[:2])}" if origins else ""
    has_loop = any(origin.startswith(("Loop ", "Scan ")) for origin in network.origins.values())
    hint = _LOOP_HINT if has_loop and not origins and message.startswith("Assertion") else ""
    return f"{network.edition} cannot build the engine{where}:\n  {message}{hint}"
