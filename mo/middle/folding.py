"""Constant folding, limited so that the file hardly grows.

An op whose result is too large to fold alone may still fold as part of a group: with the readers that make its result
small again, or with the other readers of its weight, which together free it.

Late in the pipeline, a pass over the whole graph folds the tables that are still computed by many ops, such as a
detector's anchors. It has a larger allowance, which is why it waits until the other rules have removed what they can.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from mo.graph import Data, Graph, Op, Tensor, dims, dtypes
from mo.ops.interpreter import Interpreter, can_run
from mo.ops.operands import Unknown
from mo.ops.record import record_of
from mo.transform import Builder, Context, graph_transform, rule

MAX_GROWTH = 4096  # bytes that a fold, or a chain of them, may add to the file
_MAX_OPS = 32  # in one group, which keeps the work for each op constant

_TABLE_SHARE = 0.01  # of the weights' bytes, which all tables together may add to the file
_MAX_TABLE_BYTES = 1 << 20
_MIN_OPS_PER_TABLE = 3  # a lone Expand or Cast is the better way to store one

_OpGroup: TypeAlias = dict[Op, None]  # each op comes after those that it reads


@rule()
def fold_constants(op: Op, build: Builder) -> None:
    """Replace an op that depends only on constants by its result, unless the file would grow by much."""
    if not all(map(_may_be_constant, op.inputs)) or _is_far_from_constants(op):
        return
    group: _OpGroup = {}
    _add_to_group(op, group)
    roots = [op]
    if not _may_fit(roots, group):
        roots = _with_other_readers(op, group)
        if len(roots) == 1 or not _may_fit(roots, group):
            return
    interpreter = Interpreter()
    duplicates = _first_duplicates(roots)
    for member in group:
        is_duplicate = duplicates.get(member, member) is not member
        if not is_duplicate or any(user in group for data in member.outputs for user in data.users):
            interpreter.run(member)
    results = {data: interpreter[data] for data in _used_outputs(roots)}
    tensors = {data: tensor for data, tensor in results.items() if isinstance(tensor, Tensor)}
    growth = _growth(sum(tensor.nbytes for tensor in tensors.values()), roots, group)
    if growth is None or len(tensors) < len(results):
        return
    constants = {data: build.constant(tensor) for data, tensor in tensors.items()}
    for tensor in tensors.values():
        tensor.growth = min(growth, tensor.nbytes)
    for root, first in duplicates.items():
        for data, same in zip(root.outputs, first.outputs, strict=True):
            if data.user_count:
                build.replace(data, constants[same])


def _may_be_constant(data: Data) -> bool:
    """A quick test that spares most ops the rest."""
    if data.producer is None:
        return data.graph is None  # constants belong to no graph, unlike inputs
    return _is_too_large_to_fold_alone(data)


def _is_far_from_constants(op: Op) -> bool:
    """Whether one path back from `op` reaches a graph input, or is longer than a group may be.

    This spares `_add_to_group` in models of fixed sizes, where every activation looks like an unfolded constant.
    """
    for _ in range(_MAX_OPS + 1):
        for data in op.inputs:
            if data.graph is not None:
                break
        else:
            return False
        if data.producer is None:
            break
        op = data.producer
    return True


def _is_too_large_to_fold_alone(data: Data) -> bool:
    return data.container is not None or (_stored_bytes(data) or 0) > MAX_GROWTH


def _add_to_group(op: Op, group: _OpGroup, depth: int = 0) -> None:
    """Add `op` to the group, after the ops that it needs and that could not fold alone."""
    for data in op.reads:
        if data.tensor is not None or data.producer in group:
            continue
        if data.producer is None or not _is_too_large_to_fold_alone(data):
            raise Unknown
        if depth + len(group) >= _MAX_OPS or not can_run(op):
            raise Unknown
        _add_to_group(data.producer, group, depth + 1)
    if not can_run(op):
        raise Unknown
    group[op] = None


def _with_other_readers(op: Op, group: _OpGroup) -> list[Op]:
    """`op` and the other readers of the large values in its group, which grows to hold them."""
    roots = [op]
    for data in dict.fromkeys(data for member in group for data in member.inputs):
        if (_stored_bytes(data) or 0) > MAX_GROWTH and data.user_count <= _MAX_OPS:
            for reader in data.users:
                if reader not in group:
                    _add_to_group(reader, group)
                    roots.append(reader)
    return roots


def _stored_bytes(data: Data) -> int | None:
    """What `data` would take in the file, if that is known before it is computed."""
    if data.tensor is not None:
        return data.tensor.nbytes
    shape = dims.static(data.shape)
    if shape is None or data.dtype is None or data.dtype is dtypes.STRING:
        return None
    return data.dtype.bytes_for(math.prod(shape))


def _first_duplicates(roots: Sequence[Op]) -> dict[Op, Op]:
    """For each op, the first one that computes the same."""

    def identity(data: Data) -> Hashable:
        return data.tensor.digest() if data.tensor is not None and data.tensor.nbytes <= MAX_GROWTH else data

    def computation(op: Op) -> Hashable:
        if op.bodies or any(isinstance(value, Tensor) for value in op.attrs.values()):
            return op
        used = tuple(bool(data.user_count) for data in op.outputs)
        return op.type, repr(sorted(op.attrs.items())), tuple(map(identity, op.inputs)), used

    if len(roots) == 1:
        return {roots[0]: roots[0]}
    first: dict[Hashable, Op] = {}
    return {op: first.setdefault(computation(op), op) for op in roots}


def _used_outputs(roots: Sequence[Op]) -> list[Data]:
    return [data for op in dict.fromkeys(_first_duplicates(roots).values()) for data in op.outputs if data.user_count]


def _may_fit(roots: Sequence[Op], group: _OpGroup) -> bool:
    results = _used_outputs(roots)
    if any(data.container is not None for data in results):
        raise Unknown
    size = sum(_stored_bytes(data) or 0 for data in results)
    return _growth(size, roots, group) is not None


def _growth(size: int, roots: Sequence[Op], group: _OpGroup) -> int | None:
    """The bytes that results of `size` bytes add to the file, counting earlier folds. None if that is too many."""
    removed = set(roots)

    def is_freed(data: Data) -> bool:
        return data.user_count <= len(removed) and removed.issuperset(data.users)

    for member in reversed(group):
        if all(map(is_freed, member.outputs)):
            removed.add(member)
            removed.update(
                op for body in member.bodies for scope in body.scopes() for op in (*scope.ops, *scope.outputs)
            )
    freed = [data.tensor for data in {data for op in removed for data in op.inputs} if data.tensor and is_freed(data)]
    added = size - sum(tensor.nbytes for tensor in freed)
    growth = max(added + sum(tensor.growth for tensor in freed), 0)
    may_grow = growth <= MAX_GROWTH and not any(tensor.is_compressed for tensor in freed)
    return growth if added <= 0 or may_grow else None


@graph_transform(name=fold_constants.name)
def fold_tables(graph: Graph, context: Context) -> None:
    """Replace what depends only on constants by its result. Large tables may add at most 1% to the weights."""
    weights = {data.tensor for op in graph.ops for data in op.inputs if data.tensor is not None}
    allowance = min(_TABLE_SHARE * sum(tensor.nbytes for tensor in weights), _MAX_TABLE_BYTES)
    group = _constant_ops(graph, allowance)
    tables = [data for op in group for data in op.outputs if any(user not in group for user in data.users)]
    if not tables or len(group) < _MIN_OPS_PER_TABLE * len(tables):
        return
    if sum(_stored_bytes(data) or 0 for data in tables) > allowance:
        return
    if any(_magnifies_rounding(user, data) for op in group for data in op.outputs for user in data.users):
        return
    interpreter = Interpreter()
    try:
        for op in group:
            interpreter.run(op)
    except Unknown:
        return
    for data in tables:
        if isinstance(tensor := interpreter[data], Tensor) and data.producer is not None:
            tensor.growth = tensor.nbytes
            build = context.builder(data.producer)
            build.replace(data, build.constant(tensor))
            build.finish()


def _constant_ops(graph: Graph, max_bytes: float) -> _OpGroup:
    """The ops that depend only on constants, and neither read nor give a larger tensor."""
    group: _OpGroup = {}

    def is_known(data: Data) -> bool:
        return data.producer in group if data.tensor is None else not data.tensor.is_compressed

    for op in graph.ops:
        if all(map(is_known, op.reads)) and not op.bodies and can_run(op):
            sizes = map(_stored_bytes, (*op.reads, *op.outputs))
            if all(size is not None and size <= max_bytes for size in sizes):
                group[op] = None
    return group


def _magnifies_rounding(op: Op, data: Data) -> bool:
    """Whether `op` magnifies a last-bit difference between NumPy and a runtime, as Sin of a large angle does."""
    return data.dtype is not None and data.dtype.is_float and data in map(op.input, record_of(op).exact_operands)
