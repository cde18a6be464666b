"""What it costs to go between quantized Convs and the float ops around them.

A quantized Conv reads and writes integers, in another layout than a float one. So each op of a convolutional network is
on the quantized side or on the float side, and a tensor that crosses between them is paid for. That makes the choice of
Convs a minimum cut: a chain of them may gain where no single one would, and a whole region may lose.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from typing import NamedTuple

from mo.graph import Data, Op
from mo.middle.layout.min_cut import CostTerm, cheapest_subset
from mo.ops.record import Trait, has_trait
from mo.quantize.placement import after_clamp
from mo.quantize.plan import QuantizationPlan
from mo.quantize.sizes import UsualSizes

_FUSED_INTO_FLOAT_CONV = ("HardSwish", "HardSigmoid", "Sigmoid", "Tanh", "LeakyRelu")


class _Term(NamedTuple):
    """It is paid if any of `ops` is on the quantized side, and with `is_crossing` only if another one is not."""

    ops: frozenset[Op]
    time: float
    is_crossing: bool = False


class Conversions:
    def __init__(self, plan: QuantizationPlan, sizes: UsualSizes) -> None:
        self._cost = plan.context.target.conversion_cost()
        self._sizes = sizes
        self._convs = {layer.op for layer in plan.layers if layer.op.type == "Conv" and layer.op.graph is plan.graph}
        self._followers: dict[Op, list[Op]] = {}  # the ops that can be on either side, each with its producers that can
        self._integer_ops = set(self._convs)  # those that, on the quantized side, read and write integers
        self._terms: list[_Term] = []
        self._terms_of = defaultdict[Op, list[_Term]](list)
        for op in plan.graph.ops:
            self._classify(op, plan)
        ops = [op for op in plan.graph.ops if op in self._convs or op in self._followers]
        for data in dict.fromkeys(data for op in ops for data in (*_activations(op), op.output)):
            self._add_terms(data)

    def quantized_side(self, convs: Collection[Op]) -> set[Op]:
        """These Convs, and the ops that lie between them."""
        side = set(convs)
        for op, producers in self._followers.items():
            if side.issuperset(producers):
                side.add(op)
        for op in reversed(self._followers):
            if side.isdisjoint(op.output.users):
                side.discard(op)
        return side

    def time(self, side: Set[Op]) -> float:
        return sum(term.time for term in self._terms if _is_paid(term, len(term.ops & side)))

    def added_by(self, conv: Op, side: Set[Op]) -> float:
        """By having this Conv on the quantized side. It is below zero if that spares conversions."""
        added = 0.0
        for term in self._terms_of.get(conv, ()):
            others = len(term.ops & side - {conv})
            if _is_paid(term, others + 1) != _is_paid(term, others):
                added += -term.time if _is_paid(term, others) else term.time
        return added

    def worth_quantizing(self, savings: Mapping[Op, float]) -> set[Op]:
        """The best subset of these Convs, each given with the time that its own kernel saves. Others stay in float."""
        ops = [*savings, *self._followers]
        numbers = {op: number for number, op in enumerate(ops)}
        terms = [CostTerm({numbers[op]}, saving < 0, round(abs(saving))) for op, saving in savings.items()]
        for term in self._terms:
            items = {numbers[op] for op in term.ops if op in numbers}
            terms.append(CostTerm(set(items), when_chosen=True, weight=round(term.time)))
            if term.is_crossing and len(items) == len(term.ops):
                # One of the two is always paid, and both if the ops are on different sides.
                terms.append(CostTerm(items, when_chosen=False, weight=round(term.time)))
        return {ops[number] for number in cheapest_subset(terms)} & savings.keys()

    def _classify(self, op: Op, plan: QuantizationPlan) -> None:
        target = plan.context.target
        has_integer_kernel = target.runs_on_integers(op) and op not in plan.kept_ops
        takes_any_layout = has_trait(op, Trait.ELEMENTWISE | Trait.REDUCTION) or op.type in ("Pad", "Split", "Slice")
        if not (has_integer_kernel or takes_any_layout) or (op.outputs[0].rank or 0) < 3 or len(op.outputs) > 1:
            return
        producers = [data.producer for data in _activations(op)]
        movable = [each for each in producers if each and (each in self._convs or each in self._followers)]
        if not movable:
            return
        self._followers[op] = movable
        has_no_constant = op.type == "Resize" or len(producers) == len(op.inputs)
        is_clamp = after_clamp(op.inputs[0]) is op.output
        if self._integer_ops.issuperset(producers) and (is_clamp or (has_integer_kernel and has_no_constant)):
            self._integer_ops.add(op)

    def _add_terms(self, data: Data) -> None:
        cost = self._cost
        size = self._sizes.of(data) or 0
        producer = data.producer
        readers = [user for user in data.users if not has_trait(user, Trait.READS_SHAPE)]
        ends = frozenset([producer, *readers] if producer else readers)
        integer_ends = ends & self._integer_ops
        layout_time = cost.call + cost.layout * size
        rounding_time = cost.call + cost.rounding * size

        self._add(_Term(ends, layout_time, is_crossing=producer is not None))
        if producer and integer_ends == ends:
            self._add(_Term(ends, rounding_time, is_crossing=True))
        elif producer in self._integer_ops:
            self._add(_Term(frozenset([producer]), rounding_time))
        else:
            self._add(_Term(integer_ends & self._convs, rounding_time))
        if producer in self._convs and data.sole_user and data.sole_user.type in _FUSED_INTO_FLOAT_CONV:
            self._add(_Term(frozenset([producer]), cost.call + cost.activation * size))

    def _add(self, term: _Term) -> None:
        self._terms.append(term)
        for op in term.ops:
            self._terms_of[op].append(term)


def is_part_of_conv(op: Op) -> bool:
    """Whether it is an activation that a float Conv's kernel applies."""
    return op.type in ("Relu", "Clip", *_FUSED_INTO_FLOAT_CONV) and bool(op.inputs[0].made_by("Conv", "Add"))


def _activations(op: Op) -> list[Data]:
    operands = op.inputs[:1] if op.type in ("Conv", "Resize") else op.inputs
    return [data for data in operands if data and not data.is_constant and (data.rank or 0) >= 3]


def _is_paid(term: _Term, quantized_ops: int) -> bool:
    return quantized_ops > 0 and not (term.is_crossing and quantized_ops == len(term.ops))
