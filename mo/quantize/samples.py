"""The samples to calibrate on and those that are held out, and the graph's inner values for each."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from mo.errors import MORE_MEMORY, MoError
from mo.graph import Data
from mo.graph.tensor import Array
from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun, OutOfMemory, Values
from mo.measure.sample import Sample
from mo.transform import Context

log = logging.getLogger("mo")
_HELD_OUT_EVERY, _MOST_HELD_OUT = 4, 64
_BAR = 20


@dataclass(frozen=True)
class Samples:
    """They are read anew for each pass, and never held."""

    read: Callable[[], Iterable[Sample]]
    calibrating: Collection[int] = ()
    held_out: Collection[int] = ()
    is_real: bool = True

    @staticmethod
    def split(read: Callable[[], Iterable[Sample]]) -> Samples:
        """A lone sample has to serve both ends."""
        count = sum(1 for _ in read())
        held = range(_HELD_OUT_EVERY - 1, count, _HELD_OUT_EVERY)
        held_out = set(held[:: -(-len(held) // _MOST_HELD_OUT) or 1]) or {count - 1}
        return Samples(read, set(range(count)) - held_out or held_out, held_out)

    @staticmethod
    def all_held_out(read: Callable[[], Iterable[Sample]], is_real: bool) -> Samples:
        return Samples(read, (), range(min(sum(1 for _ in read()), _MOST_HELD_OUT)), is_real)

    def pick(self, numbers: Collection[int], doing: str) -> Iterator[Sample]:
        chosen = (sample for number, sample in enumerate(self.read()) if number in numbers)
        log.info("quantizing: %s", doing)
        for done, sample in zip(range(len(numbers)), chosen, strict=False):
            bar = "#" * (_BAR * done // len(numbers))
            log.debug("[%-*s] %d/%d %s", _BAR, bar, done, len(numbers), doing, extra={"is_stage": True})
            yield sample

    def observe(self, context: Context, tensors: Iterable[Data], doing: str) -> Iterator[dict[Data, Array]]:
        """The values of these tensors, for each sample to calibrate on."""
        probe = GraphCopy(context)
        names = {data: probe.watch(probe.twin(data)) for data in dict.fromkeys(tensors)}
        if not names or not self.calibrating:
            return
        with probe.executable() as runtime:
            for sample in self.pick(self.calibrating, doing):
                values = run_on(runtime, sample, list(names.values()))
                yield {data: values[name] for data, name in names.items()}


def run_on(runtime: Executable, sample: Sample, outputs: list[str], settings: Values | None = None) -> Values:
    try:
        return runtime.run(sample.feed | (settings or {}), outputs)
    except CannotRun as refusal:
        if refusal.unsupported:
            raise
        remedy = "Give inputs that the model takes, such as indices within its tables."
        if refusal.is_crash:
            remedy = "If the model has a Loop, give inputs on which it ends sooner."
        raise MoError(f"the model does not run on the data in {sample.label}: {refusal}\n  {remedy}") from refusal


@contextlib.contextmanager
def needing_runtime() -> Iterator[None]:
    try:
        yield
    except OutOfMemory as refusal:
        raise MoError(f"cannot quantize the model: {refusal}\n  {MORE_MEMORY}") from refusal
    except CannotRun as refusal:
        raise MoError(
            f"quantizing measures the model on ONNX Runtime, which cannot run it: {refusal}\n"
            "  If one op is the cause, cut the model before it with --output."
        ) from refusal
