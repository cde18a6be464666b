"""Integer MatMuls, Einsum and Det."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.converters.matrices import subscripts
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, dtype, fixed, in_float32, part, positions
from mo.graph import Data, Op
from mo.ops.operands import shape
from mo.transform import Builder

_LARGEST_DETERMINANT = 32  # each row takes some twenty layers


@lowering_of("MatMul")
def _integer_product(op: Op, build: Builder) -> Data | None:
    """TensorRT multiplies only matrices of floats, which would round large integers."""
    a, b = op.inputs
    if not dtype(a).is_integer:
        return None
    if len(shape(b)) == 1:
        return build.ReduceSum(build.Mul(a, b), [-1], keepdims=0)
    b = b if len(shape(a)) == 1 else build.Unsqueeze(b, [-3])
    return build.ReduceSum(build.Mul(build.Unsqueeze(a, [-1]), b), [-2], keepdims=0)


@lowering_of("Einsum")
def _einsum(op: Op, build: Builder) -> Data | None:
    """Take one diagonal, or else multiply the first two of more operands."""
    (terms, result), operands = subscripts(op), list(op.inputs)
    for at, term in enumerate(terms):
        if repeated := next((letter for letter in term if term.count(letter) > 1), None):
            x, first, second = operands[at], term.index(repeated), term.rindex(repeated)
            is_on = build.Equal(positions(build, x, first), positions(build, x, second))
            operands[at] = build.ReduceSum(build.Where(is_on, x, 0), [second], keepdims=0)
            terms[at] = term[:second] + term[second + 1 :]
            break
    else:
        if len(operands) <= 2:
            return None
        kept = "".join(x for x in dict.fromkeys(terms[0] + terms[1]) if x in "".join([*terms[2:], result]))
        operands[:2] = [build.Einsum(*operands[:2], equation=f"{terms[0]},{terms[1]}->{kept}")]
        terms[:2] = [kept]
    return build.Einsum(*operands, equation=f"{','.join(terms)}->{result}")


@lowering_of("Det")
def _determinant(op: Op, build: Builder) -> Data | None:
    """Gaussian elimination with partial pivoting."""
    x = in_float32(build, op.inputs[0])
    (size,) = fixed(shape(x)[-1:])
    if not 0 < size <= _LARGEST_DETERMINANT:
        return None
    result = build.constant(1, x.dtype)
    for left in range(size, 1, -1):
        chosen = build.ArgMax(build.Abs(part(build, x, -1, 0, 1)), axis=-2)
        pivot_row = build.GatherElements(x, build.Add(chosen, np.zeros(left, np.int64)), axis=-2)
        pivot = part(build, pivot_row, -1, 0, 1)
        result = build.Mul(result, build.Where(build.Equal(chosen, 0), pivot, build.Neg(pivot)))
        swapped = build.Where(build.Equal(positions(build, x, -2), chosen), part(build, x, -2, 0, 1), x)
        rest = part(build, swapped, -2, 1, left)
        factors = build.Div(part(build, rest, -1, 0, 1), build.Where(build.Equal(pivot, 0), 1, pivot))
        x = part(build, build.Sub(rest, build.Mul(factors, pivot_row)), -1, 1, left)
    return cast(build, build.Squeeze(build.Mul(result, x), [-2, -1]), dtype(op.output))
