"""MatMuls that an exporter wrapped in reshapes and Transposes, as when it decomposes an Einsum."""

from __future__ import annotations

from mo.graph import Data, Op, dims
from mo.middle.reshapes import reshaped, sole_producer
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.operands import shape
from mo.transform import Builder, rule


@rule(*families.RESHAPES)
def multiply_without_merging_batches(op: Op, build: Builder) -> Data | None:
    """MatMul takes several batch axes, so it needs no reshapes that merge them and split them again."""
    matmul = op.inputs[0].made_by("MatMul")
    if matmul is None or not matmul.output.sole_user or any(x.rank != 3 for x in matmul.inputs):
        return None
    batch = shape(matmul.output)[0]
    result = shape(op.output)
    batch_dims = next(
        (result[:count] for count in range(2, len(result)) if dims.product(result[:count]) == batch), None
    )
    if batch_dims is None or any(shape(x)[0] != batch for x in matmul.inputs):
        return None
    sources = [sole_producer(x, *families.RESHAPES).inputs[0] for x in matmul.inputs]
    operands = [reshaped(build, a, (*batch_dims, *shape(x)[1:])) for a, x in zip(sources, matmul.inputs, strict=True)]
    return reshaped(build, build.MatMul(*operands), result)


@rule(*families.RESHAPES)
def split_product_without_flattening(op: Op, build: Builder) -> Data | None:
    """A MatMul whose columns are then split into heads needs no reshape to a matrix before it."""
    matmul = op.inputs[0].made_by("MatMul", "Gemm")
    inner = matmul.inputs[0].made_by(*families.RESHAPES) if matmul and matmul.output.sole_user else None
    if matmul is None or inner is None:
        return None
    if matmul.input(2) or matmul.get("transA") or matmul.get("alpha", 1) != 1:
        return None
    x = inner.inputs[0]
    weight = matmul.inputs[1]
    result = shape(op.output)
    rank = len(shape(x))
    if (inner.output.rank, weight.rank) != (2, 2) or not 2 < rank < len(result) or not weight.is_constant:
        return None
    if shape(x) != (*result[: rank - 1], shape(inner.output)[1]) or not weight.sole_user:
        return None
    if matmul.get("transB"):
        weight = build.Transpose(weight, perm=[1, 0])
    return reshaped(build, build.MatMul(x, weight), result)


@rule("Transpose")
def swap_factors(op: Op, build: Builder) -> Data | None:
    """The transpose of a MatMul of two transposed tensors is their MatMul with the operands swapped."""
    matmul = op.inputs[0].made_by("MatMul")
    if matmul is None or not matmul.output.sole_user or (rank := len(shape(op.output))) < 2:
        return None
    swap = (*range(rank - 2), rank - 1, rank - 2)
    if permutation(op) != swap or not all(x.rank == rank and sole_producer(x, "Transpose") for x in matmul.inputs):
        return None
    return build.MatMul(*(build.Transpose(x, perm=swap) for x in reversed(matmul.inputs)))


@rule("Reshape")
def transpose_without_merging_batches(op: Op, build: Builder) -> Data | None:
    """A batch of matrices is transposed as it is, with no reshapes that merge its batch axes and split them again."""
    transpose = op.inputs[0].made_by("Transpose")
    if transpose is None or not transpose.output.sole_user or transpose.get("perm") != (0, 2, 1):
        return None
    merged = transpose.inputs[0]
    x = sole_producer(merged, "Reshape").inputs[0]
    batch_dims = shape(op.output)[:-2]
    matrix = shape(merged)[1:]
    if shape(x)[-2:] != matrix or op.output.shape != (*batch_dims, *matrix[::-1]):
        return None
    return build.Transpose(
        reshaped(build, x, (*batch_dims, *matrix)), perm=(*range(len(batch_dims)), len(batch_dims) + 1, len(batch_dims))
    )
