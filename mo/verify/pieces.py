"""Checking the models piece by piece. Each piece gets the same values in both, so ties break alike and errors do not
pile up.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mo.graph.tensor import Array
from mo.measure.difference import TensorDiff
from mo.measure.runtime import CannotRun, Values
from mo.verify.comparison import Comparison
from mo.verify.model_pair import ModelPair, Override, Scenario
from mo.verify.pairing import Pair, Role, sizes_in

_MOST_ROUNDS, _MOST_CLOSER_LOOKS = 6, 2
_MADE_UP_REACH = {False: 40, True: 12}  # by whether it is in 16 bits; e to twice that is still a float32
_SHARE_OF_ZEROS = 0.03


@dataclass(frozen=True)
class Observation:
    """One run of both models, with as many inner tensors as it could afford."""

    scenario: Scenario
    pairs: list[Pair]
    wanted: Values
    got: Values
    gaps: dict[Pair, TensorDiff]


@dataclass(frozen=True)
class Piecewise(Observation):
    differing: list[Pair]  # the ends of the pieces that compute something else, in order
    is_settled: bool  # if not, these are only where the differences begin


class Pieces:
    """It learns where the models are best cut, so that later scenarios take fewer runs than the first."""

    def __init__(self, bench: ModelPair, comparison: Comparison) -> None:
        self._bench, self._comparison = bench, comparison
        self.refuted: set[Pair] = set()  # those whose name is all that they share
        self._spread: list[Pair] = []  # over the whole model
        self._closer: list[Pair] = []  # within pieces that differed

    def chosen(self, scenario: Scenario) -> list[Pair]:
        """The tensors to look at. They stay the same while the sizes allow, since others mean loading again."""
        bench, pairing = self._bench, self._bench.pairing
        sizes = sizes_in(scenario.trial.feed, bench.graph)
        self._spread = self._spread or pairing.affordable(pairing.pairs, sizes)
        found = {
            *pairing.affordable(self._spread, sizes, 2),
            *pairing.affordable(self._closer, sizes, 4),
        } - self.refuted
        found |= {*bench.probes, *scenario.given}
        return [pair for pair in pairing.pairs if pair in found]

    def observe(self, scenario: Scenario, wanted: Values, got: Values) -> Observation:
        """`wanted` and `got` are from earlier runs, and serve if they hold enough. CannotRun if a model refuses."""
        pairs = self.chosen(scenario)
        if not all(pair.source in wanted and pair.result in got for pair in pairs):
            wanted = self._bench.run_source(scenario, pairs)
            got = self._bench.run_result(scenario, wanted, pairs)
        self._comparison.align([pair for pair in pairs if pair not in scenario.given], wanted, got)
        return self._compared(scenario, pairs, wanted, got)

    def _compared(self, scenario: Scenario, pairs: list[Pair], wanted: Values, got: Values) -> Observation:
        gaps = self._comparison.gaps([*pairs, *self._bench.outputs], wanted, got, scenario.is_extreme)
        return Observation(scenario, pairs, wanted, got, gaps)

    def check(self, whole: Observation) -> Piecewise | None:
        """None if the models cannot be cut, or cannot be run so.

        A piece that differs is cut finer, which shows where, or that it only magnifies rounding. Where a tensor
        differs and its readers do too, although they were given the same values, the models only use one name for two
        things, and the pieces on both sides are checked as one.
        """
        found, merged = None, set[Pair]()
        with contextlib.suppress(CannotRun):
            for turn in range(_MOST_ROUNDS if self._bench.can_cut else 0):
                if (seen := self._cut(whole, merged)) is None:
                    break
                failing = [x for x, gap in seen.gaps.items() if gap.wrong and (x.is_decisive or x not in merged)]
                theirs, ours = self._bench.pairing.pieces(list(seen.scenario.given), failing)
                read = {pair: (theirs[pair] | ours[pair]).intersection(failing) for pair in failing}
                first = [pair for pair in failing if not read[pair]]
                doubtful = set(first).intersection(itertools.chain(*read.values())) | self._undone(whole, failing)
                doubtful = doubtful.intersection(seen.scenario.given).difference(whole.scenario.given)
                found = Piecewise(**vars(seen), differing=first, is_settled=not doubtful)
                if turn < _MOST_CLOSER_LOOKS and self._look_closer(seen, first):
                    whole = self.observe(whole.scenario, whole.wanted, whole.got)
                elif doubtful:
                    merged |= doubtful
                else:
                    self.refuted |= {
                        pair for pair in merged if seen.gaps.get(pair, TensorDiff(1)).wrong and not failing
                    }
                    break
        return found

    def _cut(self, whole: Observation, merged: set[Pair]) -> Observation | None:
        """Both models, with the result's own values wherever they can be cut."""
        given: dict[Pair, Override] = {}
        for pair in whole.pairs:
            if pair in whole.gaps and pair.role is not Role.FOREIGN and pair not in whole.scenario.given:
                values = self._comparison.given(pair, whole.wanted[pair.source], whole.got[pair.result])
                given |= {pair: values} if values else {}
        if not given:
            return None
        given = {pair: values for pair, values in given.items() if pair not in merged}
        scenario = replace(whole.scenario, given={**whole.scenario.given, **given})
        wanted = self._bench.run_source(scenario, whole.pairs)
        # The runtime passes float32 between fp16 ops, so there a reader did not get what the run showed.
        is_as_before = all(x.source.dtype == x.result.dtype != np.float16 for x in given.values())
        is_as_before &= not self._bench.unrunnable
        got = whole.got if is_as_before else self._bench.run_result(scenario, wanted, whole.pairs)
        return self._compared(scenario, whole.pairs, wanted, got)

    def _look_closer(self, seen: Observation, ends: list[Pair]) -> bool:
        """Choose the tensors within the pieces that lead to `ends`. False if there are no more to afford."""
        pairing, cuts = self._bench.pairing, {pair.result for pair in seen.scenario.given if pair not in ends}
        inside = pairing.result.behind((pair.result for pair in ends), stops_at=cuts.__contains__)
        known = {*seen.pairs, *self.refuted, *self._closer}
        sizes = sizes_in(seen.scenario.trial.feed, self._bench.graph)
        more = pairing.affordable((x for x in pairing.pairs if x.result in inside and x not in known), sizes)
        self._closer += more
        return not set(more).isdisjoint(self.chosen(seen.scenario))

    def _undone(self, whole: Observation, failing: Iterable[Pair]) -> set[Pair]:
        """The tensors whose difference a later piece makes up for: it differs alone, and agrees in the whole."""
        agreeing = {pair.result for pair, gap in whole.gaps.items() if not gap.wrong}
        flow = self._bench.pairing.result
        ends = [flow.producer[x.result] for x in failing if x.result in agreeing and x.result in flow.producer]
        behind = flow.behind((name for node in ends for name in node.reads), stops_at=agreeing.__contains__)
        return {pair for pair in whole.gaps if pair.result in behind and pair.result not in agreeing}

    def disturbed(self, natural: Observation, agreeing: Iterable[Pair]) -> Scenario | None:
        """A scenario in which the layers give numbers that their inputs might never bring, far to both sides.

        Only a layer's result will do, since a rule may rely on the range of any other, as of a Relu's.
        """
        pairing = self._bench.pairing
        cuts = [pair for pair in agreeing if pair.role is Role.LAYER and natural.got[pair.result].size]
        # Both models must reach each tensor from the same cuts, or made-up values would break what ties them together.
        while True:
            theirs, ours = pairing.pieces(cuts, [*cuts, *self._bench.probes, *self._bench.outputs])
            if not (unshared := {cut for end in ours for cut in theirs[end] ^ ours[end]}):
                break
            cuts = [pair for pair in cuts if pair not in unshared]
        sizing, given, rng = pairing.behind_sizes(cuts), {}, np.random.default_rng(0)
        for pair in cuts:
            values = natural.got[pair.result]
            reach = _MADE_UP_REACH[self._comparison.precision(pair).has_sixteen_bits]
            values = values if pair in sizing else _wide_values(values, reach, rng)
            if both := self._comparison.given(pair, natural.wanted[pair.source], values):
                given[pair] = both
        if sizing.issuperset(cuts) or len(given) < len(cuts):
            return None
        return replace(natural.scenario, given=given, is_disturbed=True, remark=", and made-up results of the layers")


def _wide_values(like: Array, reach: float, rng: np.random.Generator) -> Array:
    """The cube of a uniform draw, so that small sizes are there too."""
    draws = rng.random(like.size, np.float32)
    draws *= 2
    draws -= 1
    values = draws * draws
    is_zero = values < _SHARE_OF_ZEROS**2
    values *= draws
    values *= reach
    values[is_zero] = 0
    return values.reshape(like.shape).astype(like.dtype, copy=False)
