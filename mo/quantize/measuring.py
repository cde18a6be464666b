"""How far an edited copy of the graph is from the float one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from mo.graph import Data, Graph, Op
from mo.measure.error_stats import ErrorStats
from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import Values
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.families.generators import is_random
from mo.ops.record import Trait, has_trait
from mo.quantize.samples import Samples, run_on
from mo.transform import Context

Errors = dict[str, ErrorStats]
"""By output."""


class Meter:
    """One changed choice of a TopK or the like reorders all that follows, and a random draw differs anyway.

    So the copy is given the float graph's choices and draws, and the scores that it would choose by count as outputs.
    """

    def __init__(self, context: Context, reference: GraphCopy, samples: Samples) -> None:
        self._context, self._reference, self._samples = context, reference, samples
        graph = context.model.graph
        ops = [op for op in graph.ops if reference.has(op) and (_chooses(op) or is_random(op))]
        self._pinned = [x for op in ops for x in op.outputs if x.user_count and x.dtype and _is_pinned(x, op)]
        self.chosen_outputs = _outputs_after(self._pinned, graph)
        self.choosers = [op for op in ops if _chooses(op) and _scores(op)]
        self._ends = [end.name for end in graph.outputs if end.data not in self._pinned]
        self._wanted = self._watch(reference)
        self._choices = [reference.watch(reference.twin(data)) for data in self._pinned]
        self._runtime: Executable

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._reference.executable() as self._runtime:
            yield

    def errors(
        self,
        edit: Callable[[GraphCopy], Sequence[Values] | None],
        numbers: Collection[int],
        doing: str,
        optimized: bool = False,
    ) -> list[Errors]:
        """On these samples. `edit` may return values for inputs that it added, and each set of those is measured."""
        probe, fed = GraphCopy(self._context), []
        for data in map(probe.twin, self._pinned):
            fed.append(given := probe.add_input(data.dtype, data.shape))
            probe.graph.replace_uses(data, given)
        got = self._watch(probe)
        settings = edit(probe) or [{}]
        found = [{label: ErrorStats() for label in got} for _ in settings]
        executable = probe.executable()
        with executable.as_deployed() if optimized else executable as runtime:
            for sample in self._samples.pick(numbers, doing):
                wanted = run_on(self._runtime, sample, [*self._wanted.values(), *self._choices])
                choices = {data.name: wanted[name] for data, name in zip(fed, self._choices, strict=True)}
                for setting, errors in zip(settings, found, strict=True):
                    values = runtime.run(sample.feed | choices | setting, list(got.values()))
                    for label, fidelity in errors.items():
                        fidelity.add(values[got[label]], wanted[self._wanted[label]])
        return found

    def _watch(self, probe: GraphCopy) -> dict[str, str]:
        names = {name: name for name in self._ends}
        scores = ((op, at, data) for op in self.choosers for at, data in _scores(probe.twin(op)).items())
        return names | {f"input {at} of {op}": probe.watch(data) for op, at, data in scores}


def watch_before_choices(probe: GraphCopy) -> list[str]:
    """The names of the outputs that follow from no choice, and of the scores that choices go by."""
    choosers = [op for op in probe.graph.ops if _chooses(op) and _scores(op)]
    reached = _reached([data for op in choosers for data in op.outputs], probe.graph)
    ends = [end.name for end in probe.graph.outputs if end.data not in reached]
    return ends + [probe.watch(data) for op in choosers for data in _scores(op).values() if data not in reached]


def _outputs_after(starts: list[Data], graph: Graph) -> list[str]:
    reached = _reached(starts, graph)
    return [end.name for end in graph.outputs if end.data in reached]


def _reached(starts: list[Data], graph: Graph) -> set[Data]:
    reached = set(starts)
    for op in graph.ops:
        if not reached.isdisjoint(op.reads):
            reached.update(op.outputs)
    return reached


def _chooses(op: Op) -> bool:
    is_discrete = any(data.dtype and data.dtype.is_integer for data in op.outputs)
    is_search = has_trait(op, Trait.STEPS | Trait.COMPARISON) and not has_trait(
        op, Trait.ELEMENTWISE | Trait.QUANTIZATION
    )
    return is_discrete and is_search


def _scores(op: Op) -> dict[int, Data]:
    return {at: x for at, x in enumerate(op.inputs[:2]) if x.dtype and x.dtype.is_float and not x.is_constant}


def _is_pinned(data: Data, op: Op) -> bool:
    return is_random(op) or op.type == SELECT_DETECTIONS or bool(data.dtype and data.dtype.is_integer)


def worst_noise(errors: Errors) -> float:
    return max((each.noise for each in errors.values()), default=0)
