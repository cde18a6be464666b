"""Matrix products. Floats are multiplied as doubles, so that the order in which BLAS adds them up hardly shows."""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Changes, Labelling, Labels
from mo.ops.operands import MOST_PRODUCTS, Unknown, agree, can_broadcast, is_integer, require, result_shape, shape
from mo.ops.orders import Order, identity
from mo.ops.record import PartialShape, Trait, define
from mo.ops.shapes import broadcast_shapes

_WITHOUT_BLAS = 16  # how many times slower a MatMul is in NumPy's own loops


def _check_inner(op: Op, columns: Dim, rows: Dim) -> None:
    if agree(op, columns, rows) is None:
        a, b = (dims.show(data.shape) for data in op.inputs[:2])
        hint = "\n  Dense weights fix the size of what is flattened into them: the model's input may have another size."
        hint *= op.inputs[1].is_constant
        raise ShapeError(f"{op} cannot multiply {a} by {b}: the inner sizes are {columns} and {rows}{hint}")


def _product(op: Op, a: Array, b: Array) -> Array:
    count = math.prod(result_shape(op)) * a.shape[-1]
    require(count * (_WITHOUT_BLAS if is_integer(a) else 1) <= MOST_PRODUCTS)
    return a @ b if is_integer(a) else a.astype(np.float64) @ b.astype(np.float64)


