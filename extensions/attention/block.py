"""Finding an attention block: two products, a Softmax, and the steps between them."""

from __future__ import annotations

import math
from typing import NamedTuple

import mo

from ..common import RESHAPES, is_boolean, is_single_or_half, shape
from .shapes import transposed

PRODUCTS = ("MatMul", "Einsum")
_MOST_STEPS = 10
_SCORES_AT = {"Add": (0, 1), "Mul": (0, 1), "Max": (0, 1), "Where": (1, 2), "Sub": (0,), "Div": (0,)}
_SCORES_AT |= dict.fromkeys(("Cast", "Tanh", "Transpose", *RESHAPES), (0,))


class Step(NamedTuple):
    op: mo.Op
    at: int  # which of its inputs carries the scores

    @property
    def scores(self) -> mo.Data:
        return self.op.inputs[self.at]

    @property
    def other(self) -> mo.Data:
        """What is added, multiplied by or chosen instead."""
        return self.op.inputs[(3 if self.op.type == "Where" else 1) - self.at]


class Block(NamedTuple):
    product: mo.Op  # of queries and keys
    steps: tuple[Step, ...]  # from there to the Softmax
    softmax: mo.Op
    later: tuple[mo.Op, ...]  # from there on, ending with the product of weights and values
    weights_at: int  # among the inputs of that
    kept: mo.Data | None  # a condition, where the weights for which it is false are made 0

    @property
    def ops(self) -> tuple[mo.Op, ...]:
        return (self.product, *(step.op for step in self.steps), self.softmax, *self.later)

    def flips_after(self, op: mo.Op) -> bool:
        """Whether the queries are in the columns of that op's result, and so an odd number of Transposes follow."""
        return sum(each.type == "Transpose" for each in self.ops[self.ops.index(op) + 1 :]) % 2 == 1

    @property
    def is_guarded(self) -> bool:
        """Whether a query that may see no key gets weights of 0, where Softmax gives NaN."""
        return self.kept is not None or any(op.type == "IsNaN" for op in self.later)


def block_ending_in(last: mo.Op) -> Block | None:
    for at, data in enumerate(last.inputs[: 2 if last.type == "Einsum" else 1]):
        later, kept = [last], None
        while len(later) < _MOST_STEPS:
            if op := data.made_by("Cast", "Transpose", *RESHAPES):
                data, later = op.inputs[0], [op, *later]
            elif (op := data.made_by("Where")) and (test := _test_for_nan(op)):
                data, later = op.inputs[2], [test, op, *later]
            elif kept is None and (zeroing := _zeroing(data)):
                ops, data, kept = zeroing
                later = [*ops, *later]
            else:
                break
        if (softmax := data.made_by("Softmax")) and (way := _way_from_product(softmax.inputs[0])):
            return Block(*way, softmax, tuple(later), at, kept)
    return None


def _test_for_nan(choice: mo.Op) -> mo.Op | None:
    test = choice.inputs[0].made_by("IsNaN")
    is_zeroed = choice.inputs[1].uniform_value == 0 and choice.output.shape == choice.inputs[2].shape
    return test if test and test.inputs[0] is choice.inputs[2] and is_zeroed else None


def flag(data: mo.Data) -> mo.Data | None:
    """The condition that it holds as 0 and 1."""
    cast = data.made_by("Cast")
    return cast.inputs[0] if cast and is_boolean(cast.inputs[0]) else None


def scaled_flag(data: mo.Data) -> tuple[mo.Data, float] | None:
    """The condition that it holds as 0 and a finite number, and that number."""
    for number, other in (op.inputs, op.inputs[::-1]) if (op := data.made_by("Mul")) else ():
        if (condition := flag(other)) and (value := number.uniform_value) is not None and math.isfinite(value):
            return condition, value
    return None


def _zeroing(data: mo.Data) -> tuple[list[mo.Op], mo.Data, mo.Data] | None:
    """The ops, the weights and the condition of Keras's `weights * allowed + 0 * (not allowed)`, or of a Where."""
    if (op := data.made_by("Where")) and op.inputs[2].uniform_value == 0:
        return [op], op.inputs[1], op.inputs[0]
    ops = []
    if (op := data.made_by("Add")) and (term := scaled_flag(op.inputs[1])) and term[1] == 0:
        data, ops = op.inputs[0], [op]
    for gate, weights in (op.inputs, op.inputs[::-1]) if (op := data.made_by("Mul")) else ():
        if op and (condition := flag(gate)):
            return [op, *ops], weights, condition
    return None


def _way_from_product(end: mo.Data) -> tuple[mo.Op, tuple[Step, ...]] | None:
    """The shortest, since a bias can come from a product too."""
    ways: list[tuple[mo.Data, tuple[Step, ...]]] = [(end, ())]
    for data, steps in ways:
        if (op := data.producer) is None or not is_single_or_half(data):
            continue
        if op.type in PRODUCTS and len(op.inputs) == 2 and not any(x.is_constant and x.rank == 2 for x in op.inputs):
            return op, steps
        if len(steps) < _MOST_STEPS:
            ways += [(op.inputs[at], (Step(op, at), *steps)) for at in _SCORES_AT.get(op.type, ())[: len(op.inputs)]]
    return None


def queries_and_keys(build: mo.Builder, product: mo.Op) -> tuple[mo.Data, mo.Data]:
    """Both with a token in each row."""
    if product.type == "MatMul":
        _require_matrices(product)
        return product.inputs[0], transposed(build, product.inputs[1])
    labels, result = _labels(product)
    at = int(result[-2] not in labels[0])
    summed = "".join(label for label in labels[0] if label not in result)
    if len(summed) != 1:
        raise mo.Unknown(f"{product} is no product of matrices")
    query = _ordered(build, product.inputs[at], labels[at], result[:-1] + summed)
    return query, _ordered(build, product.inputs[1 - at], labels[1 - at], result[:-2] + result[-1] + summed)


def values_and_order(build: mo.Builder, block: Block) -> tuple[mo.Data, tuple[int, ...] | None]:
    """The values with a token in each row, and the Transpose from what a MatMul with them gives to the result."""
    last, at = block.later[-1], block.weights_at
    if last.type == "MatMul":
        _require_matrices(last)
        return last.inputs[1], None
    labels, result = _labels(last)
    weights, own = labels[at], "".join(label for label in result if label not in labels[at])
    if len(own) != 1 or sorted(result) != sorted(weights[:-1] + own):
        raise mo.Unknown(f"{last} is no product of matrices")
    value = _ordered(build, last.inputs[1 - at], labels[1 - at], weights[:-2] + weights[-1] + own)
    return value, tuple(map((weights[:-1] + own).index, result))


def _require_matrices(product: mo.Op) -> None:
    if any(len(shape(data)) < 2 for data in product.inputs):
        raise mo.Unknown(f"{product} is no product of matrices")


def _labels(einsum: mo.Op) -> tuple[list[str], str]:
    operands, _, result = einsum["equation"].replace(" ", "").partition("->")
    labels = operands.split(",")
    if len(labels) != 2 or not all(x.isalpha() and len(set(x)) == len(x) > 1 for x in (*labels, result)):
        raise mo.Unknown(f"{einsum} is no plain product of matrices")
    return labels, result


def _ordered(build: mo.Builder, data: mo.Data, labels: str, wanted: str) -> mo.Data:
    if sorted(labels) != sorted(wanted) or len(labels) != len(shape(data)):
        raise mo.Unknown("its Einsum is no product of matrices")
    return build.Transpose(data, perm=tuple(map(labels.index, wanted)))
