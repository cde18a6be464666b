"""Comparing the models piece by piece.

To cut both models at a pair is to give its readers in both the same values, the result's. The tensor is still computed
and compared. So each piece between two cuts is checked alone: ties break alike, and errors do not add up.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mo.graph.tensor import Array
from mo.measure.difference import TensorDiff
from mo.measure.runtime import CannotRun, Values
from mo.verify.comparator import Comparator
from mo.verify.model_pair import ModelPair, Override, Scenario
from mo.verify.pairing import PairRole, TensorPair
from mo.verify.tensor_sizes import symbol_sizes

_MAX_ROUNDS = 6
_MAX_REFINEMENTS = 2
# The largest random output of a layer. The exponential of twice the first is still a float32.
_RANDOM_LIMIT = 40
_RANDOM_LIMIT_IN_16_BITS = 12
_SHARE_OF_ZEROS = 0.03


@dataclass(frozen=True)
class Observation:
    """One run of both models, with as many inner tensors as the memory budget allows."""

    scenario: Scenario
    pairs: list[TensorPair]  # the inner tensors that were asked for
    expected: Values
    actual: Values
    diffs: dict[TensorPair, TensorDiff]


@dataclass(frozen=True)
class PiecewiseRun(Observation):
    """A run in which both models were cut at the scenario's overrides."""

    differing: list[TensorPair]  # the ends of the pieces that compute something else, in topological order
    is_conclusive: bool  # if not, these are only where the differences begin, and may be false pairs