def _matmul_shape(op: Op) -> Shape:
    a, b = shape(op.inputs[0]), shape(op.inputs[1])
    _check_inner(op, a[-1], b[-2] if len(b) > 1 else b[0])
    return (*broadcast_shapes(op, [a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _matmul_labels(op: Op) -> Labelling:
    left, right = (len(shape(data)) for data in op.inputs[:2])
    rows = ("row",) if left > 1 else ()
    columns = ("column",) if right > 1 else ()
    inputs = [(*range(2 - left, 0), *rows, None), (*range(2 - right, 0), None, *columns)]
    return Labelling(inputs, [(*range(2 - max(left, right), 0), *rows, *columns)])


def _matmul_integer_labels(op: Op) -> Labelling:
    """A vector of zero points has one for each row of the left factor, or each column of the right."""
    inputs, outputs = _matmul_labels(op)
    zero_points: list[Labels] = []
    for data, own, label in zip(op.inputs[2:], inputs, ("row", "column"), strict=False):
        rank = len(shape(data)) if data else 0
        zero_points.append((label,) if rank == 1 else own[len(own) - rank :])
    return Labelling([*inputs, *zero_points], outputs)


def _matmul_reordered(op: Op, order: Order) -> Changes | None:
    """The matrices keep their axes, except that with one on the right, rows are like any leading axis."""
    left, right = (len(shape(data)) for data in op.inputs)
    kept = 1 if right == 2 else 2
    return {} if len(order) >= 3 and min(left, right) >= 2 and order[-kept:] == identity(len(order))[-kept:] else None


def _matmul_integer(op: Op, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    require((a_zero is None or a_zero.size == 1) and (b_zero is None or can_broadcast(b_zero, b.shape)))
    centred = [x.astype(np.int32) - (0 if zero is None else zero) for x, zero in ((a, a_zero), (b, b_zero))]
    return _product(op, *centred)


def _matmul_products(op: Op) -> Shape:
    return *shape(op.output), *shape(op.inputs[0])[-1:]


define(
    "MatMul",
    Trait.WEIGHTED,
    shape=_matmul_shape,
    axes=Axes(_matmul_labels, reordered=_matmul_reordered, broadcasts=True),
    evaluate=_product,
    products=_matmul_products,
)
define(
    "MatMulInteger",
    shape=_matmul_shape,
    axes=Axes(_matmul_integer_labels, broadcasts=True),
    evaluate=_matmul_integer,
    products=_matmul_products,
)
define("QLinearMatMul", products=_matmul_products)


def _gemm_shape(op: Op) -> PartialShape:
    rows, columns = shape(op.inputs[1])[:: -1 if op["transB"] else 1]
    if op.inputs[0].shape is None and op.graph.model.opsets.get("", 0) < 29:  # until then, Gemm took only matrices
        return None, columns
    a = shape(op.inputs[0])
    if op["transA"]:
        a = (*a[:-2], *a[-2:][::-1])
    _check_inner(op, a[-1], rows)
    return (*a[:-1], columns)


def _gemm_labels(op: Op) -> Labelling:
    require(op.inputs[0].rank == 2)
    left = (None, "row") if op["transA"] else ("row", None)
    right = ("column", None) if op["transB"] else (None, "column")
    bias = ("row", "column")[2 - len(shape(op.inputs[2])) :] if op.input(2) else ()
    return Labelling([left, right, bias], [("row", "column")])


def _gemm(op: Op, a: Array, b: Array, c: Array | None = None) -> Array:
    require(a.ndim > bool(op["transA"]) and (c is None or can_broadcast(c, result_shape(op))))
    product = _product(op, a.swapaxes(-1, -2) if op["transA"] else a, b.T if op["transB"] else b)
    if is_integer(a):
        require(op["alpha"] == op["beta"] == 1)
        return product if c is None else product + c
    return op["alpha"] * product + (0 if c is None or op["beta"] == 0 else op["beta"] * c)


define(
    "Gemm",
    Trait.WEIGHTED,
    shape=_gemm_shape,
    axes=Axes(_gemm_labels, broadcasts=True),
    evaluate=_gemm,
    products=lambda op: (*shape(op.inputs[0]), *shape(op.output)[1:]),
)


def _equation(op: Op) -> Labelling:
    """A label for every axis of an Einsum: its letter, or within an ellipsis its place counted from the end."""
    operands, arrow, result = op["equation"].replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(x for x in operands if x.isalpha() and operands.count(x) == 1))
    terms, inputs = operands.split(","), []
    if len(terms) != len(op.inputs) or not set(result) <= {*operands, "."}:
        raise ShapeError(f"{op} is malformed: its equation '{op['equation']}' does not fit {len(op.inputs)} input(s)")
    for term, x in zip(terms, map(shape, op.inputs), strict=True):
        before, ellipsis, after = term.partition("...")
        if len(x) < len(before + after) or (len(x) > len(before) and not ellipsis):
            raise ShapeError(f"{op} cannot take input {dims.show(x)}: '{term}' names another number of axes")
        inputs.append((*before, *range(len(before + after) - len(x), 0), *after))
    before, ellipsis, after = result.partition("...")
    unnamed = sorted({label for labels in inputs for label in labels if isinstance(label, int)})
    return Labelling(inputs, [(*before, *(unnamed if ellipsis else ()), *after)])


def _sizes_by_label(op: Op, labelling: Labelling) -> dict[Hashable, Dim]:
    sizes: dict[Hashable, Dim] = {}
    for labels, data in zip(labelling.inputs, op.inputs, strict=True):
        for label, size in zip(labels, shape(data), strict=True):
            (sizes[label],) = broadcast_shapes(op, [(sizes.get(label, 1),), (size,)])
    return sizes


def _einsum_shape(op: Op) -> PartialShape:
    labelling = _equation(op)
    return tuple(map(_sizes_by_label(op, labelling).get, labelling.outputs[0]))


def _einsum_summed(op: Op) -> list[Hashable]:
    """The labels that are summed over, or that take a diagonal."""
    inputs, (result,) = _equation(op)
    return [label for labels in inputs for label in labels if label not in result or labels.count(label) > 1]


def _einsum(op: Op, *operands: Array) -> Array:
    products = dims.product(_sizes_by_label(op, _equation(op)).values())
    require(dims.at_least(MOST_PRODUCTS, products * len(operands) * _WITHOUT_BLAS))
    widened = [x if is_integer(x) else x.astype(np.float64) for x in operands]
    try:
        return np.einsum(op["equation"].replace(" ", ""), *widened)
    except ValueError as error:  # NumPy is stricter about equations than runtimes are
        raise Unknown from error


define(
    "Einsum",
    Trait.WEIGHTED,
    shape=_einsum_shape,
    axes=Axes(_equation, _einsum_summed, broadcasts=True),
    evaluate=_einsum,
    products=lambda op: (len(op.inputs) - 1, *_sizes_by_label(op, _equation(op)).values()),
)


def _determinant(op: Op, x: Array) -> Array:
    require(x.size * x.shape[-1] <= MOST_PRODUCTS)
    return np.linalg.det(x.astype(np.float64))


define("Det", Trait.GROWS, evaluate=_determinant)
