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
from mo.run import CannotRun, Values
from mo.run.difference import Gap
from mo.verify.bench import Bench, Given, Scenario
from mo.verify.comparison import Comparison
from mo.verify.pairing import Pair, Role, sizes_in

_MOST_ROUNDS = 4
_MADE_UP_REACH = {False: 40, True: 12}  # by whether it is in 16 bits; e to twice that is still a float32
_SHARE_OF_ZEROS = 0.03


@dataclass(frozen=True)
class Observation:
    """One run of both models, with as many inner tensors as it could afford."""

    scenario: Scenario
    pairs: list[Pair]
    wanted: Values
    got: Values
    gaps: dict[Pair, Gap]


@dataclass(frozen=True)
class Piecewise(Observation):
    differing: list[Pair]  # the ends of the pieces that compute something else, in order
    is_settled: bool  # if not, these are only where the differences begin


class Pieces:
    def __init__(self, bench: Bench, comparison: Comparison) -> None:
        self._bench, self._comparison = bench, comparison
        self.refuted: set[Pair] = set()  # those whose name is all that they share

    def observe(self, scenario: Scenario, among: Iterable[Pair] | None = None) -> Observation:
        """CannotRun if either model refuses."""
        bench = self._bench
        among = [pair for pair in (bench.pairing.pairs if among is None else among) if pair not in self.refuted]
        chosen = {*bench.pairing.affordable(among, sizes_in(scenario.trial.feed, bench.graph))}
        chosen |= {*bench.probes, *scenario.given}
        return self._run(scenario, [pair for pair in bench.pairing.pairs if pair in chosen], aligns=True)

    def _run(self, scenario: Scenario, pairs: list[Pair], aligns: bool = False) -> Observation:
        wanted = self._bench.run_source(scenario, pairs)
        got = self._bench.run_result(scenario, wanted, pairs)
        if aligns:
            self._comparison.align([pair for pair in pairs if pair not in scenario.given], wanted, got)
        gaps = self._comparison.gaps([*pairs, *self._bench.outputs], wanted, got, scenario.is_extreme)
        return Observation(scenario, pairs, wanted, got, gaps)

    def check(self, whole: Observation) -> Piecewise | None:
        """None if the models cannot be cut, or cannot be run so.

        Where a tensor differs and its readers do too, although they were given the same values, the models only use
        one name for two things, and the pieces on both sides are checked as one.
        """
        given: dict[Pair, Given] = {}
        for pair in whole.pairs:
            if pair in whole.gaps and pair.role is not Role.FOREIGN and pair not in whole.scenario.given:
                values = self._comparison.given(pair, whole.wanted[pair.source], whole.got[pair.result])
                given |= {pair: values} if values else {}
        found, merged = None, set[Pair]()
        with contextlib.suppress(CannotRun):
            for _ in range(_MOST_ROUNDS if given and self._bench.can_cut else 0):
                cuts = {**whole.scenario.given, **{x: values for x, values in given.items() if x not in merged}}
                seen = self._run(replace(whole.scenario, given=cuts), whole.pairs)
                failing = [x for x, gap in seen.gaps.items() if gap.wrong and (x.is_decisive or x not in merged)]
                theirs, ours = self._bench.pairing.pieces(list(cuts), failing)
                read = {pair: (theirs[pair] | ours[pair]).intersection(failing) for pair in failing}
                first = [pair for pair in failing if not read[pair]]
                doubtful = set(first).intersection(itertools.chain(*read.values())) | self._undone(whole, failing)
                doubtful = doubtful.intersection(given) - merged
                found = Piecewise(**vars(seen), differing=first, is_settled=not doubtful)
                if not doubtful:
                    self.refuted |= {pair for pair in merged if seen.gaps.get(pair, Gap(1)).wrong and not failing}
                    break
                merged |= doubtful
        return found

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
            reach = _MADE_UP_REACH[self._comparison.precision(pair).jitter > 1e-4]
            values = values if pair in sizing else _wide_values(values, reach, rng)
            if both := self._comparison.given(pair, natural.wanted[pair.source], values):
                given[pair] = both
        if sizing.issuperset(cuts) or len(given) < len(cuts):
            return None
        return replace(natural.scenario, given=given, is_disturbed=True, remark=", and made-up results of the layers")


def _wide_values(like: Array, reach: float, rng: np.random.Generator) -> Array:
    """The cube of a uniform draw, so that small sizes are there too."""
    draws = rng.random(like.shape, np.float32) * 2 - 1
    return np.asarray(np.where(np.abs(draws) < _SHARE_OF_ZEROS, 0, draws * draws * draws * reach), like.dtype)
