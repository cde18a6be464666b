"""Shape arithmetic: fold it where its result is known, and otherwise compute it once, in few ops."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.sizes import DimMaterializer


@rule()
def fold_known_dims(op: Op, build: Builder) -> list[Data | None] | None:
    """Replace shape arithmetic that always gives the same numbers by those numbers."""
    if op.output.symbolic is None:
        return None
    return [_as_constant(data, build) for data in op.outputs]


def _as_constant(data: Data, build: Builder) -> Data | None:
    value = data.symbolic
    if value is None or not data.user_count or not all(isinstance(item, int) for item in value.flat):
        return None
    return build.constant(np.array(value.tolist()).reshape(value.shape), data.dtype)


@rule("Shape")
def read_shape_later(op: Op, build: Builder) -> Data | None:
    """Take a shape after elementwise ops rather than between them, where it would stand in the way of fusions."""
    x = op.inputs[0]
    if x.producer is None or x.user_count != 2 or x.shape is None:
        return None
    (reader,) = (user for user in x.users if user is not op)
    if not has_trait(reader, Trait.ELEMENTWISE) and reader.type != "BatchNormalization":
        return None
    if all(has_trait(user, Trait.READS_SHAPE) for user in reader.output.users):  # the reader need not run at all
        return None
    # With no other varying operand, the reader cannot itself depend on this shape.
    if not all(data is x or not data or data.is_constant for data in reader.inputs):
        return None
    return build.copy(op, [reader.output])[0] if reader.graph is op.graph and reader.output.shape == x.shape else None


@graph_transform()
def rebuild_shape_arithmetic(graph: Graph, context: Context) -> None:
    """Compute the sizes that stay dynamic afresh from their symbolic values, if that takes fewer ops."""
    for scope in list(graph.scopes()):
        _rebuild(scope, context)


def _is_arithmetic(op: Op) -> bool:
    if not op.outputs:
        return False
    return all(x.symbolic is not None and x.symbolic.ndim <= 1 and None not in x.symbolic.flat for x in op.outputs)


def _rebuild(scope: Graph, context: Context) -> None:
    arithmetic = [op for op in scope.ops if _is_arithmetic(op)]
    if not arithmetic:
        return
    # Shapes are read only where the source read them, which cannot block a fusion that was possible before.
    sizes = DimMaterializer(scope.model.graph.inputs)
    results: dict[Data, Data] = {}
    builders = []
    for op in arithmetic:
        if op.type == "Shape":
            sizes.offer(op.inputs[0])
        for data in op.outputs:
            if not all(user.graph is scope and _is_arithmetic(user) for user in data.users):
                build = context.builder(op)
                builders.append(build)
                results[data] = _rebuilt(data, sizes, build)
    if _count_ops(results.values()) < _count_ops(results):
        for build, (old, new) in zip(builders, results.items(), strict=True):
            build.replace(old, new)
    for build in reversed(builders):
        build.finish()


def _rebuilt(data: Data, sizes: DimMaterializer, build: Builder) -> Data:
    assert data.symbolic is not None
    try:
        items = tuple(data.symbolic.flat)
        result = sizes.vector(build, items) if data.rank else sizes.scalar(build, items[0])
    except Unknown:
        return data
    return result if data.dtype is dtypes.INT64 else build.Cast(result, to=data.dtype)


def _count_ops(results: Iterable[Data]) -> int:
    """How many ops serve only to compute these."""
    needed: set[Op] = set()
    pending = [data.producer for data in results]
    while pending:
        if (op := pending.pop()) is not None and op not in needed:
            needed.add(op)
            if not has_trait(op, Trait.READS_SHAPE):
                pending += [data.producer for data in op.inputs if data.symbolic is not None]
    return len(needed)
