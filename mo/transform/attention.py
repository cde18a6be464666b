"""The matcher for attention that is written out: two MatMuls, a Softmax, and the ops between them.

The rule `fuse_attention` and TensorRT's `fit_attention_to_kernel` both start from it. It finds only the structure;
each of them then checks the shapes, types and ops that it can handle.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mo.graph import Data, Op, dtypes

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_SCORE_TYPES = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
_MAX_OPS = 10  # on either side of the Softmax

# The ops that may lie between the first MatMul and the Softmax, with the inputs that may carry the scores.
_SCORE_INPUTS = {
    **dict.fromkeys(("Add", "Mul", "Max"), (0, 1)),
    **dict.fromkeys(("Sub", "Div", "Cast", "Tanh", "Transpose", *_RESHAPES), (0,)),
    "Where": (1, 2),
}


class ScoreOp(NamedTuple):
    """An op that scales, masks, casts or reshapes the scores."""

    op: Op
    scores_index: int  # which of its inputs carries the scores

    @property
    def scores(self) -> Data:
        return self.op.inputs[self.scores_index]

    @property
    def operand(self) -> Data:
        """What is added to the scores, multiplies them, or is chosen in their place."""
        first, second = self.op.inputs[1:3] if self.op.type == "Where" else self.op.inputs[:2]
        return second if first is self.scores else first

    @property
    def scaled_condition(self) -> tuple[Data, float] | None:
        """The condition and the number, if the operand is `Cast(condition) * number`."""
        return _scaled_condition(self.operand)

    @property
    def condition(self) -> Data | None:
        """The condition, if the operand is `Cast(condition)`."""
        return _cast_condition(self.operand)


class AttentionBlock(NamedTuple):
    """softmax(query @ key.T ...) @ value. Either MatMul may be an Einsum."""

    score_matmul: Op  # of queries and keys
    score_ops: tuple[ScoreOp, ...]  # from there to the Softmax
    softmax: Op
    weight_ops: tuple[Op, ...]  # from the Softmax to `value_matmul`
    value_matmul: Op  # of weights and values
    weights_index: int  # which of that op's inputs carries the weights
    keep_condition: Data | None  # the weights are set to 0 where this is false

    @classmethod
    def ending_in(cls, value_matmul: Op) -> AttentionBlock | None:
        """The block whose last op is this MatMul or Einsum, if there is one."""
        candidates = value_matmul.inputs[:2] if value_matmul.type == "Einsum" else value_matmul.inputs[:1]
        for index, weights in enumerate(candidates):
            source, weight_ops, keep_condition = _trace_weights(weights)
            softmax = source.made_by("Softmax")
            if softmax and (path := _trace_scores(softmax.inputs[0])):
                return cls(*path, softmax, weight_ops, value_matmul, index, keep_condition)
        return None

    @property
    def weights(self) -> Data:
        return self.value_matmul.inputs[self.weights_index]

    @property
    def inner_ops(self) -> tuple[Op, ...]:
        """All but `value_matmul`, in order."""
        return (self.score_matmul, *(each.op for each in self.score_ops), self.softmax, *self.weight_ops)

    @property
    def outside_readers(self) -> list[Op]:
        """The ops outside the block that read its scores or weights."""
        inside = {*self.inner_ops, self.value_matmul}
        return [user for op in self.inner_ops for user in op.output.users if user not in inside]

    @property
    def is_guarded(self) -> bool:
        """Whether a query that may see no key gets weights of 0, where Softmax gives NaN."""
        return self.keep_condition is not None or any(op.type == "IsNaN" for op in self.weight_ops)

    def is_transposed_at(self, op: Op) -> bool:
        """Whether that op's result has the queries in its columns, so that an odd number of Transposes follow it."""
        following = self.inner_ops[self.inner_ops.index(op) + 1 :]
        return sum(each.type == "Transpose" for each in following) % 2 == 1


def _trace_weights(data: Data) -> tuple[Data, tuple[Op, ...], Data | None]:
    """Walk back over Casts, reshapes and guards. Returns where that ends, the ops passed, and any `keep_condition`."""
    ops: list[Op] = []
    keep_condition = None
    while len(ops) + 1 < _MAX_OPS:
        if op := data.made_by("Cast", "Transpose", *_RESHAPES):
            passed, data = [op], op.inputs[0]
        elif guard := _nan_guard(data):
            passed, data = guard, guard[0].inputs[0]
        elif keep_condition is None and (zeroing := _zeroing(data)):
            passed, data, keep_condition = zeroing
        else:
            break
        ops = passed + ops
    return data, tuple(ops), keep_condition


def _nan_guard(data: Data) -> list[Op] | None:
    """The two ops of PyTorch's `Where(IsNaN(weights), 0, weights)`."""
    where = data.made_by("Where")
    if where is None:
        return None
    condition, fill, weights = where.inputs
    is_nan = condition.made_by("IsNaN")
    if is_nan and is_nan.inputs[0] is weights and fill.uniform_value == 0 and data.shape == weights.shape:
        return [is_nan, where]
    return None


def _zeroing(data: Data) -> tuple[list[Op], Data, Data] | None:
    """The ops, the weights and the condition of Keras's `weights * allowed + 0 * (not allowed)`, or of a Where."""
    where = data.made_by("Where")
    if where and where.inputs[2].uniform_value == 0:
        return [where], where.inputs[1], where.inputs[0]
    following = []
    if add := data.made_by("Add"):
        term = _scaled_condition(add.inputs[1])
        if term and term[1] == 0:
            following.append(add)
            data = add.inputs[0]
    if mul := data.made_by("Mul"):
        for gate, weights in (mul.inputs, mul.inputs[::-1]):
            if condition := _cast_condition(gate):
                return [mul, *following], weights, condition
    return None


def _cast_condition(data: Data) -> Data | None:
    cast = data.made_by("Cast")
    return cast.inputs[0] if cast and cast.inputs[0].dtype is dtypes.BOOL else None


def _scaled_condition(data: Data) -> tuple[Data, float] | None:
    if mul := data.made_by("Mul"):
        for factor, other in (mul.inputs, mul.inputs[::-1]):
            condition = _cast_condition(other)
            number = factor.uniform_value if condition else None
            if condition and number is not None and math.isfinite(number):
                return condition, number
    return None


def _trace_scores(end: Data) -> tuple[Op, tuple[ScoreOp, ...]] | None:
    """The MatMul of queries and keys, and the ops after it. Breadth first, as a bias can come from a MatMul too."""
    paths: list[tuple[Data, tuple[ScoreOp, ...]]] = [(end, ())]
    for data, following in paths:
        op = data.producer
        if op is None or data.dtype not in _SCORE_TYPES:
            continue
        if _multiplies_activations(op):
            return op, following
        if len(following) < _MAX_OPS:
            indices = _SCORE_INPUTS.get(op.type, ())[: len(op.inputs)]
            paths += [(op.inputs[index], (ScoreOp(op, index), *following)) for index in indices]
    return None


def _multiplies_activations(op: Op) -> bool:
    if op.type not in ("MatMul", "Einsum") or len(op.inputs) != 2:
        return False
    return not any(data.is_constant and data.rank == 2 for data in op.inputs)
