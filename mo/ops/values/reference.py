"""Ops that seldom have only constant inputs, left to the onnx package's reference implementation.

That implementation is slow, so it gets only small tensors, and it is imported only when one of these turns up.
"""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Op, schemas
from mo.graph.tensor import Array
from mo.ops.onnx_inference import node_proto
from mo.ops.operands import Unknown, shape
from mo.ops.values.table import require, result_shape, value_of

_MOST_ELEMENTS = {  # in the operands and the results together
    "DeformConv": 1 << 9,
    **dict.fromkeys(("Col2Im", "GridSample", "STFT"), 1 << 12),
    **dict.fromkeys(("Attention", "GRU", "LSTM", "RNN"), 1 << 13),
    **dict.fromkeys(("BlackmanWindow", "DFT", "HammingWindow", "HannWindow", "StringConcat"), 1 << 14),
    **dict.fromkeys(("AffineGrid", "GeGLU", "RotaryEmbedding", "SwiGLU", "TensorScatter"), 1 << 16),
    **dict.fromkeys(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), 1 << 16),
}
_LARGEST_SETTING = 1 << 10  # pads and the like, which could ask for a large temporary


@value_of(*_MOST_ELEMENTS)
def _by_reference(op: Op, *operands: Array | None) -> list[Array]:
    sizes = [math.prod(result_shape(op, index)) for index in range(len(op.outputs))]
    require(sum(sizes) + sum(x.size for x in operands if x is not None) <= _MOST_ELEMENTS[op.type] and all(sizes))
    require(max(op.get("pads") or (0,)) <= _LARGEST_SETTING and _is_covered(op, operands))

    from onnx.reference import ReferenceEvaluator

    assert op.schema is not None
    node = node_proto(op, op.schema)
    feed = {name: np.array(x) for name, x in zip(node.input, operands, strict=True) if x is not None}
    try:
        found = ReferenceEvaluator(node, opsets={"": schemas.NEWEST_OPSET}).run(None, feed)
    except (AssertionError, RuntimeError) as error:
        raise Unknown from error
    results = [np.asarray(x) for x in found]
    require(all(x.dtype.kind != "f" or not np.isnan(x).any() for x in results))
    return results


def _is_covered(op: Op, operands: tuple[Array | None, ...]) -> bool:
    """The reference ignores some settings without a word, and reads others differently from ONNX Runtime."""
    if op.type in ("GRU", "LSTM", "RNN"):
        return op.input(4) is None and op.attrs.keys() <= {"hidden_size", "layout", "linear_before_reset"}
    if op.type == "Attention" and op["is_causal"] and op.input(4):
        return shape(op.inputs[0])[-2] == shape(op.inputs[1])[-2]  # or the two put the diagonal in different places
    if op.type == "GridSample":
        return op["mode"] != "cubic" or op["padding_mode"] == "zeros"
    if op.type in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss") and (labels := operands[1]) is not None:
        return bool(((labels >= 0) | (labels == op.get("ignore_index"))).all())
    return True
