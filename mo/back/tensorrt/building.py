"""From a network to a serialized engine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

from mo.back.tensorrt.heap import return_freed_memory
from mo.back.tensorrt.log import raising_logged_errors
from mo.back.tensorrt.network import Network
from mo.back.tensorrt.profile import Range
from mo.errors import MoError
from mo.options import Options

_ABOUT_LOOPS = (
    "\n  TensorRT fails so when a shape inside a loop may change from trip to trip, as that of a Slice at the trip's"
    "\n  number may. Pick elements with Gather there, or unroll the loop when you export the model."
)

Progress: TypeAlias = Callable[[str, int, int], None]
"""Takes the name of a phase of the build, how many of its steps are done, and how many it has."""


def build_engine(network: Network, options: Options, progress: Progress | None = None) -> memoryview:
    monitor = _monitor(network.trt, progress)
    return_freed_memory()
    try:
        with raising_logged_errors(network.trt, lambda logged: _explain(network, logged)):
            config = _configure(network, options)
            config.progress_monitor = monitor
            engine = network.builder.build_serialized_network(network.network, config)
    finally:
        if monitor.failure is not None:  # what TensorRT logs then is only that it was stopped
            raise monitor.failure
    if engine is None:
        raise MoError(f"{network.edition} built no engine and gave no reason\n  --log_level DEBUG shows its log.")
    return memoryview(engine)


def _profile(network: Network, shapes: Mapping[str, Range]) -> Any:
    profile = network.builder.create_optimization_profile()
    for index in range(network.network.num_inputs):
        tensor = network.network.get_input(index)
        if tensor.name in network.shape_values:
            profile.set_shape_input(tensor.name, *map(list, network.shape_values[tensor.name]))
        elif -1 in tuple(tensor.shape):
            if tensor.name not in shapes:
                raise MoError(f"input '{tensor.name}' has dynamic dims, but no entry in the network's `profile`")
            profile.set_shape(tensor.name, *shapes[tensor.name])
    return profile


def _configure(network: Network, options: Options) -> Any:
    config = network.builder.create_builder_config()
    for shapes in network.profiles:
        config.add_optimization_profile(_profile(network, shapes))
    if options.workspace is not None:
        config.set_memory_pool_limit(network.trt.MemoryPoolType.WORKSPACE, options.workspace)
    if options.optimization_level is not None:
        config.builder_optimization_level = options.optimization_level
    if options.compute_capability:
        network.edition.aim_at(config, options.compute_capability)
    return config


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
    hint = _ABOUT_LOOPS if has_loop and not origins and message.startswith("Assertion") else ""
    return f"{network.edition} cannot build the engine{where}:\n  {message}{hint}"
