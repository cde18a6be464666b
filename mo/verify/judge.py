"""Whether what the two models gave in one scenario is a fault, a tie or rounding."""

from __future__ import annotations

import contextlib
import logging
from dataclasses import dataclass, field

import numpy as np

from mo.measure.difference import TensorDiff
from mo.measure.instrumentation.probes import peak_key
from mo.measure.runtime import CannotRun, Values
from mo.verify.comparison import Comparison
from mo.verify.config import VerifyConfig
from mo.verify.model_pair import ModelPair, Scenario
from mo.verify.pairing import Pair, Role
from mo.verify.pieces import Observation, Pieces, Piecewise
from mo.verify.tolerances import Precision

log = logging.getLogger("mo")

LARGEST_FP16 = 65504
_SAFE_IN_PRODUCTS = 16  # 255 products of such numbers still add up within fp16
_TIE, _NO_TIE = 1, 2
# By whether the models were cut. If not, each has about an even chance to break a tie the other way.
_SECOND_OPINIONS = {False: 8, True: 5}


@dataclass
class Fault(Exception):
    text: str
    scenario: Scenario | None = None
    tolerance: float | None = None
    first: tuple[Pair, TensorDiff] | None = None  # the first tensor that differs
    piece: frozenset[str] = frozenset()  # the result's tensors between the last that agree and that one
    overflowing: str | None = None
    some_tolerance_accepts: bool = False  # a wider tolerance would accept it


@dataclass
class Finding:
    """What a scenario that showed no fault did show."""

    scenario: Scenario
    wanted: Values
    got: Values
    gaps: dict[Pair, TensorDiff]
    overflowing: str | None  # the first tensor that fp16 cannot hold
    tied: set[Pair] = field(default_factory=set)  # outputs in which a tie broke the other way; their pieces agree
    excused: set[Pair] = field(default_factory=set)  # those that differ, but no more than rounding moves the source
    is_void: bool = False  # overflow made nonsense of it
    whole: Observation | None = None  # these two are there if a difference had to be accounted for
    cut: Piecewise | None = None


