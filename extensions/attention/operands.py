"""The queries, keys and values of a block, with a token in each row, whether MatMuls or Einsums multiply them."""

from __future__ import annotations

import mo

from ..common import shape
from .shapes import transposed


def queries_and_keys(build: mo.Builder, block: mo.AttentionBlock) -> tuple[mo.Data, mo.Data]:
    rows, columns = _factors(build, block.score_matmul)
    if block.is_transposed_at(block.score_matmul):
        return columns, rows
    return rows, columns


def _factors(build: mo.Builder, matmul: mo.Op) -> tuple[mo.Data, mo.Data]:
    """The operand whose tokens become the rows of the result, and the one whose tokens become its columns."""
    if matmul.type == "MatMul":
        _require_matrices(matmul)
        return matmul.inputs[0], transposed(build, matmul.inputs[1])
    labels, result = _einsum_labels(matmul)
    left, right = (0, 1) if result[-2] in labels[0] else (1, 0)
    summed = "".join(label for label in labels[0] if label not in result)
    if len(summed) != 1:
        raise mo.Unknown(f"{matmul} is no matrix multiplication")
    rows = _reordered(build, matmul.inputs[left], labels[left], result[:-1] + summed)
    columns = _reordered(build, matmul.inputs[right], labels[right], result[:-2] + result[-1] + summed)
    return rows, columns


def values_and_perm(build: mo.Builder, block: mo.AttentionBlock) -> tuple[mo.Data, tuple[int, ...] | None]:
    """The values, and the permutation that turns `weights @ values` into the block's result, if it needs one."""
    matmul = block.value_matmul
    if matmul.type == "MatMul":
        _require_matrices(matmul)
        return matmul.inputs[1], None
    labels, result = _einsum_labels(matmul)
    values_index = 1 - block.weights_index
    weight_labels = labels[block.weights_index]
    size_label = "".join(label for label in result if label not in weight_labels)
    plain_result = weight_labels[:-1] + size_label
    if len(size_label) != 1 or sorted(result) != sorted(plain_result):
        raise mo.Unknown(f"{matmul} is no matrix multiplication")
    wanted = weight_labels[:-2] + weight_labels[-1] + size_label
    value = _reordered(build, matmul.inputs[values_index], labels[values_index], wanted)
    return value, tuple(map(plain_result.index, result))


def _require_matrices(matmul: mo.Op) -> None:
    if any(len(shape(data)) < 2 for data in matmul.inputs):
        raise mo.Unknown(f"{matmul} is no matrix multiplication")


def _einsum_labels(einsum: mo.Op) -> tuple[list[str], str]:
    """Those of its two operands, and of its result."""
    operands, _, result = einsum["equation"].replace(" ", "").partition("->")
    labels = operands.split(",")
    if len(labels) != 2 or not all(term.isalpha() and len(set(term)) == len(term) > 1 for term in (*labels, result)):
        raise mo.Unknown(f"{einsum} is no plain matrix multiplication")
    return labels, result


def _reordered(build: mo.Builder, data: mo.Data, labels: str, wanted: str) -> mo.Data:
    if sorted(labels) != sorted(wanted) or len(labels) != len(shape(data)):
        raise mo.Unknown("its Einsum is no matrix multiplication")
    return build.Transpose(data, perm=tuple(map(labels.index, wanted)))
