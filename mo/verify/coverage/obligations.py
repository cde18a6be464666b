"""Find the nodes of a model that act only at some sizes, or on some values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mo.graph import dtypes
from mo.graph.nesting import bodies
from mo.graph.tensor import Array
from mo.measure.dataflow import Node
from mo.ops.record import Trait, types_with
from mo.verify.coverage.proto_index import SAME_ELEMENTS, Depends, ProtoIndex, attributes_of, operand

_TESTS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"}
_COMPARISONS = {*_TESTS, "Min", "Max"}
_KEEP_OFFSETS = {*SAME_ELEMENTS, "Add", "Sub", "Neg", "Expand"}
_ORDINARY_SIZE = 4  # the ordinary and the smallest inputs lie on both sides of a limit up to this
_INFINITE = 1e7  # a larger constant stands for no limit
_ROUNDING_OPS = {"Round", "Floor", "Ceil"}
_HALVES_AND_WHOLES = tuple(step / 2 for step in range(-7, 8))
_HOLDS_EXP = {"Softmax", "LogSoftmax", "ReduceLogSumExp", "Softplus", "Sigmoid", "Tanh", "Mish", "Elu", "Selu", "Celu"}
_PAST_EXP = (100.0, 0.0, -100.0, 99.0, -200.0, -201.0, 1.0)  # the exponential of a float32 overflows at 89
_LAYERS = types_with(Trait.WEIGHTED)
_KEEP_RANGE_OPEN = {*types_with(Trait.RESHAPE), "Identity", "Transpose", "Slice", "Add", "Sub", "Mul", "Div", "Neg"}
_MOST_FEATURES = 256
_SIXTEEN_BIT_FLOATS = {dtype.code: dtype for dtype in (dtypes.FLOAT16, dtypes.BFLOAT16)}
_SHIFTS_AND_SCALES = {"Add", "Sub", "Mul", "Div"}
_EMBEDDING = "com.microsoft::EmbedLayerNormalization"
# For the fused ops that look rows up: the position of each operand of indices, and that of its table.
_LOOKUPS = {
    _EMBEDDING: {0: 2, 1: 4, 8: 3},
    "com.microsoft::QEmbedLayerNormalization": {0: 2, 1: 4},
    "com.microsoft::RotaryEmbedding": {1: 2},
    "com.microsoft::GatherBlockQuantized": {1: 0},
    "RotaryEmbedding": {3: 1},
    "Gather": {1: 0},
}
# For those that count positions themselves: the position of the table that has a row for each.
_POSITION_TABLES = {
    _EMBEDDING: 3,
    "com.microsoft::QEmbedLayerNormalization": 3,
    "com.microsoft::GroupQueryAttention": 7,
}


class SizeLimit(NamedTuple):
    """A node that acts differently once `growing` passes `bound`. Which input sizes that takes is found by running."""

    node: Node
    constant: int  # for messages, and the length to try if nothing tells more
    growing: str = ""  # a tensor that follows from sizes; empty if the node counts for itself
    bound: str = ""  # the tensor that it is compared with; empty for `constant`
    axis: int | None = None  # if set, it is the size of this axis of `growing` that counts, and not its values
    is_table_end: bool = False  # the model takes no larger size
    stands_alone: bool = False  # the node holds the limit, so an equal node in the other model has the same one


class Table(NamedTuple):
    """A constant whose rows are chosen by the values of the inputs."""

    node: Node
    name: str
    indices: str
    rows: int


class Standardization(NamedTuple):
    """The ops by which a model brings an input near zero. Real values lie around `mean`, about `deviation` apart."""

    node: Node  # the first of them
    mean: Array
    deviation: Array


def tables(model: ProtoIndex) -> Iterator[Table]:
    return (table for table in _lookups(model) if model.depends[table.indices] is Depends.ON_VALUES)


def size_limits(model: ProtoIndex) -> Iterator[SizeLimit]:
    for limit in _size_limits(model):
        if _ORDINARY_SIZE < limit.constant < _INFINITE:
            yield limit


def nan_tests(model: ProtoIndex) -> Iterator[Node]:
    """The nodes that test their first operand for NaN or an infinity."""
    for node in model.nodes:
        compares_with_itself = node.type == "Equal" and node.reads[0] == node.reads[1]
        if (node.type in ("IsNaN", "IsInf") or compares_with_itself) and not model.is_constant(node.reads[0]):
            yield node


def before_imputation(name: str, model: ProtoIndex) -> str | None:
    """If the tensor is another with its NaN replaced, by an Imputer or by a Where on a NaN test, that other one."""
    node = model.producer.get(name)
    while node is not None and node.type in SAME_ELEMENTS:
        node = model.producer.get(node.reads[0])
    if node is not None and node.type == "ai.onnx.ml::Imputer":
        replaced = attributes_of(node).get("replaced_value_float", 0)
        return node.reads[0] if math.isnan(replaced) else None
    if node is not None and node.type == "Where":
        tested = {test.reads[0] for test in nan_tests(model) if test.type != "IsInf"}
        return next((choice for choice in node.reads[1:] if choice in tested), None)
    return None


def edge_cases(source: ProtoIndex, result: ProtoIndex) -> Iterator[tuple[Node, Sequence[float]]]:
    """The source's nodes that are easy to write out wrongly, each with the operands at which that would show."""
    has_new_exp = sum(node.type == "Exp" for node in result.nodes) > sum(node.type == "Exp" for node in source.nodes)
    for node in source.nodes:
        if node.type in _ROUNDING_OPS and _takes_any_value(node.reads[0], source):
            yield node, _HALVES_AND_WHOLES
        elif node.type in _HOLDS_EXP and has_new_exp and _takes_any_value(node.reads[0], source):
            yield node, _PAST_EXP


