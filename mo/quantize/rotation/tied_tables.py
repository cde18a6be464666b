"""An embedding table that is also the head of a language model.

Taking in the last norm's gain would make the head's weights differ from the table, and double the largest tensor of a
small model. So the table gets a rotation of its own, which one small MatMul applies before the head, and another undoes
after the lookup. A rotation of the stream then takes those two for a reader and a writer like any other.
"""

from __future__ import annotations

import numpy as np

from mo.graph import Tensor
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.quantize.rotation.editing import restore, set_matrix
from mo.quantize.rotation.heads import Vocabulary
from mo.quantize.rotation.matrices import Rotation
from mo.quantize.rotation.run_time import rotated_at_run_time
from mo.transform import Context


def rotate_table(table: Vocabulary, context: Context) -> None:
    first = table.lookups[0]
    rotation = Rotation(first.shape[1])
    scale = _smoothing_scale(table.gain)
    name = f"{first.op.inputs[0].name}/rotated"
    rotated = constant(Tensor.of(rotation.of_rows(table.matrix.T, scale)), name)
    to_table = rotation.matrix() / scale[:, None]

    for layer in table.lookups:
        op = layer.op
        build = context.builder(op)
        set_matrix(op, rotated)
        restore(build, op.output, rotated_at_run_time(build, op.output, to_table.T))
    for layer, factor in table.heads.items():
        op = layer.op
        build = context.builder(op)
        op.graph.set_input(op, 0, rotated_at_run_time(build, op.inputs[0], to_table * np.float32(factor)))
        set_matrix(op, build.Transpose(rotated, perm=(1, 0)))


def _smoothing_scale(gain: Array) -> Array:
    """As in SmoothQuant, the table takes over half of each large gain of the norm before the head.

    It takes none of a small gain, since undoing that would magnify the error of the rows that are looked up.
    """
    gain = np.abs(gain)
    typical = np.median(gain) or 1
    return np.asarray(np.sqrt(np.maximum(gain / typical, 1)), np.float32)
