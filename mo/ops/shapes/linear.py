"""Matrix products, attention and recurrent layers."""

from __future__ import annotations

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.ops.operands import agree, shape
from mo.ops.shapes.elementwise import broadcast_shapes
from mo.ops.shapes.table import PartialShape, shape_of


def _check_inner(op: Op, columns: Dim, rows: Dim) -> None:
    if agree(op, columns, rows) is None:
        a, b = (dims.show(data.shape) for data in op.inputs[:2])
        hint = "\n  Dense weights fix the size of what is flattened into them: the model's input may have another size."
        hint *= op.inputs[1].is_constant
        raise ShapeError(f"{op} cannot multiply {a} by {b}: the inner sizes are {columns} and {rows}{hint}")


@shape_of("MatMul", "MatMulInteger")
def _matmul(op: Op) -> Shape:
    a, b = shape(op.inputs[0]), shape(op.inputs[1])
    _check_inner(op, a[-1], b[-2] if len(b) > 1 else b[0])
    return (*broadcast_shapes(op, [a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@shape_of("Gemm")
def _gemm(op: Op) -> PartialShape:
    rows, columns = shape(op.inputs[1])[:: -1 if op["transB"] else 1]
    if op.inputs[0].shape is None and op.graph.model.opsets.get("", 0) < 29:  # until then, Gemm took only matrices
        return None, columns
    a = shape(op.inputs[0])
    if op["transA"]:
        a = (*a[:-2], *a[-2:][::-1])
    _check_inner(op, a[-1], rows)
    return (*a[:-1], columns)


@shape_of("Einsum")
def _einsum(op: Op) -> PartialShape:
    terms, arrow, wanted = op["equation"].replace(" ", "").partition("->")
    sizes: dict[str, list[Dim]] = {}
    batches = []
    for term, x in zip(terms.split(","), map(shape, op.inputs), strict=True):
        before, ellipsis, after = term.partition("...")
        if len(x) < len(before + after) or (len(x) > len(before) and not ellipsis):
            raise ShapeError(f"{op} cannot take input {dims.show(x)}: '{term}' names another number of axes")
        end = len(x) - len(after)
        batches.append(x[len(before) : end])
        for label, size in zip(before + after, x[: len(before)] + x[end:], strict=True):
            sizes.setdefault(label, []).append(size)
    if not arrow:
        wanted = "..." + "".join(sorted(label for label, found in sizes.items() if len(found) == 1))
    before, ellipsis, after = wanted.partition("...")
    leading, trailing = ([dims.broadcast(*sizes[label]) for label in labels] for labels in (before, after))
    return (*leading, *(broadcast_shapes(op, batches) if ellipsis else ()), *trailing)


def _by_head(op: Op, index: int) -> Shape:
    """An operand of Attention as [batch, heads, sequence, head size]."""
    if len(x := shape(op.inputs[index])) == 4:
        return x
    (batch, length, hidden), heads = x, op["kv_num_heads" if index else "q_num_heads"]
    return batch, heads, length, hidden // heads


@shape_of("Attention")
def _attention(op: Op) -> list[PartialShape | None]:
    batch, heads, queries, _ = _by_head(op, 0)
    (_, key_heads, keys, key_size), value_size = _by_head(op, 1), _by_head(op, 2)[3]
    total: Dim | None = keys
    if past := op.input(4):
        total = None if past.shape is None else past.shape[2] + keys
    y = (batch, heads, queries, value_size) if op.inputs[0].rank == 4 else (batch, queries, heads * value_size)
    caches = [(batch, key_heads, total, size) for size in (key_size, value_size)]
    return [y, *caches, (batch, heads, queries, total)]


@shape_of("RNN", "GRU", "LSTM")
def _recurrent(op: Op) -> list[PartialShape | None]:
    first, second, _ = shape(op.inputs[0])
    directions = 2 if op["direction"] == "bidirectional" else 1
    hidden = op.get("hidden_size") or shape(op.inputs[2])[2]
    if op["layout"]:
        return [(first, second, directions, hidden), (first, directions, hidden), (first, directions, hidden)]
    return [(first, directions, second, hidden), (directions, second, hidden), (directions, second, hidden)]
