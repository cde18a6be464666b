"""The one way to run a model."""

from __future__ import annotations

import abc
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import Values

if TYPE_CHECKING:
    from typing_extensions import Self


class Executable(abc.ABC):
    """A model in a form that can be loaded, run and timed: an ONNX file, a graph, a TensorRT network or an engine.

    A `with` block loads it, and frees it at the end. It may be loaded again after that. Whatever the runtime refuses,
    the model or a set of inputs, raises CannotRun.
    """

    @abc.abstractmethod
    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        """Run the model as it is, and return all of its outputs or those that are named."""

    def trace(self, feed: Values, instrumentation: Instrumentation) -> Values:
        """Run it with inner tensors exposed or overridden, and return every tensor that can be computed.

        A form that cannot be edited, such as an engine, ignores the instrumentation and gives just its outputs.
        """
        return self.run(feed)

    def time(self, feed: Values, runs: int) -> list[float]:
        """The seconds that each of so many runs takes. The first includes any warming up."""
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            self.run(feed)
            seconds.append(time.perf_counter() - start)
        return seconds

    def as_deployed(self) -> Executable:
        """The same model as users load it, with the runtime's own optimizer on."""
        return self

    def for_timing(self, threads: int) -> Executable:
        """As deployed, on so many threads, and with the memory arena that other sessions do without.

        On one thread, `time` then gives CPU time, which other work on the machine disturbs far less.
        """
        return self.as_deployed()

    def kernel_times(self, feed: Values) -> dict[str, float]:
        """The seconds of one run by the kind of kernel, if the runtime can tell."""
        return {}

    def executed_nodes(self, feed: Values) -> set[str]:
        """The names of the nodes that one run executes, if the runtime can tell."""
        return set()

    def load(self) -> None:  # noqa: B027 - some forms have nothing to load
        """Load it now, so that a model that the runtime refuses is not taken for refused inputs."""

    def close(self) -> None:  # noqa: B027
        """Free its memory and its temporary files."""

    def __enter__(self) -> Self:
        try:
            self.load()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
