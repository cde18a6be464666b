"""Local rules on Transposes. The choice of layout across the graph is in `layout/`."""

from __future__ import annotations

from mo.graph import Data, Op, dtypes
from mo.middle.reshapes import redo_reshape
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.operands import shape
from mo.ops.orders import is_identity, moves_elements, permuted
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature
from mo.transform.sizes import reshape_by_constants


@rule("Transpose")
def merge_transposes(outer: Op, build: Builder) -> Data | None:
    """Two Transposes in a row are one, and one that keeps the order is none."""
    x = outer.inputs[0]
    perm = permutation(outer)
    if inner := x.made_by("Transpose"):
        x = inner.inputs[0]
        perm = permuted(permutation(inner), perm)
    if is_identity(perm):
        return x
    return build.Transpose(x, perm=perm) if inner else None


@rule("Transpose")
def measure_before_transpose(op: Op, build: Builder) -> None:
    """A Transpose of which only the shape is read need not run."""
    x = op.inputs[0]
    readers = op.output.users
    if not all(has_trait(reader, Trait.READS_SHAPE) for reader in readers):
        return
    perm = permutation(op)
    for reader in readers:
        if reader.type == "Size":
            build.replace(reader.output, build.Size(x))
        elif axes := perm[reader["start"] : reader.get("end")]:
            build.replace(reader.output, build.Gather(build.Shape(x), axes, axis=0))


@rule("Transpose")
def unit_transpose_to_reshape(op: Op, build: Builder) -> Data | None:
    """A Transpose that moves only axes of size 1 is a Reshape, or nothing."""
    x = op.inputs[0]
    result = shape(op.output)
    if moves_elements(shape(x), permutation(op)):
        return None
    if x.shape == result:
        return x
    if (reshaped := reshape_by_constants(build, x, result)) is not None:
        return reshaped
    before = [axis for axis, size in enumerate(shape(x)) if size == 1]
    after = [axis for axis, size in enumerate(result) if size == 1]
    return build.Unsqueeze(build.Squeeze(x, before), after)


@rule(*families.RESHAPES)
def reshape_past_unit_transpose(op: Op, build: Builder) -> Data | None:
    """A Transpose that moves only axes of size 1 changes nothing for the reshape that follows."""
    inner = op.inputs[0].made_by("Transpose")
    if inner is None or moves_elements(shape(inner.inputs[0]), permutation(inner)):
        return None
    return redo_reshape(op, inner.inputs[0], build)


@rule("Gemm", "MatMul")
def transpose_into_gemm(op: Op, build: Builder) -> Data | None:
    """Gemm reads a matrix by rows or by columns, so it needs no Transpose before it."""
    operands = list(op.inputs)
    flags = {}
    if op.type == "MatMul":
        can_omit_bias = build.context.target.supports(Feature.GEMM_WITHOUT_BIAS)
        if not can_omit_bias or op.output.dtype is not dtypes.FLOAT32 or any(x.rank != 2 for x in operands):
            return None
    for at, flag in enumerate(("transA", "transB")):
        if (transpose := operands[at].made_by("Transpose")) and permutation(transpose) == (1, 0):
            operands[at] = transpose.inputs[0]
            flags[flag] = not op.get(flag)
    return build.Gemm(*operands, **(op.attrs | flags)) if flags else None