def _takes_any_value(name: str, model: ProtoIndex) -> bool:
    """Whether it is an input or a layer's output, perhaps scaled or moved. A rule may rely on any other's range."""
    while (node := model.producer.get(name)) and node.type in _KEEP_RANGE_OPEN:
        varying = [operand for operand in node.reads if model.depends[operand] is Depends.ON_VALUES]
        if len(varying) != 1:
            return False
        name = varying[0]
    return name in model.inputs if node is None else node.type in _LAYERS and not model.is_constant(name)


def layers_on_raw_features(model: ProtoIndex) -> Iterator[Node]:
    """The linear layers that come before any other, and take few enough values a row for those to be a table's."""
    for node in model.nodes:
        if node.type in ("MatMul", "Gemm") and node.reads[0] not in model.after_layers:
            shape = model.shape_of_constant(node.reads[1]) or ()
            if len(shape) == 2 and shape[attributes_of(node).get("transB", 0)] <= _MOST_FEATURES:
                yield node
        elif node.type in ("ai.onnx.ml::LinearClassifier", "ai.onnx.ml::LinearRegressor"):
            yield node


def standardizations(model: ProtoIndex) -> Iterator[Standardization]:
    """Each chain of shifts and scales by constants that starts before any layer, and moves zero."""
    continued = set()
    for first in model.nodes:
        if first.results[0] in continued or first.results[0] in model.after_layers:
            continue
        node, factor, shift = first, np.ones(()), np.zeros(())
        while step := _factor_and_shift(node, model):
            factor, shift = factor * step[0], shift * step[0] + step[1]
            continued.add(node.results[0])
            if len(readers := model.readers[node.results[0]]) != 1:
                break
            node = readers[0]
        if np.any(shift) and np.all(factor) and np.isfinite(factor * shift).all():
            yield Standardization(first, -shift / factor, 1 / np.abs(factor))


def _factor_and_shift(node: Node, model: ProtoIndex) -> tuple[Array, Array] | None:
    """If the node multiplies a tensor that depends on the inputs' values by constants, and adds constants."""
    one, zero = np.ones(()), np.zeros(())
    if node.type == "ai.onnx.ml::Scaler":
        attributes = attributes_of(node)
        scale = np.array(attributes.get("scale", one))
        return scale, -np.array(attributes.get("offset", zero)) * scale
    if node.type not in _SHIFTS_AND_SCALES or model.depends[node.reads[0]] is not Depends.ON_VALUES:
        return None
    constant = model.small_constant(operand(node, 1), _MOST_FEATURES)
    if constant is None or constant.dtype.kind != "f" or not (np.isfinite(constant).all() and constant.any()):
        return None
    constant = constant.astype(float)
    if node.type in ("Add", "Sub"):
        return one, constant if node.type == "Add" else -constant
    return (constant if node.type == "Mul" else 1 / constant, zero) if constant.all() else None


def casts_to_sixteen_bits(model: ProtoIndex) -> Iterator[tuple[Node, dtypes.DType]]:
    """Those of tensors that vary, each with its type."""
    for node in model.nodes:
        is_cast = node.type == "Cast" and not model.is_constant(node.reads[0])
        if is_cast and (dtype := _SIXTEEN_BIT_FLOATS.get(attributes_of(node)["to"])):
            yield node, dtype


def loop_exits(model: ProtoIndex) -> Iterator[Node]:
    """The comparisons of what layers compute by which a Loop may end early, as a decoder's does at its end token."""
    loops = (node for node in model.nodes if node.type == "Loop")
    pending = [body.output[0].name for loop in loops for body in bodies(loop.proto)]
    seen = set()
    while pending:
        name = pending.pop()
        node = model.producer.get(name)
        if node is None or name in seen or name not in model.after_layers:
            continue
        seen.add(name)
        if node.type in _TESTS:
            yield node
        else:
            pending += node.reads


def caps(model: ProtoIndex) -> Iterator[tuple[Node, int]]:
    """The nodes that keep at most so many detections."""
    suppressions = {node.results[0]: 1 for node in model.nodes if node.type == "NonMaxSuppression"}
    if not suppressions:
        return
    after_suppression = model.flow.propagate(suppressions) | suppressions
    for node in model.nodes:
        counts = []
        if node.type == "NonMaxSuppression":
            counts = model.setting(operand(node, 2))
        elif node.type == "Slice" and after_suppression.get(node.reads[0]):
            # They are listed along the first axis, or the second after a batch. Later ones hold their fields.
            ends = model.setting(operand(node, 2))
            axes = model.setting(operand(node, 3)) or range(len(ends))
            counts = [end for axis, end in zip(axes, ends, strict=False) if axis in (0, 1)]
        yield from ((node, count) for count in counts if _ORDINARY_SIZE < count < _INFINITE)


