"""An evaluator for ops that seldom have only constant inputs: the onnx package's reference implementation.

That implementation is slow, so it gets only small tensors, and it is imported only when one of these turns up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mo.graph import Op, schemas
from mo.graph.tensor import Array
from mo.ops.onnx_inference import node_proto
from mo.ops.operands import Unknown, require, result_shape

_LARGEST_SETTING = 1 << 10  # pads and the like, which could ask for a large temporary


def by_reference(most_elements: int, covers: Callable[..., bool] | None = None) -> Callable[..., list[Array]]:
    """`most_elements` bounds the operands and results together. `covers`, given the op and its operands, rules out the
    settings that the reference ignores without a word, or reads differently from ONNX Runtime.
    """

    def evaluate(op: Op, *operands: Array | None) -> list[Array]:
        sizes = [math.prod(result_shape(op, index)) for index in range(len(op.outputs))]
        require(sum(sizes) + sum(x.size for x in operands if x is not None) <= most_elements and all(sizes))
        require(max(op.get("pads") or (0,)) <= _LARGEST_SETTING and (covers is None or covers(op, *operands)))
        return _run(op, operands)

    return evaluate


def _run(op: Op, operands: Sequence[Array | None]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    assert op.schema is not None
    node = node_proto(op, op.schema)
    feed = {name: np.array(x) for name, x in zip(node.input, operands, strict=True) if x is not None}
    try:
        found = ReferenceEvaluator(node, opsets={"": schemas.NEWEST_OPSET}).run(None, feed)
    except Exception as error:  # onnx's code alone runs here, and it has no one way to refuse
        raise Unknown from error
    results = [np.asarray(x) for x in found]
    require(all(x.dtype.kind != "f" or not np.isnan(x).any() for x in results))
    return results
