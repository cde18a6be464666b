"""MatMul and Einsum."""

from __future__ import annotations

import string
from collections import Counter

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts
from mo.graph import Dim, Op, dims
from mo.ops.operands import shape


def _with_sizes_restated(net: Layers, x: Operand) -> Operand:
    """TensorRT fuses attention only where it sees that sizes are equal, and it loses track of those that broadcast."""
    sizes = net.shape(x)
    if not any(isinstance(atom, dims.Call) and atom.kind == "broadcast" for n in sizes for atom in dims.atoms(n)):
        return x
    return net.known_as(net.add("shuffle", x, inputs={1: net.sizes(sizes)}, zero_is_placeholder=False), sizes)


def product(net: Layers, a: Operand, b: Operand, transpose_a: bool = False, transpose_b: bool = False) -> Operand:
    left, right = net.aligned(a, b)
    if net.dtype(a).bits == 16 and min(len(net.shape(a)), len(net.shape(b))) > 2:
        left, right = _with_sizes_restated(net, left), _with_sizes_restated(net, right)
    turned, as_is = net.trt.MatrixOperation.TRANSPOSE, net.trt.MatrixOperation.NONE
    return net.add("matrix_multiply", left, turned if transpose_a else as_is, right, turned if transpose_b else as_is)


@converts("MatMul", types=FLOATS)
def matrix_product(op: Op, net: Layers) -> Operand:
    (a, b), (left, right) = op.inputs[:2], map(net.shape, op.inputs[:2])
    transposed = op.get("transA") and len(left) > 1, op.get("transB")
    if len(left) > 1 and len(right) > 1:
        return product(net, a, b, *transposed)
    matrices = a if left[1:] else net.reshape(a, (1, *left)), b if right[1:] else net.reshape(b, (*right, 1))
    y = product(net, *matrices, *transposed)
    *batch, rows, columns = net.shape(y)
    result_shape = list(batch)
    if len(left) > 1:
        result_shape.append(rows)
    if len(right) > 1:
        result_shape.append(columns)
    return net.reshape(y, result_shape)


@converts("Gemm", types=FLOATS)
def gemm(op: Op, net: Layers) -> Operand:
    def scaled(x: Operand, factor: float) -> Operand:
        return x if factor == 1 else net.binary("PROD", x, factor)

    y = scaled(matrix_product(op, net), op["alpha"])
    return net.binary("SUM", y, scaled(op.inputs[2], op["beta"])) if op.input(2) and op["beta"] else y


def subscripts(op: Op) -> tuple[list[str], str]:
    """The operands' and the result's, in the lower-case letters that TensorRT takes, with no ellipsis."""
    operands, arrow, result = op["equation"].replace(" ", "").replace("...", ".").partition("->")
    terms = operands.split(",")
    if not arrow:
        counts = Counter(filter(str.isalpha, operands))
        result = "." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    widths = [len(shape(x)) - len(term) + 1 if "." in term else 0 for term, x in zip(terms, op.inputs, strict=True)]
    dots = string.digits[: max(widths)]
    terms = [term.replace(".", dots[len(dots) - width :]) for term, width in zip(terms, widths, strict=True)]
    renamed = str.maketrans(dict(zip(dict.fromkeys("".join(terms)), string.ascii_lowercase, strict=False)))
    return [term.translate(renamed) for term in terms], result.replace(".", dots).translate(renamed)


def _check_einsum(op: Op) -> Objection:
    if len(op.inputs) > 2:
        return "TensorRT's Einsum takes at most two operands"
    if any(len(set(term)) < len(term) for term in subscripts(op)[0]):
        return "TensorRT's Einsum takes no diagonals"
    return None


@converts("Einsum", types=FLOATS, check=_check_einsum)
def einsum(op: Op, net: Layers) -> Operand:
    terms, result = subscripts(op)
    sizes: dict[str, Dim] = {}
    for term, x in zip(terms, op.inputs, strict=True):
        for letter, size in zip(term, net.shape(x), strict=True):
            sizes[letter] = dims.broadcast(sizes.get(letter, 1), size)
    operands = [net.expand(x, [sizes[letter] for letter in term]) for term, x in zip(terms, op.inputs, strict=True)]
    return net.add("einsum", list(map(net.tensor, operands)), f"{','.join(terms)}->{result}")
