"""Taking chance out of a model, and putting in noise that stands for rounding."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import get_attribute_value, make_node

from mo.graph.nesting import bodies
from mo.measure.weightless import WeightlessProto, constant_node, is_standard, names_read, set_nodes
from mo.ops import families
from mo.ops.record import Trait, types_with

MAY_BE_RANDOM = (*families.RANDOM, "Dropout")
_WITHOUT_RANDOM_KERNELS = 22  # from this opset on, ONNX Runtime draws only for Dropout
_LAYERS = types_with(Trait.WEIGHTED)
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_ROUNDING = {*_LAYERS, *types_with(Trait.NORMALIZATION), "Add", "Sub", "Mul", "Div", "ReduceMean", "ReduceSum"}
_ROUNDING |= {"AveragePool", "Sigmoid"}
# An op that rounds to integers shows no float to disturb. These are the positions of the scales of their results.
_RESULT_SCALES = {
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    "QLinearConcat": 0,
    "QLinearSoftmax": 3,
}


def is_random(node: onnx.NodeProto) -> bool:
    is_training = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
    return is_standard(node) and (node.op_type in families.RANDOM or is_training)


def pin_random_ops(outline: WeightlessProto, distinct_random_outputs: Collection[str]) -> None:
    """Each yields one number throughout. Seeds would not do, as the draws depend on layout and on earlier runs."""
    for scope in () if outline.kinds.isdisjoint(MAY_BE_RANDOM) else reversed(outline.scopes()):
        if any(map(is_random, scope.node)):
            set_nodes(scope, [x for node in scope.node for x in _pinned(node, _draw(node, distinct_random_outputs))])


def _draw(node: onnx.NodeProto, distinct_random_outputs: Collection[str]) -> float:
    """Between 0 and 1. That two ops draw different numbers is what shows it if they are merged."""
    is_distinct = node.output and node.output[0] in distinct_random_outputs
    return 0.2 + 0.6 * zlib.crc32(node.output[0].encode()) / 2**32 if is_distinct else 0.4


def _pinned(node: onnx.NodeProto, draw: float) -> list[onnx.NodeProto]:
    if not is_random(node):
        return [node]
    given = {x.name: get_attribute_value(x) for x in node.attribute if not x.ref_attr_name}
    result, inner = node.output[0], f"{node.output[0]}/pinned"
    if node.op_type == "Dropout":
        x, ratio, is_training = node.input
        return [  # it negates where it would drop
            make_node("Dropout", [x], [inner, *node.output[1:]]),
            make_node("Cast", [ratio or is_training], [f"{inner}/any"], to=TensorProto.BOOL),
            make_node("And", [f"{inner}/any", is_training], [f"{inner}/drops"]),
            make_node("Neg", [x], [f"{inner}/dropped"]),
            make_node("Where", [f"{inner}/drops", f"{inner}/dropped", inner], [result]),
        ]
    if node.op_type == "Multinomial":
        return [
            make_node("ArgMax", node.input, [inner], axis=1),
            make_node("Concat", [inner] * given.get("sample_size", 1), [f"{inner}/all"], axis=1),
            make_node("Cast", [f"{inner}/all"], [result], to=given.get("dtype", TensorProto.INT32)),
        ]
    if node.op_type == "Bernoulli":
        nodes = [
            make_node("RandomUniformLike", node.input, [inner], low=draw, high=draw),
            make_node("Less", [inner, node.input[0]], [f"{inner}/hit"]),
        ]
        if "dtype" in given:
            return [*nodes, make_node("Cast", [f"{inner}/hit"], [result], to=given["dtype"])]
        return [*nodes, make_node("CastLike", [f"{inner}/hit", node.input[0]], [result])]
    if node.op_type.startswith("RandomNormal"):
        value = given.get("mean", 0.0) + (draw + 0.5) * given.get("scale", 1.0)
    else:
        value = given.get("low", 0.0) * (1 - draw) + given.get("high", 1.0) * draw
    # Always the uniform op, since a normal one with a scale of 0 aborts the process.
    pinned = make_node(node.op_type.replace("Normal", "Uniform"), node.input, node.output, low=value, high=value)
    pinned.attribute.extend(x for x in node.attribute if x.name in ("shape", "dtype"))
    return [pinned]


def add_jitter(outline: WeightlessProto, amount: float) -> None:
    """Disturb each rounded result a little. How far the outputs then move is how far rounding alone can move them."""
    graph = outline.proto.graph
    try:
        typed = WeightlessProto(onnx.shape_inference.infer_shapes(outline.proto))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        typed = outline
    graphs = [scope for scope in typed.scopes() if isinstance(scope, onnx.GraphProto)]
    types = {x.name: x.type.tensor_type.elem_type for g in graphs for x in (*g.input, *g.value_info, *g.output)}
    floats = {name: code for name, code in types.items() if code in _FLOATS}
    # Floats that come from shapes or integers are exact, and noise in them would change sizes.
    inexact = {info.name for info in graph.input if info.name in floats}
    tables = {tensor.name for g in graphs for tensor in g.initializer}
    seeds = itertools.count(1)
    opset = max((x.version for x in outline.proto.opset_import if x.domain in ("", "ai.onnx")), default=0)

    def noisy(exact: str, name: str, code: int) -> list[onnx.NodeProto]:
        spread = max(amount, 2e-3) if code == TensorProto.FLOAT16 else amount
        return _noise(exact, name, code, spread, next(seeds), opset)

    def disturb(scope: onnx.GraphProto) -> None:
        nodes = []
        for node in scope.node:
            for body in bodies(node):
                inexact.update(info.name for info in body.input if info.name in floats)
                disturb(body)
            # These round between their operands and their result, and may magnify that.
            is_blend = node.op_type == "Resize" and any(x.name == "mode" and x.s != b"nearest" for x in node.attribute)
            if (node.op_type in _LAYERS or node.op_type.endswith("Attention") or is_blend) and node.input[0] in floats:
                nodes += noisy(node.input[0], shaken := f"{node.input[0]}/shaken{next(seeds)}", floats[node.input[0]])
                node.input[0] = shaken
                inexact.add(shaken)
            if (at := _RESULT_SCALES.get(node.op_type, len(node.input))) < len(node.input) and node.input[at]:
                nodes += noisy(node.input[at], shaken := f"{node.input[at]}/shaken{next(seeds)}", TensorProto.FLOAT)
                node.input[at] = shaken
            nodes.append(node)
            is_lookup = node.op_type == "Gather" and node.input[0] in tables
            if node.op_type in _LAYERS or is_lookup or not inexact.isdisjoint(names_read(node)):
                inexact.update(name for name in node.output if name in floats)
                if (node.op_type in _ROUNDING or not _is_in_onnx(node)) and (name := node.output[0]) in floats:
                    node.output[0] = f"{name}/exact"
                    nodes += noisy(node.output[0], name, floats[name])
        set_nodes(scope, nodes)

    disturb(graph)


def _is_in_onnx(node: onnx.NodeProto) -> bool:
    """The others are mostly fused layers."""
    return is_standard(node) and onnx.defs.has(node.op_type)


def _noise(exact: str, name: str, code: int, spread: float, seed: int, opset: int) -> list[onnx.NodeProto]:
    noise, factor, half, yes, kept, low, high = (f"{name}/noise{step}" for step in range(7))
    if opset < _WITHOUT_RANDOM_KERNELS:
        bounds: dict[str, Any] = {"low": 1 - spread, "high": 1 + spread, "seed": float(seed * 7919)}
        nodes = [make_node("RandomUniformLike", [exact], [noise], dtype=TensorProto.FLOAT, **bounds)]
    else:
        nodes = [
            *map(constant_node, (half, low, high), np.array([0.5, 1 - spread, 1 + spread], np.float32)),
            constant_node(yes, True),
            make_node("Dropout", [exact, half, yes], [f"{kept}/values", kept], seed=seed * 7919),
            make_node("Where", [kept, low, high], [noise]),
        ]
    return [*nodes, make_node("Cast", [noise], [factor], to=code), make_node("Mul", [exact, factor], [name])]