class PiecewiseChecker:
    """It remembers where the models are best cut, so that later scenarios take fewer runs than the first."""

    def __init__(self, models: ModelPair, comparator: Comparator) -> None:
        self._models = models
        self._comparator = comparator
        self.false_pairs: set[TensorPair] = set()  # two different tensors that only share a name
        self._coarse_cuts: list[TensorPair] = []  # spread over the whole model
        self._fine_cuts: list[TensorPair] = []  # within pieces that differed

    def pairs_to_compare(self, scenario: Scenario) -> list[TensorPair]:
        """They stay the same while the sizes allow, since asking for others means loading the models again."""
        pairing = self._models.pairing
        sizes = symbol_sizes(scenario.sample.feed, self._models.graph)
        if not self._coarse_cuts:
            self._coarse_cuts = pairing.within_budget(pairing.pairs, sizes)
        chosen = set(pairing.within_budget(self._coarse_cuts, sizes, budget_factor=2))
        chosen.update(pairing.within_budget(self._fine_cuts, sizes, budget_factor=4))
        chosen -= self.false_pairs
        chosen.update(self._models.checkpoints, scenario.overrides)
        return [pair for pair in pairing.pairs if pair in chosen]

    def observe(self, scenario: Scenario, expected: Values, actual: Values) -> Observation:
        """Compare the inner tensors of the uncut models. They are run again only if these runs lack some."""
        pairs = self.pairs_to_compare(scenario)
        if not all(pair.source in expected and pair.result in actual for pair in pairs):
            expected = self._models.run_source(scenario, pairs)
            actual = self._models.run_result(scenario, expected, pairs)
        self._comparator.find_layouts([pair for pair in pairs if pair not in scenario.overrides], expected, actual)
        return self._compare(scenario, pairs, expected, actual)

    def check(self, whole: Observation) -> PiecewiseRun | None:
        """Cut the models at the pairs of `whole`, and compare. None if they cannot be cut, or cannot be run so.

        A piece that differs is cut finer, which shows where, or that it only magnifies rounding. Where a cut may be a
        false pair, it is left out, so that the pieces on both sides of it are checked as one.
        """
        if not self._models.can_cut:
            return None
        piecewise = None
        uncut: set[TensorPair] = set()
        with contextlib.suppress(CannotRun):
            for round_number in range(_MAX_ROUNDS):
                run = self._run_cut(whole, uncut)
                if run is None:
                    break
                failing = [
                    pair for pair, diff in run.diffs.items() if diff.wrong and (pair.is_checkpoint or pair not in uncut)
                ]
                earliest, maybe_false = self._locate(failing, run, whole)
                piecewise = PiecewiseRun(**vars(run), differing=earliest, is_conclusive=not maybe_false)
                if round_number < _MAX_REFINEMENTS and self._add_fine_cuts(run, earliest):
                    whole = self.observe(whole.scenario, whole.expected, whole.actual)
                elif maybe_false:
                    uncut |= maybe_false
                else:
                    if not failing:
                        self.false_pairs |= {pair for pair in uncut if pair not in run.diffs or run.diffs[pair].wrong}
                    break
        return piecewise

    def _compare(self, scenario: Scenario, pairs: list[TensorPair], expected: Values, actual: Values) -> Observation:
        diffs = self._comparator.diffs([*pairs, *self._models.outputs], expected, actual, scenario.is_extreme)
        return Observation(scenario, pairs, expected, actual, diffs)

    def _run_cut(self, whole: Observation, uncut: set[TensorPair]) -> Observation | None:
        """Run both models with the result's own values at every pair where they can be cut, except `uncut`."""
        overrides: dict[TensorPair, Override] = {}
        for pair in whole.pairs:
            if pair not in whole.diffs or pair.role is PairRole.BEFORE_UNRUNNABLE or pair in whole.scenario.overrides:
                continue
            if override := self._comparator.override(pair, whole.expected[pair.source], whole.actual[pair.result]):
                overrides[pair] = override
        if not overrides:
            return None
        overrides = {pair: override for pair, override in overrides.items() if pair not in uncut}
        scenario = replace(whole.scenario, overrides={**whole.scenario.overrides, **overrides})
        expected = self._models.run_source(scenario, whole.pairs)
        # The result gets its own values back, so it need not run again. That fails for fp16: the runtime passes
        # float32 between fp16 ops, so a reader did not get what the run showed.
        are_exact = all(x.source.dtype == x.result.dtype != np.float16 for x in overrides.values())
        if are_exact and not self._models.unrunnable:
            actual = whole.actual
        else:
            actual = self._models.run_result(scenario, expected, whole.pairs)
        return self._compare(scenario, whole.pairs, expected, actual)

    def _locate(
        self, failing: list[TensorPair], run: Observation, whole: Observation
    ) -> tuple[list[TensorPair], set[TensorPair]]:
        """Return the failing pairs whose pieces read no other that fails, and the cuts that may be false pairs.

        A false pair shows as a tensor that differs and whose readers differ too, although they got the same values.
        """
        in_source, in_result = self._models.pairing.piece_inputs(list(run.scenario.overrides), failing)
        failing_inputs = {pair: (in_source[pair] | in_result[pair]).intersection(failing) for pair in failing}
        earliest = [pair for pair in failing if not failing_inputs[pair]]
        maybe_false = set(earliest).intersection(itertools.chain(*failing_inputs.values()))
        maybe_false |= self._compensated(whole, failing)
        return earliest, maybe_false.intersection(run.scenario.overrides).difference(whole.scenario.overrides)

    def _compensated(self, whole: Observation, failing: Iterable[TensorPair]) -> set[TensorPair]:
        """The pairs whose difference a later piece makes up for: that piece fails alone, and agrees in the whole."""
        agreeing = {pair.result for pair, diff in whole.diffs.items() if not diff.wrong}
        flow = self._models.pairing.result
        ends = [pair.result for pair in failing if pair.result in agreeing and pair.result in flow.producer]
        upstream = flow.ancestors((name for end in ends for name in flow.producer[end].reads), stop_at=agreeing)
        return {pair for pair in whole.diffs if pair.result in upstream and pair.result not in agreeing}

    def _add_fine_cuts(self, run: Observation, ends: list[TensorPair]) -> bool:
        """Add cuts within the pieces that compute `ends`. False if the budget allows no more."""
        pairing = self._models.pairing
        cuts = {pair.result for pair in run.scenario.overrides if pair not in ends}
        inside = pairing.result.ancestors((pair.result for pair in ends), stop_at=cuts)
        known = {*run.pairs, *self.false_pairs, *self._fine_cuts}
        candidates = [pair for pair in pairing.pairs if pair.result in inside and pair not in known]
        added = pairing.within_budget(candidates, symbol_sizes(run.scenario.sample.feed, self._models.graph))
        self._fine_cuts += added
        return not set(added).isdisjoint(self.pairs_to_compare(run.scenario))

    def with_random_layer_outputs(self, whole: Observation, agreeing: Iterable[TensorPair]) -> Scenario | None:
        """A scenario in which the layers give large values of both signs, which no sample might bring there.

        Only a layer's output will do, since a rule may rely on the range of any other tensor, as of a Relu's.
        """
        layers = [pair for pair in agreeing if pair.role is PairRole.AFTER_LAYER and whole.actual[pair.result].size]
        cuts = self._cuts_read_alike(layers)
        kept_as_computed = self._models.pairing.cuts_that_decide_sizes(cuts) | self._comparator.ambiguous_layouts
        if kept_as_computed.issuperset(cuts):
            return None
        rng = np.random.default_rng(0)
        overrides = {}
        for pair in cuts:
            values = whole.actual[pair.result]
            if pair not in kept_as_computed:
                limit = _RANDOM_LIMIT_IN_16_BITS if self._comparator.precision(pair).has_sixteen_bits else _RANDOM_LIMIT
                values = _wide_values(values, limit, rng)
            override = self._comparator.override(pair, whole.expected[pair.source], values)
            if override is None:
                return None
            overrides[pair] = override
        remark = ", and random outputs of the layers"
        return replace(whole.scenario, overrides=overrides, has_random_layer_outputs=True, remark=remark)

    def computed_twice(self, scenario: Scenario, cuts: Iterable[TensorPair]) -> set[TensorPair]:
        """The cuts whose values the source also computes under another name, which the result lacks.

        The result has then merged two equal layers. Random values would reach the readers of both in the result, but
        those of only one in the source.
        """
        pairing = self._models.pairing
        by_op_type = defaultdict[str, list[TensorPair]](list)
        for cut in cuts:
            by_op_type[pairing.source.producer[cut.source].type].append(cut)
        look_alikes = [
            (cut, name)
            for name, node in pairing.source.producer.items()
            for cut in by_op_type[node.type]
            if name not in pairing.result.producer and name != cut.source
        ]
        watched = {name: replace(cut, source=name) for cut, other in look_alikes for name in (cut.source, other)}
        values = self._models.run_source(scenario, list(watched.values())) if watched else {}
        return {cut for cut, name in look_alikes if name in values and np.array_equal(values[name], values[cut.source])}

    def _cuts_read_alike(self, cuts: list[TensorPair]) -> list[TensorPair]:
        """Drop cuts until each piece reads the same ones in both models, as it must to agree on random values."""
        models = self._models
        while True:
            in_source, in_result = models.pairing.piece_inputs(cuts, [*cuts, *models.checkpoints, *models.outputs])
            read_by_one = {cut for end in in_result for cut in in_source[end] ^ in_result[end]}
            if not read_by_one:
                return cuts
            cuts = [cut for cut in cuts if cut not in read_by_one]


def _wide_values(like: Array, limit: float, rng: np.random.Generator) -> Array:
    """Up to ±`limit`. They are cubes of uniform draws, so that small magnitudes are common too, and some are 0."""
    draws = rng.random(like.size, np.float32)
    draws *= 2
    draws -= 1
    values = draws * draws
    is_zero = values < _SHARE_OF_ZEROS**2
    values *= draws
    values *= limit
    values[is_zero] = 0
    return values.reshape(like.shape).astype(like.dtype, copy=False)
