"""The two ways to run what TensorRT made: its network evaluated on the CPU, and its engine on a GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mo.back.tensorrt.building import build_with_progress
from mo.back.tensorrt.evaluator import CannotEvaluate, NetworkDefinition, evaluate_definition, read_network
from mo.back.tensorrt.network import Network
from mo.back.tensorrt.runtime import Engine
from mo.errors import MoError
from mo.measure.executable import Executable
from mo.measure.runtime import CannotRun, Values
from mo.options import Options


class NetworkExecutable(Executable):
    """The network as it is defined, in NumPy. That checks the converters, and not TensorRT's kernels."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._definition: NetworkDefinition | None = None

    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        network, is_data_centre = self._network, not self._network.edition.is_rtx
        feed = network.by_engine_names(feed)
        with _refusals(unsupported=True):
            if self._definition is None:
                self._definition = read_network(network.trt, network.network, network.opaque_weights, is_data_centre)
            results = evaluate_definition(self._definition, feed)
        return _by_model_names(results, network, outputs)

    def close(self) -> None:
        self._definition = None


@dataclass
class SerializedEngine:
    """The engine in `file`, or else one that is built from the network when it is first needed."""

    network: Network
    options: Options
    file: Path | None
    _built: memoryview | None = None

    def content(self) -> memoryview:
        if self.file is not None:
            return memoryview(self.file.read_bytes())
        if self._built is None:
            self._built = build_with_progress(self.network, self.options)
        return self._built


class EngineExecutable(Executable):
    def __init__(self, serialized: SerializedEngine, profile: int | None = None) -> None:
        """Without a `profile`, each run takes the first that fits its shapes."""
        self._serialized, self._profile = serialized, profile
        self._engine: Engine | None = None

    def load(self) -> None:
        self._loaded()

    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        engine, network = self._loaded(), self._serialized.network
        with _refusals(unsupported=False):
            return _by_model_names(engine.run(network.by_engine_names(feed)), network, outputs)

    def time(self, feed: Values, runs: int) -> list[float]:
        """With the inputs already on the GPU."""
        engine = self._loaded()
        with _refusals(unsupported=False):
            return engine.time(self._serialized.network.by_engine_names(feed), runs)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def _loaded(self) -> Engine:
        if self._engine is None:
            serialized = self._serialized.content()
            with _refusals(unsupported=False):
                self._engine = Engine(serialized, self._profile)
        return self._engine


def _by_model_names(results: Values, network: Network, outputs: Sequence[str] | None) -> Values:
    names = network.output_names if outputs is None else outputs
    return {name: results[network.output_names[name]] for name in names if network.output_names[name] in results}


@contextlib.contextmanager
def _refusals(unsupported: bool) -> Iterator[None]:
    try:
        yield
    except (CannotEvaluate, MoError) as error:
        raise CannotRun(" ".join(str(error).split()), unsupported) from error
