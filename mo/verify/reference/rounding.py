"""Where `--precision` narrowed a QuantizeLinear of the source, the source's own gets rounded operands too.

That changes them by less than one rounding, but it decides to which level a value near the middle of two is quantized.
"""

from __future__ import annotations

import onnx
from onnx.helper import make_node

from mo.graph import Graph, dtypes
from mo.measure.weightless import WeightlessProto, full_type, set_nodes

_FIRST_OPSET = 19  # before it, a result that quantizes 16-bit floats is no ONNX, and so is not compared in pieces


def round_quantizers(source: WeightlessProto, result: Graph) -> None:
    ops = (op for op in result.walk() if op.type == "QuantizeLinear" and op.inputs[1].dtype is dtypes.FLOAT16)
    names = {name for op in ops for name in (op.output.name, *op.sources)}
    if not names or any(x.version < _FIRST_OPSET for x in source.proto.opset_import if x.domain in ("", "ai.onnx")):
        return
    for scope in reversed(source.scopes()):
        nodes = []
        for node in scope.node:
            if full_type(node) == "QuantizeLinear" and not names.isdisjoint((node.name, node.output[0])):
                nodes += _rounded(node, 0) + _rounded(node, 1)
            nodes.append(node)
        set_nodes(scope, nodes)


def _rounded(node: onnx.NodeProto, at: int) -> list[onnx.NodeProto]:
    operand, half, back = node.input[at], f"{node.output[0]}/half{at}", f"{node.output[0]}/rounded{at}"
    node.input[at] = back
    narrowing = make_node("Cast", [operand], [half], to=onnx.TensorProto.FLOAT16)
    return [narrowing, make_node("CastLike", [half, operand], [back])]
