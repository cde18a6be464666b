"""Types, shapes and symbolic values. Inference fills in data nodes and never edits the graph."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

from onnx import AttributeProto

from mo.errors import ShapeError
from mo.graph import Data, Dim, DType, Expr, Graph, Op, Tensor, dims, dtypes, limits
from mo.graph.facts import Facts
from mo.graph.schemas import INTERNAL, Schema
from mo.graph.tensor import Array
from mo.ops import onnx_inference
from mo.ops.families import control_flow
from mo.ops.operands import LARGEST_DIM, MOST_ELEMENTS, Unknown
from mo.ops.record import Trait, has_trait, record_of
from mo.ops.symbolic import symbolic_results

_MOST_PASSES = 3
_SHAPED_BY_SHAPES = Trait.ELEMENTWISE | Trait.WEIGHTED | Trait.NORMALIZATION


def infer_graph(graph: Graph, learn: bool = False) -> None:
    """Infer everything afresh. With `learn`, also note what the graph forces of its dims, and use that."""
    facts = graph.model.facts
    forget(graph)
    facts.learning = learn
    try:
        for _ in range(_MOST_PASSES):
            known = facts.count
            for data in graph.inputs:
                declared = data.port.shape if data.port else None
                data.shape = declared and tuple(map(facts.resolve, declared))
            _infer_scope(graph)
            if facts.count == known:
                break
    finally:
        facts.learning = False


def forget(graph: Graph) -> None:
    for op in graph.walk():
        for data in op.outputs:
            data.dtype = data.shape = data.symbolic = None


def _infer_scope(graph: Graph) -> None:
    for op in graph.ops:
        infer_with_bodies(op)


def infer_with_bodies(op: Op) -> None:
    if op.bodies:
        control_flow.infer_bodies(op, _infer_body)
    infer_op(op)


def _infer_body(body: Graph) -> None:
    forget(body)
    _infer_scope(body)


def infer_op(op: Op, lenient: bool = False) -> bool:
    """Refine what is known of the op's results, and say whether anything changed.

    Shapes that cannot work are an error, unless `lenient` or inside a body, which may never run.
    """
    model = op.graph.model
    model.touched[op] = False
    # Models repeat themselves, so most ops have a twin that was inferred before.
    signature = _signature(op)
    if (known := model.facts.conclusions.get(signature)) is not None:
        return _record(op, *known)
    types = types_of(op)
    changed = _record(op, types, (), ())
    try:
        shapes = _shapes(op)
    except Unknown:
        return changed
    except ShapeError:
        if op.graph.parent is None and not lenient:
            raise
        return changed
    changed |= _record(op, (), shapes, ())
    values = symbolic_results(op)
    if signature is not None and all(shape is not None and None not in shape for shape in shapes):
        model.facts.conclusions[signature] = types, shapes, values
    return _record(op, (), (), values) or changed


def cannot_run(op: Op) -> bool:
    """Whether an op in a body fails on the shapes that it would get, by mo's rules and by onnx's alike."""
    if all(data.shape is not None for data in op.outputs):
        return False
    try:
        _shapes(op)
    except Unknown:
        pass
    except ShapeError:
        return onnx_inference.refuses(op)
    return False


def _signature(op: Op) -> Hashable:
    """All that a built-in shape rule can see of `op`, or None if that cannot be told cheaply."""
    record = record_of(op)
    if op.bodies or record.shape is None or op.type in op.graph.model.definitions:
        return None
    may_learn = op.graph.model.facts.learning and op.graph.parent is None
    parts: list[Hashable] = [op.type, len(op.outputs), may_learn]
    has_dims = record.symbolic and all(data.tensor is not None or data.symbolic is not None for data in op.inputs)
    reads_values = has_dims or not has_trait(op, _SHAPED_BY_SHAPES)
    for data in op.inputs:
        tensor, value = data.tensor, None
        if tensor is not None:
            value = _constant_key(tensor) if reads_values else None
        elif data.symbolic is not None:
            value = tuple(data.symbolic.flat)
        elif data.shape is None and data:
            return None
        parts += data.dtype, data.shape, value
    for name, setting in op.attrs.items():
        if isinstance(setting, AttributeProto):
            return None
        parts += name, _constant_key(setting) if isinstance(setting, Tensor) else setting
    return tuple(parts)


def _constant_key(tensor: Tensor) -> Hashable:
    return tensor.digest() if tensor.size <= MOST_ELEMENTS else None if tensor.dtype.is_float else tensor


def _record(
    op: Op, types: Sequence[DType | None], shapes: Sequence[Sequence[Dim | None] | None], values: Sequence[Array | None]
) -> bool:
    changed = False
    for index, data in enumerate(op.outputs):
        if index < len(types) and (dtype := types[index]) is not None and dtype is not data.dtype:
            data.dtype, changed = dtype, True
        if index < len(shapes) and (found := shapes[index]) is not None:
            changed |= _refine(data, found, op.graph.model.facts)
        if index < len(values) and (value := values[index]) is not None and value is not data.symbolic:
            changed |= data.symbolic is None or data.symbolic.tolist() != value.tolist()
            data.symbolic = value
    return changed


def types_of(op: Op) -> list[DType | None]:
    if rule := record_of(op).dtype:
        found = rule(op)
        return [None if x is None else dtypes.of(x) for x in (found if isinstance(found, list) else [found])]
    if op.schema is not None and op.schema.outputs:
        return [_by_schema(op, op.schema, index) for index in range(len(op.outputs))]
    if op.domain == INTERNAL or op.type in op.graph.model.definitions:
        return [op.inputs[0].dtype if op.inputs else None] * len(op.outputs)
    return [data.port.dtype if data.port else None for data in op.outputs]


def _by_schema(op: Op, schema: Schema, index: int) -> DType | None:
    variable = schema.output_variable(index)
    for position, data in enumerate(op.inputs):
        if data.dtype is not None and schema.input_variable(position) == variable:
            return data.dtype
    return _only_type(schema.allowed[variable])


@functools.cache
def _only_type(allowed: frozenset[str]) -> DType | None:
    return next((dtype for dtype in dtypes.ALL if allowed == {f"tensor({dtype})"}), None)


def _shapes(op: Op) -> Sequence[Sequence[Dim | None] | None]:
    rule = record_of(op).shape
    if rule is None or (op.inputs and op.inputs[0].container is not None and not op.bodies):
        return onnx_inference.infer(op)
    try:
        found = rule(op)
    except onnx_inference.SYMPTOMS as error:
        if not onnx_inference.refuses(op):
            raise
        operands = ", ".join(dims.show(data.shape) for data in op.inputs if data)
        raise ShapeError(f"{op} is malformed: its attributes do not fit its inputs {operands} ({error})") from error
    return found if isinstance(found, list) else [found]


def _refine(data: Data, found: Sequence[Dim | None], facts: Facts) -> bool:
    old = data.shape
    if old is None or len(old) != len(found):
        limits.check_rank(data.producer, len(found))
        data.shape = tuple([dim if isinstance(dim, int) else _better(dim, None, facts) for dim in found])
        return True
    data.shape = tuple([dim if isinstance(dim, int) else _better(dim, old[at], facts) for at, dim in enumerate(found)])
    return data.shape != old


def _better(new: Expr | None, old: Dim | None, facts: Facts) -> Dim:
    if isinstance(old, int):
        return old
    if new is not None and new.size <= LARGEST_DIM:
        return facts.resolve(new)
    # Keeping the old symbol is what lets inference settle.
    return dims.symbol() if old is None else facts.resolve(old)
