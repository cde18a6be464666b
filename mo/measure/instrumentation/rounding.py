"""True 16-bit arithmetic on a CPU: each op computes in float32, and its results are rounded to float16 or bfloat16.

That is what a GPU does in a kernel of one op. By itself, ONNX Runtime's CPU provider passes float32 from one float16 op
to the next, which hides overflow, underflow and cancellation, and it has few bfloat16 kernels.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence

import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from mo.graph import schemas
from mo.graph.nesting import bodies
from mo.measure.weightless import WeightlessProto, is_standard, set_nodes
from mo.ops.record import Trait, types_with

_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_TYPE_MATTERS = {"BitCast", "CastLike", "Identity"}
# These need no float32 copy in float16. Attention's own kernel rounds, and knows which masks hide a key in that type.
_RUNS_IN_FLOAT16 = {*types_with(Trait.MOVES_DATA), *types_with(Trait.READS_SHAPE), "Attention"}


def round_after_every_op(model: WeightlessProto, debug_outputs: Container[str]) -> None:
    """Every tensor keeps its name and its type. An op outside the standard runs as it is."""
    try:
        typed = onnx.shape_inference.infer_shapes(model.proto)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        typed = model.copy().proto
    graph = model.proto.graph
    opset = max((x.version for x in model.proto.opset_import if x.domain in ("", "ai.onnx")), default=1)
    types = _Rounder(opset).edit(graph, typed.graph, {})
    # The runtime can return a bfloat16 tensor only if it is declared; see `Session`.
    outputs = {info.name for info in graph.output}
    for name, code in types.items():
        if code == TensorProto.BFLOAT16 and name in debug_outputs and name not in outputs:
            graph.output.append(make_tensor_value_info(name, code, None))


class _Rounder:
    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._numbers = itertools.count()

    def edit(self, scope: onnx.GraphProto, typed: onnx.GraphProto, outer_types: dict[str, int]) -> dict[str, int]:
        """`typed` is the same scope after shape inference. Return the element type of each tensor, or 0 if unknown."""
        types = outer_types | {name: 0 for node in scope.node for name in node.output}
        types.update((x.name, x.type.tensor_type.elem_type) for x in (*typed.value_info, *typed.output, *typed.input))
        types.update((x.name, x.data_type) for x in typed.initializer)
        widened: dict[str, str] = {}
        nodes: list[onnx.NodeProto] = []
        for node, typed_node in zip(scope.node, typed.node, strict=True):
            for body, typed_body in zip(bodies(node), bodies(typed_node), strict=True):
                self.edit(body, typed_body, types)
            if not self._should_widen(node, types):
                nodes.append(node)
                continue
            for index, name in enumerate(node.input):
                if types.get(name) in _NARROW:
                    if name not in widened:
                        widened[name] = self._new_name(name)
                        nodes += self._widening(name, widened[name])
                    node.input[index] = widened[name]
            casts = []
            for index, name in enumerate(node.output):
                if types.get(name) in _NARROW and node.op_type != "Cast":
                    node.output[index] = self._new_name(name)
                    casts.append(make_node("Cast", [node.output[index]], [name], to=types[name]))
            nodes += [node, *casts]
        set_nodes(scope, nodes)
        return types

    def _should_widen(self, node: onnx.NodeProto, types: dict[str, int]) -> bool:
        """It also completes `types`, where shape inference stopped at an op that it does not know."""
        narrow = {types[name] for name in node.input if types.get(name) in _NARROW}
        schema = schemas.schema(node.op_type, self._opset) if narrow and is_standard(node) else None
        if schema is None or bodies(node):
            return False
        variables = _type_variables(node.input, schema.inputs) + _type_variables(node.output, schema.outputs)
        bound = {variable: types[name] for name, variable in variables if types.get(name)}
        types.update((name, bound[variable]) for name, variable in variables if variable in bound)
        if node.op_type in _TYPE_MATTERS or "Sequence" in node.op_type or "Optional" in node.op_type:
            return False
        if node.op_type == "DequantizeLinear" and not types.get(node.output[0]):
            return False  # its result follows its scale, though no type variable says so
        return TensorProto.BFLOAT16 in narrow or node.op_type not in _RUNS_IN_FLOAT16

    def _widening(self, name: str, wide: str) -> list[onnx.NodeProto]:
        """The runtime removes a Cast that directly follows another, even with its optimizer off. Hence Identity."""
        rounded = self._new_name(name)
        return [make_node("Identity", [name], [rounded]), make_node("Cast", [rounded], [wide], to=TensorProto.FLOAT)]

    def _new_name(self, name: str) -> str:
        return f"{name}/rounding{next(self._numbers)}"


def _type_variables(names: Sequence[str], variables: Sequence[str]) -> list[tuple[str, str]]:
    """Each operand with its type variable. The last variable may be variadic."""
    last = len(variables) - 1
    return [(name, variables[min(index, last)]) for index, name in enumerate(names) if name]
