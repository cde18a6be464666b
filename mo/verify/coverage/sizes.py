"""Take each length past the limits that either model has for it, and to the end of its declared range."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from mo.graph.dims import Symbol
from mo.measure.inputs import Sizes
from mo.measure.inputs.cost_estimator import MILLISECOND
from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun
from mo.measure.sample import Sample
from mo.verify.coverage.obligations import SizeLimit, size_limits
from mo.verify.coverage.piece import Piece, Subgraph, random_values
from mo.verify.coverage.proto_index import Depends, ProtoIndex
from mo.verify.coverage.runner import Runner, label_of
from mo.verify.model_pair import Scenario
from mo.verify.pairing import TensorPair

_PIECES_BUDGET = 4000 * MILLISECOND  # for all of them
_WHOLE_BUDGET = 30_000 * MILLISECOND  # for a run of the whole model, once a piece differs
_CHEAP_RUN = 20 * MILLISECOND
_MAX_SYMBOLS = 4
_MAX_PROBES = 4
_LARGEST_PROBE = 256  # beyond this, a length is extrapolated
_FIRST_STEP = 64  # a multiple of the usual strides


def cover_sizes(runner: Runner) -> None:
    if not runner.samples.open_dims:
        return
    coverage = _SizeCoverage(runner)
    for model in (runner.source, runner.result):
        for limit in size_limits(model):
            coverage.pass_limit(limit, model)
    coverage.reach_upper_bounds()


class _SizeCoverage:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._samples = runner, runner.samples
        self._budget = _PIECES_BUDGET
        self._pieces: dict[TensorPair, Piece | None] = {}  # by its end; None if it is the same in both models
        self._limits_done: set[Hashable] = set()
        self._agreed: set[Hashable] = set()  # kinds of piece, each with sizes
        self._whole_outcomes: dict[Hashable, bool] = {}  # by sizes

    def pass_limit(self, limit: SizeLimit, model: ProtoIndex) -> None:
        runner = self._runner
        is_kept = limit.stands_alone and runner.is_kept(limit.node, model)
        # The end of a table is tried even if the table is kept, since what computes its indices may have changed.
        if (is_kept and not (limit.is_table_end and limit.growing)) or self._is_on_fixed_axis(limit, model):
            return
        pieces = self._changed_pieces(runner.ends_after(limit.node, model))
        key = (model is runner.source, limit.node.type, limit.constant, limit.axis, *(x.kind for x in pieces))
        if not pieces or key in self._limits_done:
            return
        self._limits_done.add(key)
        lengths = self._lengths_at(limit, model)
        outcomes = []
        for symbol, length in lengths.items():
            if limit.is_table_end and model is runner.source:
                options = [length, *self._less_other_lengths(symbol, length)]
            else:
                # A length just past a window changes too few values to show, and the limit itself tells < from <=.
                self._try_first_accepted(pieces, symbol, [length], only_if_cheap=True)
                options = [length + max(length // 8, 3), length + 1, length]
            outcomes.append(self._try_first_accepted(pieces, symbol, options, only_if_cheap=is_kept))
        if lengths and not any(outcomes) and not is_kept:
            symbol, length = next(iter(lengths.items()))
            needed = length if limit.is_table_end else length + 1
            at = self._samples.axis_of(symbol)
            if runner.evidence.largest_size(at) < needed:
                runner.evidence.unmet.append(
                    f"{label_of(limit.node)} has a limit that axis {at.axis} of '{at.input}' reaches at {needed}, "
                    "which was too costly to try; give an input of that size with --verify_inputs, or a range that "
                    "ends below it in --input"
                )

    def reach_upper_bounds(self) -> None:
        """Where the whole model was too costly at the end of a range, run each piece that computes with a size."""
        runner = self._runner
        bounds = {
            symbol: high
            for symbol, high in self._samples.upper_bounds.items()
            if runner.evidence.largest_size(self._samples.axis_of(symbol)) < high
        }
        if not bounds:
            return
        ends = (
            end
            for model in (runner.source, runner.result)
            for node in model.nodes
            if model.depends[node.results[0]] is Depends.ON_VALUES
            and any(model.depends[name] is Depends.ON_SIZES for name in node.reads)
            for end in runner.ends_after(node, model)
        )
        pieces = self._changed_pieces(ends)
        open_dims = self._samples.open_dims
        for symbol in bounds:
            for sizes in self._samples.sizes_at_upper_bound(symbol):
                chosen = symbol if symbol in open_dims else max(open_dims, key=sizes.values.__getitem__)
                if all(self._meet(x, chosen, sizes, self._budget) for x in pieces):
                    runner.evidence.piece_shapes.append(sizes.shapes)
                    break

    def _is_on_fixed_axis(self, limit: SizeLimit, model: ProtoIndex) -> bool:
        """It saves a probe for most Slices, which split channels."""
        if limit.axis is None:
            return False
        if limit.axis != 0 and not self._samples.open_lengths:
            return True
        if model is self._runner.source and self._runner.config.is_third_party:  # its names are not the result's
            return False
        data = self._runner.models.pairing.data.get(limit.growing)
        shape = data.shape if data else None
        return bool(shape and -len(shape) <= limit.axis < len(shape) and isinstance(shape[limit.axis], int))

    def _changed_pieces(self, ends: Iterable[TensorPair]) -> list[Piece]:
        """One of each kind."""
        by_kind: dict[Hashable, Piece] = {}
        for end in ends:
            if end not in self._pieces:
                new = self._runner.piece(end)
                self._pieces[end] = None if new.is_the_same_in_both else new
            if piece := self._pieces[end]:
                by_kind.setdefault(piece.kind, piece)
        return list(by_kind.values())

    def _less_other_lengths(self, symbol: Symbol, length: int) -> list[int]:
        """A decoder's cache and its new tokens share a table."""
        usual = self._samples.usual_sizes.values
        return [length - usual[other] for other in self._samples.open_lengths if other is not symbol]

    def _try_first_accepted(
        self, pieces: Sequence[Piece], symbol: Symbol, lengths: Iterable[int], only_if_cheap: bool
    ) -> bool:
        """False if it is too costly. If the source takes none of the lengths, there is nothing to check."""
        for length in lengths:
            sizes = self._samples.sizes_with(symbol, length)
            if sizes is None:
                continue
            budget = self._budget / 40 if only_if_cheap else self._budget
            outcomes = [self._meet(piece, symbol, sizes, budget) for piece in pieces]
            if False in outcomes:
                return False
            if None not in outcomes:
                self._runner.evidence.piece_shapes.append(sizes.shapes)
                break
        return True

    def _meet(self, piece: Piece, symbol: Symbol, sizes: Sizes, budget: float) -> bool | None:
        """True if the models agree there, False if that is too costly to tell, and None if the source refuses."""
        runner, key = self._runner, (piece.kind, sizes.key)
        if sizes.key in self._whole_outcomes:
            return self._whole_outcomes[sizes.key] or None
        if key in self._agreed:
            return True
        # The whole models are loaded already. A piece that holds a body is often most of the model.
        whole_work = self._samples.work(sizes)
        runs_whole = whole_work <= _CHEAP_RUN or (piece.has_bodies and whole_work <= budget)
        work = whole_work if runs_whole else piece.work(sizes)
        if work > budget:
            return False
        self._budget -= work
        try:
            sample = self._samples.sample_at(sizes)
        except CannotRun:
            return False
        if not runs_whole:
            with contextlib.closing(piece), contextlib.suppress(CannotRun):
                if piece.agrees(sample.feed, random_values(piece.cuts, sizes), runner.comparator):
                    self._agreed.add(key)
                    return True
                self._judge_shortest_that_differs(piece, symbol, sizes)
        if whole_work > _WHOLE_BUDGET:
            return False
        self._whole_outcomes[sizes.key] = runner.judge_whole(Scenario(sample, is_costly=not runs_whole))
        if self._whole_outcomes[sizes.key] and whole_work <= _CHEAP_RUN and _has_floats(sample):
            runner.judge_whole(Scenario(self._samples.spiked_sample_at(sizes)))
        return self._whole_outcomes[sizes.key] or None

    def _judge_shortest_that_differs(self, piece: Piece, symbol: Symbol, sizes: Sizes) -> None:
        """Halve the length while the piece still differs, since the whole models show a fault far sooner there."""
        shortest = None
        length = sizes.values[symbol] // 2
        while length > self._samples.usual_sizes.values[symbol] and (half := self._samples.sizes_with(symbol, length)):
            sample = self._samples.sample_at(half)
            if piece.agrees(sample.feed, random_values(piece.cuts, half), self._runner.comparator):
                break
            shortest = half
            length //= 2
        if shortest is not None and self._samples.work(shortest) <= _WHOLE_BUDGET:
            self._runner.judge_whole(Scenario(self._samples.sample_at(shortest), is_costly=True))

    def _lengths_at(self, limit: SizeLimit, model: ProtoIndex) -> dict[Symbol, int]:
        """For each open dim that moves the node towards its limit, the size at which it gets there."""
        symbols = self._samples.open_dims[:_MAX_SYMBOLS]
        if limit.growing and limit.node.results[0] not in model.owner:
            with contextlib.suppress(CannotRun), contextlib.closing(_Probe(self._runner, limit, model)) as probe:
                return {symbol: length for symbol in symbols if (length := probe.length_at_limit(symbol))}
        return dict.fromkeys(self._samples.open_lengths[:_MAX_SYMBOLS], limit.constant)