def _lookups(model: ProtoIndex) -> Iterator[Table]:
    for node in model.nodes:
        for indices_at, table_at in _LOOKUPS.get(node.type, {}).items():
            name, indices = operand(node, table_at), operand(node, indices_at)
            if indices and not model.is_constant(indices) and (shape := model.shape_of_constant(name)):
                attributes = attributes_of(node)
                yield Table(node, name, indices, shape[attributes.get("axis", attributes.get("gather_axis", 0))])


def _size_limits(model: ProtoIndex) -> Iterator[SizeLimit]:
    for table in _lookups(model):
        if model.depends[table.indices] is Depends.ON_SIZES:
            yield SizeLimit(table.node, table.rows - 1, table.indices, is_table_end=True, stands_alone=True)
    for node in model.nodes:
        if node.type == "Slice":
            yield from _limits_of_slice(node, model)
        elif node.type == "Trilu":
            for diagonal in model.setting(operand(node, 1)):
                if not model.is_constant(node.reads[0]):
                    yield SizeLimit(node, abs(diagonal) + 1, node.reads[0], axis=-1)
            if operand(node, 1) and model.depends[node.reads[1]] is Depends.ON_SIZES:
                yield SizeLimit(node, _largest_offset(node.reads[1], model))
        elif "::" in node.type:
            yield from _limits_of_fused_op(node, model)
        elif model.depends[node.results[0]] is Depends.ON_SIZES:
            yield from _limits_of_arithmetic(node, model)


def _limits_of_arithmetic(node: Node, model: ProtoIndex) -> Iterator[SizeLimit]:
    if node.type in _COMPARISONS or node.type == "Clip":
        first = node.reads[0]
        for other in node.reads[1:]:
            offset = max(_largest_offset(first, model), _largest_offset(other, model))
            yield SizeLimit(node, offset, first, other)
    elif node.type in ("Mod", "Div") and _holds_positions(node.reads[0], model):
        for period in model.setting(node.reads[1]):
            if isinstance(period, int):
                yield SizeLimit(node, period, node.reads[0])
    elif node.type in ("Mod", "Div"):  # padding up to whole windows has its edge where a length fills them already
        for period in model.setting(node.reads[1]):
            if isinstance(period, int) and (node.type == "Mod" or _largest_offset(node.reads[0], model) == period - 1):
                yield SizeLimit(node, period)


def _limits_of_slice(node: Node, model: ProtoIndex) -> Iterator[SizeLimit]:
    data, starts, ends = (operand(node, index) for index in range(3))
    if not ends or data in model.sized_by_values:
        return
    axes = model.setting(operand(node, 3))
    if (shape := model.shape_of_constant(data)) and model.depends[ends] is Depends.ON_SIZES:
        rows = max(shape[axis] for axis in axes or range(len(shape)))
        yield SizeLimit(node, rows, ends, is_table_end=True, stands_alone=True)
    elif not model.is_constant(data):
        for bounds in (model.setting(starts), model.setting(ends)):
            for axis, bound in zip(axes or range(len(bounds)), bounds, strict=False):
                yield SizeLimit(node, abs(bound), data, axis=axis, stands_alone=True)


def _limits_of_fused_op(node: Node, model: ProtoIndex) -> Iterator[SizeLimit]:
    if node.type in _POSITION_TABLES and (shape := model.shape_of_constant(operand(node, _POSITION_TABLES[node.type]))):
        yield SizeLimit(node, shape[0], is_table_end=True, stands_alone=True)
    for attribute in node.proto.attribute:
        if attribute.name == "local_window_size":
            yield SizeLimit(node, attribute.i, stands_alone=True)


def _sums_before(name: str, model: ProtoIndex) -> set[str]:
    """The tensor, and all that is added up or reshaped to make it."""
    found, pending = {name}, [name]
    while pending:
        node = model.producer.get(pending.pop())
        if node is not None and node.type in _KEEP_OFFSETS:
            operands = set(node.reads if node.type in ("Add", "Sub") else node.reads[:1])
            pending += operands - found
            found |= operands
    return found


def _largest_offset(name: str, model: ProtoIndex) -> int:
    """Of the constants that the tensor is, or that are added to it, as the window is in `j > i - window`."""
    numbers = (x for term in _sums_before(name, model) for x in model.setting(term) if isinstance(x, int | float))
    return int(max((abs(x) for x in numbers if abs(x) < _INFINITE), default=0))


def _holds_positions(name: str, model: ProtoIndex) -> bool:
    producers = (model.producer.get(term) for term in _sums_before(name, model))
    return any(node is not None and node.type in ("Range", "CumSum") for node in producers)
