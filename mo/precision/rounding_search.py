"""Finding the ops whose rounding to 16 bits spoils an output, as underflow and cancellation do.

One float32 copy of the graph is loaded, in which the rounding of each operand can be switched on. If an output is off
with all of them on, bisection finds the ops that do much of the damage each by itself. Error that is spread evenly over
the graph has no such op, so it keeps nothing in float32: verification reports it.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from mo.graph import Data, DType, Graph, Op, Port, dtypes
from mo.measure.dataset import GeneratedDataset
from mo.measure.difference import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCES, compare_values, has_non_finite
from mo.measure.graph_copy import GraphCopy
from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun, Values
from mo.ops.exactness import is_discontinuous_in
from mo.ops.record import Trait, has_trait
from mo.precision.measuring import given_datasets
from mo.precision.retyping import takes_only_float32
from mo.transform import Context

log = logging.getLogger("mo")

_SHARES_OF_TOLERANCE = (1 / 2, 1 / 4, 1 / 8)  # an op that causes this much alone is kept; each is tried in turn
_SHARE_OF_OUTLIERS = 0.01  # of a tensor's elements; plain rounding puts a few just outside the tolerance
_MAX_GENERATED_SAMPLES = 6
_MAX_TRIALS = 300
_FEW_OPS = 12


def find_lossy_ops(context: Context, candidates: Sequence[Op], dtype: DType, unrounded: Set[Data]) -> list[Op]:
    """Those of `candidates` that must keep float32. `unrounded` operands are ignored. It may raise CannotRun."""
    candidates = _ops_that_round(candidates)
    if not candidates:
        return []
    log.info("measuring what rounding to %s would spoil", dtype)
    with contextlib.closing(_SwitchedGraph(context, candidates, dtype, unrounded)) as graph:
        graph.load()
        search = _Search(graph, candidates, RELATIVE_TOLERANCES[dtype])
        users_datasets = given_datasets(context)
        for dataset in users_datasets:
            for sample, expected in dataset.ordinary_runs(graph.run):
                search.fit(sample.feed, expected)
        try:
            generated = GeneratedDataset.for_compile(context).ordinary_runs(graph.run)
            for sample, expected in itertools.islice(generated, _MAX_GENERATED_SAMPLES):
                search.fit(sample.feed, expected, ignores_overflow=bool(users_datasets))  # their data sets the ranges
        except CannotRun:
            if not users_datasets:
                raise
    return [op for op in candidates if op in search.kept]


def _ops_that_round(candidates: Sequence[Op]) -> list[Op]:
    """An op that only moves or compares data is converted only if one of its operands is; see `Retyper`."""
    found: dict[Op, None] = {}
    for op in candidates:
        floats = [data for data in op.inputs if data.dtype is dtypes.FLOAT32]
        if has_trait(op, Trait.READS_SHAPE) or not (floats or op.type == "Cast"):
            continue
        is_worth_a_cast = not has_trait(op, Trait.MOVES_DATA | Trait.COMPARISON)
        if is_worth_a_cast or all(x.is_constant for x in floats) or any(x.producer in found for x in floats):
            found[op] = None
    return list(found)


class _SwitchedGraph:
    """A copy of the graph that can be run as if any subset of the candidates computed in 16 bits."""

    def __init__(self, context: Context, candidates: Sequence[Op], dtype: DType, unrounded: Set[Data]) -> None:
        graph = context.model.graph
        copy = GraphCopy(context)
        may_round = set(candidates)
        # Rounding may break a tie the other way, which is no loss. So a discontinuous op is measured at its operands.
        before_ties, after_ties = _ties(graph, may_round)
        self._outputs = [output.name for output in graph.outputs if output.data not in after_ties]
        self._before_ties = [copy.watch(copy.twin(data)) for data in before_ties]
        self._after_ties = [output.name for output in graph.outputs if output.data in after_ties]
        self._rounded_by = _rounded_operands(graph, may_round, unrounded)
        self._switch_input = _add_switches(copy, list(self._rounded_by), dtype)
        self._executable = copy.executable()
        self._instrumentation = Instrumentation(rounds_to_16_bits=True)

    def load(self) -> None:
        self._executable.load(self._instrumentation)

    def run(self, feed: Values, converted: Set[Op] = frozenset()) -> Values:
        switches = np.array([not ops.isdisjoint(converted) for ops in self._rounded_by.values()], bool)
        return self._executable.trace(feed | {self._switch_input: switches}, self._instrumentation)

    def error(self, feed: Values, expected: Values, converted: Set[Op], tolerance: float) -> float:
        """The worst `_error` of an output."""
        actual = self.run(feed, converted)
        if any(
            has_non_finite(actual.get(name)) and not has_non_finite(expected.get(name)) for name in self._after_ties
        ):
            return math.inf
        errors = [_error(actual.get(name), expected.get(name), tolerance, by_slices=True) for name in self._outputs]
        errors += [
            _error(actual.get(name), expected.get(name), tolerance, by_slices=False) for name in self._before_ties
        ]
        return max(errors, default=0)

    def close(self) -> None:
        self._executable.close()


def _error(actual: Any, expected: Any, tolerance: float, by_slices: bool) -> float:
    """The relative error, but at least `tolerance` if some elements are outside that, or any is far outside."""
    diff = compare_values(actual, expected, tolerance, only_finite=True, by_slices=by_slices)
    if diff.is_discrete or diff.largest <= ABSOLUTE_TOLERANCE:
        return 0
    is_off = diff.wrong > _SHARE_OF_OUTLIERS * diff.total
    if diff.wrong and not is_off:
        is_off = compare_values(actual, expected, 3 * tolerance, only_finite=True, by_slices=by_slices).wrong > 0
    return max(diff.relative, tolerance) if is_off else diff.relative


def _rounded_operands(graph: Graph, may_round: Set[Op], unrounded: Set[Data]) -> dict[tuple[Op, int], set[Op]]:
    """For each operand, by its reader and index, the ops whose conversion rounds it: its producer and its reader."""
    found = {}
    for op in [*graph.walk(), *(output for scope in graph.scopes() for output in scope.outputs)]:
        for index, data in enumerate(op.inputs):
            ops = set()
            if data.producer is not None and data.producer in may_round:
                ops.add(data.producer)
            if op in may_round and not takes_only_float32(op, index) and data not in unrounded:
                ops.add(op)
            if ops and data.dtype is dtypes.FLOAT32 and data.container is None:
                found[op, index] = ops
    return found


def _add_switches(copy: GraphCopy, operands: Sequence[tuple[Op, int]], dtype: DType) -> str:
    """Return the name of a new input, whose elements say which of these operands are rounded.

    Each switch is an If, since most are off in a trial, and a Where would round and select all the same.
    """
    switches = copy.add_input(dtypes.BOOL, (len(operands),))
    for number, (op, index) in enumerate(operands):
        reader = copy.twin(op)
        exact = reader.inputs[index]
        on, off = (Graph(copy.context.model, reader.graph) for _ in range(2))
        inside = copy.context.builder(reader, on)
        on.add_output(inside.Cast(inside.Cast(exact, to=dtype.code), to=dtypes.FLOAT32.code), Port("rounded"))
        off.add_output(exact, Port("exact"))
        build = copy.context.builder(reader)
        is_on = build.Gather(switches, np.int64(number))
        reader.graph.set_input(reader, index, build.If(is_on, then_branch=on, else_branch=off))
    return switches.name


def _ties(graph: Graph, may_round: Set[Op]) -> tuple[list[Data], set[Data]]:
    """The rounded operands of the first discontinuous ops, and all tensors that come after such ops."""
    operands: dict[Data, None] = {}
    inexact: set[Data] = set()
    after_ties: set[Data] = set()
    for op in graph.ops:
        if has_trait(op, Trait.READS_SHAPE):
            continue
        ops = [op, *(inner for body in op.bodies for inner in body.walk())]
        reads = [data for each in ops for data in each.inputs]
        if may_round.isdisjoint(ops) and inexact.isdisjoint(reads):
            continue
        inexact.update(op.outputs)
        if not after_ties.isdisjoint(reads):
            after_ties.update(op.outputs)
        elif any(
            is_discontinuous_in(each, data) for each in ops for data in each.inputs if data.dtype is dtypes.FLOAT32
        ):
            after_ties.update(op.outputs)
            operands.update((data, None) for data in op.inputs if data in inexact and data.dtype is dtypes.FLOAT32)
    return list(operands), after_ties


class _Search:
    def __init__(self, graph: _SwitchedGraph, candidates: Sequence[Op], tolerance: float) -> None:
        self.kept: set[Op] = set()
        self._graph = graph
        self._candidates = candidates
        self._tolerance = tolerance
        self._trials_left = _MAX_TRIALS

    def fit(self, feed: Values, expected: Values, ignores_overflow: bool = False) -> None:
        """Keep more ops in float32, if that is what this sample needs."""
        remaining = [op for op in self._candidates if op not in self.kept]
        before = self._graph.error(feed, expected, set(remaining), self._tolerance)
        if before < self._tolerance / 2 or (ignores_overflow and math.isinf(before)):
            return
        found: set[Op] = set()
        for share in _SHARES_OF_TOLERANCE:
            for count, op in enumerate(self._lossy_among(remaining, feed, expected, share * self._tolerance), 1):
                # Where most ops cause a mild error each, it is the output that is sensitive, and no op is to blame.
                if before <= self._tolerance and count > max(_FEW_OPS, remaining.index(op) / 2):
                    return
                found.add(op)
            remaining = [op for op in remaining if op not in found]
            after = self._graph.error(feed, expected, set(remaining), self._tolerance)
            if after < self._tolerance / 2:
                break
        if after < self._tolerance / 2 or after < before / 2:
            self.kept |= found

    def _lossy_among(self, ops: Sequence[Op], feed: Values, expected: Values, tolerance: float) -> Iterator[Op]:
        """In their order, the ops that put an output outside `tolerance` even if no other op is converted."""
        if not ops or not self._trials_left:
            return
        self._trials_left -= 1
        if self._graph.error(feed, expected, set(ops), tolerance) < tolerance / 2:
            return
        if len(ops) == 1:
            yield ops[0]
            return
        middle = len(ops) // 2
        for half in (ops[:middle], ops[middle:]):
            yield from self._lossy_among(half, feed, expected, tolerance)
