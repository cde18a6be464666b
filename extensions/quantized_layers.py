"""A layer in a pattern, together with the Q/DQ pairs that it has in a quantized model."""

from __future__ import annotations

from typing import Any

import mo
from mo.patterns import Pattern, ops


class QdqLayer:
    """A pair with one scale treats all elements alike, so a rule may rearrange what goes into it and comes out."""

    def __init__(self, op_type: str, data: Pattern, *others: Pattern) -> None:
        self._data = data
        self.pattern = ops[op_type](_with_optional_qdq(data), *others)
        self.result = _with_optional_qdq(self.pattern)

    def rebuilt(self, match: mo.Match, build: mo.Builder, data: mo.Data, **changes: Any) -> mo.Data:
        """The layer on other data and with other attributes, between the same pairs."""
        layer = match.op(self.pattern)
        data = _copy_qdq(build, match[self._data], layer.inputs[0], data)
        (result,) = build.copy(layer, [data, *layer.inputs[1:]], **changes)
        return _copy_qdq(build, layer.output, match[self.result], result)


def _with_optional_qdq(inner: Pattern) -> Pattern:
    return inner | ops.DequantizeLinear(ops.QuantizeLinear(inner, ...), ...)


def _copy_qdq(build: mo.Builder, start: mo.Data, end: mo.Data, data: mo.Data) -> mo.Data:
    """Do to `data` what the quantizers that lead from `start` to `end` do."""
    if end is start or (op := end.producer) is None:
        return data
    if op.inputs[1].shape not in ((), (1,)) or op["block_size"]:
        raise mo.Unknown("the layer is quantized with more than one scale")
    return build.copy(op, [_copy_qdq(build, start, op.inputs[0], data), *op.inputs[1:]])[0]