class Judge:
    def __init__(self, bench: ModelPair, candidate: VerifyConfig, at_best: Precision) -> None:
        self._bench, self._is_cast = bench, candidate.is_cast_to_fp16
        self.comparison = Comparison(bench, candidate, at_best)
        self.pieces = Pieces(bench, self.comparison)
        chosen, usual = candidate.tolerance, self.comparison.coarsest.tolerance
        # A user who widens the tolerance has judged the outputs, and inner tensors would overrule that.
        self.looks_inside = chosen is None or chosen <= usual
        self._allows_rounding = chosen is None or chosen >= usual
        self._probes = [x for x in bench.probes if x.role is Role.FOREIGN or not candidate.is_third_party]
        self.needs_pieces = False  # one scenario did, so the next is likely to

    def judge(self, scenario: Scenario, wanted: Values) -> Finding:
        """`wanted` is what the source gave. It raises Fault, or ResultRefuses."""
        bench = self._bench
        got = bench.run_result(scenario, wanted, [pair for pair in bench.pairing.pairs if pair.source in wanted])
        if not bench.unrunnable and (missing := [x for x in bench.outputs if x.result not in got]):
            raise Fault(f"{missing[0].label} is missing", scenario)
        inner = list(dict.fromkeys([*scenario.given, *self._probes])) if self.looks_inside else []
        self.comparison.align([pair for pair in inner if pair not in scenario.given], wanted, got)
        gaps = self.comparison.gaps([*bench.outputs, *inner], wanted, got, scenario.is_extreme)
        finding = Finding(scenario, wanted, got, gaps, self._first_overflow(wanted, got))
        if suspects := [pair for pair, gap in gaps.items() if gap.wrong]:
            narrow = [pair for pair in suspects if self.comparison.precision(pair).has_sixteen_bits]
            if narrow and self._is_spoilt_by_overflow(finding, narrow):
                finding.is_void, suspects = True, [pair for pair in suspects if pair not in narrow]
            if suspects:
                self._account_for(suspects, finding)
        return finding

    def _is_spoilt_by_overflow(self, finding: Finding, narrow: list[Pair]) -> bool:
        """On ordinary inputs, it is the result's fault if the source was not in fp16 itself."""
        if not finding.scenario.is_extreme:
            return finding.overflowing is not None and not self._is_cast
        # No gauge sees within an op, or into an engine.
        peaks = [x for name in self._bench.range_probes if (x := finding.got.get(peak_key(name))) is not None]
        may_be_unseen = not peaks or any(peak.max() > _SAFE_IN_PRODUCTS for peak in peaks)
        return finding.overflowing is not None or (may_be_unseen and any(finding.gaps[x].is_infinite for x in narrow))

    def _first_overflow(self, wanted: Values, got: Values) -> str | None:
        """The CPU provider passes float32 between fp16 ops, so the outputs do not show this."""
        for name in self._bench.range_probes:
            theirs, ours = (np.max(values.get(peak_key(name), np.nan)) for values in (wanted, got))
            # Infinity is meant, as in a mask, unless the source shows otherwise.
            if any(LARGEST_FP16 < peak < np.inf for peak in (theirs, ours)) or (ours == np.inf and theirs < np.inf):
                return name
        return None

    def _account_for(self, suspects: list[Pair], finding: Finding) -> None:
        scenario, whole, cut = finding.scenario, None, None
        if self._bench.can_cut:
            log.info("verifying: checking piece by piece")
            self.needs_pieces = True
            with contextlib.suppress(CannotRun):
                whole = self.pieces.observe(scenario, finding.wanted, finding.got)
                cut = self.pieces.check(whole)
        finding.whole, finding.cut = whole, cut
        if cut is None or not cut.is_settled or not self._allows_rounding:
            doubted = suspects
        elif cut.differing:
            if wrong := self.beyond_rounding(cut, cut.differing):
                raise self._fault(suspects, finding, cut, wrong[0])
            finding.excused, doubted = set(suspects), []
        else:
            doubted = self._piled_up(suspects, finding, cut)
        seen = Observation(scenario, [], finding.wanted, finding.got, finding.gaps)
        if wrong := self.beyond_rounding(seen, doubted):
            inside = cut if cut and cut.differing else whole or seen
            first = [pair for pair, gap in inside.gaps.items() if gap.wrong and pair not in self.pieces.refuted]
            raise self._fault(wrong, finding, inside, next(iter(first), wrong[0]))
        finding.excused.update(doubted)

    def _piled_up(self, suspects: list[Pair], finding: Finding, cut: Piecewise) -> list[Pair]:
        """Every piece agrees. Return the outputs in which, with no tie to cause it, the errors add up to too much."""
        # Operands so small that they pass only by the floor have shown no tie.
        steps = {
            pair.result: _TIE
            if cut.gaps.get(pair, TensorDiff()).relative <= self.comparison.tolerance(pair)
            else _NO_TIE
            for pair in cut.scenario.given
            if pair.role is Role.STEP
        }
        after_step, doubted = self._bench.pairing.result.arriving(steps), []
        for pair in (pair for pair in suspects if pair.role is Role.OUTPUT):
            if finding.gaps[pair].relative <= self.comparison.tolerance(pair):
                continue
            if after_step.get(pair.result) == _TIE and pair in cut.gaps:
                finding.tied.add(pair)
                finding.gaps[pair] = cut.gaps[pair]
            elif finding.scenario.is_extreme:
                finding.gaps[pair] = cut.gaps.get(pair, finding.gaps[pair])
            else:
                doubted.append(pair)
        return doubted

    def beyond_rounding(self, seen: Observation, suspects: list[Pair]) -> list[Pair]:
        """Those that differ by more than the source does from itself when its rounding is disturbed."""
        if not suspects or not self._allows_rounding:
            return suspects
        log.info("verifying: measuring how far rounding moves the source")
        jitter, scenario = max(self.comparison.precision(pair).jitter for pair in suspects), seen.scenario
        debug_outputs = list(suspects)
        with contextlib.suppress(CannotRun):
            for _ in range(_SECOND_OPINIONS[isinstance(seen, Piecewise)]):
                moved = self._bench.run_source(scenario, debug_outputs, jitter)
                noise = {
                    pair: self.comparison.gap(pair, seen.wanted[pair.source], moved[pair.source], scenario.is_extreme)
                    for pair in suspects
                    if pair.source in moved
                }
                if not (suspects := [x for x in suspects if not seen.gaps[x].is_within(noise.get(x) or TensorDiff())]):
                    break
        return suspects

    def _fault(self, wrong: list[Pair], finding: Finding, seen: Observation, first: Pair) -> Fault:
        flow, shown = self._bench.pairing.result, wrong[0]
        agreeing = {pair.result for pair, gap in seen.gaps.items() if not gap.wrong}
        piece = frozenset(flow.behind([first.result], stops_at=agreeing.__contains__) - agreeing)
        place, text = (first, seen.gaps.get(first, finding.gaps[shown])), f"{shown.label} {finding.gaps[shown].text}"
        is_of_degree = all(finding.gaps[pair].some_tolerance_accepts for pair in wrong if pair.role is Role.OUTPUT)
        tolerance = self.comparison.tolerance(shown)
        return Fault(text, finding.scenario, tolerance, place, piece, finding.overflowing, is_of_degree)