def _has_floats(sample: Sample) -> bool:
    return any(isinstance(values, np.ndarray) and values.dtype.kind == "f" for values in sample.feed.values())


class _Probe:
    """Computes just the operands of a node, and finds the size at which they reach its limit by the secant method."""

    def __init__(self, runner: Runner, limit: SizeLimit, model: ProtoIndex) -> None:
        self._runner, self._limit = runner, limit
        self._is_source = model is runner.source
        cuts = {cut.source if self._is_source else cut.result: cut for cut in runner.cuts}
        self._subgraph = Subgraph(model, list(dict.fromkeys(filter(None, (limit.growing, limit.bound)))), cuts)
        self._executable = self._subgraph.executable(runner.models)
        self._side = 0  # the sign of `growing - bound` at the usual sizes
        self._usual_gap = self._gap(runner.samples.usual_sizes)

    def length_at_limit(self, symbol: Symbol) -> int | None:
        samples = self._runner.samples
        length, gap = samples.usual_sizes.values[symbol], self._usual_gap
        wanted = min(length + _FIRST_STEP, samples.upper_bound(symbol))
        found = None
        for _ in range(_MAX_PROBES):
            sizes = samples.sizes_with(symbol, int(wanted))
            if gap <= 0 or sizes is None or sizes.values[symbol] == length:
                break
            new_length, new_gap = sizes.values[symbol], self._gap(sizes)
            if new_gap >= gap:
                break
            found = math.ceil(new_length + new_gap * (new_length - length) / (gap - new_gap))
            if new_gap <= 0 or found > _LARGEST_PROBE:
                break
            length, gap, wanted = new_length, new_gap, found
        return found

    def _gap(self, sizes: Sizes) -> float:
        """How far the node is from its limit. It is zero or less once it has reached that."""
        runner, limit = self._runner, self._limit
        feed = runner.samples.sample_at(sizes).feed
        if self._is_source:
            feed = runner.models.reference.adapter.source_inputs(feed)
        at_cuts = random_values(self._subgraph.cuts.values(), sizes)
        feed = feed | {name: at_cuts[cut] for name, cut in self._subgraph.cuts.items()}
        values = self._executable.trace(feed, Instrumentation())
        if any(name not in values for name in self._subgraph.ends):
            raise CannotRun("it depends on an op that nothing can run")
        growing = values[limit.growing]
        if limit.axis is not None:
            return float(limit.constant - growing.shape[limit.axis])
        if not limit.bound:
            return float(limit.constant - growing.max(initial=0))
        differences = np.subtract(growing, values[limit.bound], dtype=np.float64)
        if not differences.size:
            return 0
        self._side = self._side or (1 if differences.max() > 0 else -1)
        return float((self._side * differences).min())

    def close(self) -> None:
        self._executable.close()
