"""Matrix products that an exporter wrapped in reshapes and Transposes, as when it takes an Einsum apart."""

from __future__ import annotations

from mo.graph import Data, Op, dims
from mo.middle.reshapes import reshaped, sole_producer
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.operands import shape
from mo.transform import Builder, rule


@rule(*families.RESHAPES)
def multiply_without_merging_batches(op: Op, build: Builder) -> Data | None:
    """MatMul takes several batch axes, so it needs no reshapes that merge them and part them again."""
    product = op.inputs[0].made_by("MatMul")
    if product is None or not product.output.sole_user or any(x.rank != 3 for x in product.inputs):
        return None
    batch, result = shape(product.output)[0], shape(op.output)
    lead = next((result[:count] for count in range(2, len(result)) if dims.product(result[:count]) == batch), None)
    if lead is None or any(shape(x)[0] != batch for x in product.inputs):
        return None
    sources = [sole_producer(x, *families.RESHAPES).inputs[0] for x in product.inputs]
    operands = [reshaped(build, a, (*lead, *shape(x)[1:])) for a, x in zip(sources, product.inputs, strict=True)]
    return reshaped(build, build.MatMul(*operands), result)


@rule(*families.RESHAPES)
def split_product_without_flattening(op: Op, build: Builder) -> Data | None:
    """A product whose columns are then split into heads needs no reshape to a matrix before it."""
    product = op.inputs[0].made_by("MatMul", "Gemm")
    inner = product.inputs[0].made_by(*families.RESHAPES) if product and product.output.sole_user else None
    if product is None or inner is None or product.input(2) or product.get("transA") or product.get("alpha", 1) != 1:
        return None
    x, weight, result = inner.inputs[0], product.inputs[1], shape(op.output)
    rank = len(shape(x))
    if (inner.output.rank, weight.rank) != (2, 2) or not 2 < rank < len(result) or not weight.is_constant:
        return None
    if shape(x) != (*result[: rank - 1], shape(inner.output)[1]) or not weight.sole_user:
        return None
    weight = build.Transpose(weight, perm=[1, 0]) if product.get("transB") else weight
    return reshaped(build, build.MatMul(x, weight), result)


@rule("Transpose")
def swap_factors(op: Op, build: Builder) -> Data | None:
    """The transpose of a product of two transposed tensors is their product the other way round."""
    product = op.inputs[0].made_by("MatMul")
    if product is None or not product.output.sole_user or (rank := len(shape(op.output))) < 2:
        return None
    swap = (*range(rank - 2), rank - 1, rank - 2)
    if permutation(op) != swap or not all(x.rank == rank and sole_producer(x, "Transpose") for x in product.inputs):
        return None
    return build.MatMul(*(build.Transpose(x, perm=swap) for x in reversed(product.inputs)))


@rule("Reshape")
def transpose_without_merging_batches(op: Op, build: Builder) -> Data | None:
    """A batch of matrices is transposed as it is, with no reshapes that merge its batch axes and part them again."""
    transpose = op.inputs[0].made_by("Transpose")
    if transpose is None or not transpose.output.sole_user or transpose.get("perm") != (0, 2, 1):
        return None
    merged = transpose.inputs[0]
    x = sole_producer(merged, "Reshape").inputs[0]
    lead, matrix = shape(op.output)[:-2], shape(merged)[1:]
    if shape(x)[-2:] != matrix or op.output.shape != (*lead, *matrix[::-1]):
        return None
    return build.Transpose(reshaped(build, x, (*lead, *matrix)), perm=(*range(len(lead)), len(lead) + 1, len(lead)))
