"""Taking out of a head's weights what all tokens have in common.

Training can give all of a head's columns one large offset, since Softmax ignores it. In Pythia that is nine tenths of
their power, and would take up most of their range. So it becomes a float MatMul of one column, added to every logit.
"""

from __future__ import annotations

import numpy as np

from mo.graph import Tensor
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.quantize.rotation.editing import mark_as_changed, restore, set_matrix
from mo.quantize.rotation.heads import Vocabulary
from mo.quantize.rotation.run_time import float_product
from mo.transform import Context

LEAST_OFFSET_SHARE = 0.75  # this gains a bit of precision, which is worth one more pass over the logits


def offset_share(vocabulary: Vocabulary) -> float:
    """How much of the head's power is in its mean column."""
    matrix = vocabulary.matrix
    weights = np.square(vocabulary.gain, dtype=np.float64)
    with np.errstate(all="ignore"):
        total = weights @ np.einsum("ij,ij->i", matrix, matrix) / matrix.shape[1]
        return float(weights @ np.square(matrix.mean(1)) / total)


def centre(vocabulary: Vocabulary, context: Context) -> None:
    """A tied table is centred too, so that the two stay alike, and its lookups get the offset back."""
    matrix = vocabulary.matrix
    offset = matrix.mean(1)
    centred: Array = matrix - offset[:, None]
    table = constant(Tensor.of(np.ascontiguousarray(centred.T)), f"{vocabulary.head.op.inputs[1].name}/centred")
    for layer in vocabulary.lookups:
        op = layer.op
        build = context.builder(op)
        set_matrix(op, table)
        restore(build, op.output, build.Add(op.output, offset))
    for layer, factor in vocabulary.heads.items():
        op = layer.op
        build = context.builder(op)
        if factor == 1:
            set_matrix(op, build.Transpose(table, perm=(1, 0)))
        else:
            set_matrix(op, build.constant(centred * np.float32(factor)))
        shared = float_product(build, op.inputs[0], offset[:, None] * np.float32(factor), "offset")
        if layer.bias_op:  # which the runtime fuses only straight after the MatMul
            mark_as_changed(op.output)
        restore(build, layer.result, build.Add(layer.result, shared))
