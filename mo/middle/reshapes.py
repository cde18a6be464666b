"""Reshape, Flatten, Squeeze and Unsqueeze: fewer of them, with constant arguments."""

from __future__ import annotations

from mo.graph import Data, Op, Shape, dims
from mo.ops import families
from mo.ops.families.reduction import reduced_axes
from mo.ops.operands import Unknown, known_elements, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule
from mo.transform.sizes import reshape_by_constants

_MAX_CHAIN = 16


def redo_reshape(op: Op, x: Data, build: Builder) -> Data:
    """The output of the reshaping `op`, in at most one op, from `x`, which has the same elements in another shape."""
    if op.output.shape is not None:
        if x.shape == op.output.shape:
            return x
        if (direct := reshape_by_constants(build, x, op.output.shape)) is not None:
            return direct
    if op.type != "Reshape" or not (op["allowzero"] or _zeros_copy_same_sizes(op, x)):
        raise Unknown
    return build.copy(op, [x, op.inputs[1]])[0]


def _zeros_copy_same_sizes(reshape: Op, x: Data) -> bool:
    """An entry of 0 in the target copies a size from the input. Whether it would find the same size in `x`."""
    for axis, entry in enumerate(known_elements(reshape.inputs[1])):
        if dims.equal(entry, 0) is False or shape(x)[axis : axis + 1] == shape(reshape.inputs[0])[axis : axis + 1]:
            continue
        # A computed entry is safe if the size in `x` is a multiple of it: when the entry is 0, so is that size.
        if shape(reshape.output)[axis] != entry or axis >= len(shape(x)):
            return False
        if dims.exact_divide(shape(x)[axis], entry) is None:
            return False
    return True


@rule(*families.RESHAPES)
def merge_reshapes(op: Op, build: Builder) -> Data | None:
    """Reshapes, Flattens, Squeezes and Unsqueezes in a row are one."""
    inner = op.inputs[0].made_by(*families.RESHAPES)
    return redo_reshape(op, inner.inputs[0], build) if inner else None


def _varying_operand(op: Op) -> int | None:
    """The operand of an elementwise op that is not a single constant number, if there is just one."""
    if not has_trait(op, Trait.ELEMENTWISE):
        return None
    varying = [index for index, x in enumerate(op.inputs) if x and not (x.tensor and x.tensor.size == 1)]
    return varying[0] if len(varying) == 1 and op.inputs[varying[0]].rank == op.output.rank else None


@rule(*families.RESHAPES)
def merge_reshapes_across_elementwise(op: Op, build: Builder) -> Data | None:
    """Two reshapes are one even with elementwise ops between them."""
    x = op.inputs[0]
    chain: list[tuple[Op, int]] = []
    while x.producer and x.sole_user and len(chain) < _MAX_CHAIN:
        if (index := _varying_operand(x.producer)) is None:
            break
        chain.append((x.producer, index))
        x = x.producer.inputs[index]
    if not chain or not x.sole_user or not (inner := x.made_by(*families.RESHAPES)):
        return None
    x = inner.inputs[0]
    for link, index in reversed(chain):
        operands = [x if at == index else each and build.reshape(each, ()) for at, each in enumerate(link.inputs)]
        (x,) = build.copy(link, operands)
    return redo_reshape(op, x, build)


@rule(*families.RESHAPES)
def reshape_into_reduction(op: Op, build: Builder) -> Data | None:
    """A reshape that only adds or drops the axes of a reduction is its `keepdims`."""
    reduction = sole_producer(op.inputs[0], *families.REDUCTIONS, "ArgMax", "ArgMin")
    axes = reduced_axes(reduction)
    keep = not reduction["keepdims"]
    sizes = enumerate(shape(reduction.inputs[0]))
    other = tuple(1 if axis in axes else size for axis, size in sizes if keep or axis not in axes)
    return build.copy(reduction, keepdims=keep)[0] if other == op.output.shape else None


@rule(*families.RESHAPES)
def reshape_into_gather(op: Op, build: Builder) -> Data | None:
    """A reshape of what constant indices gathered is a reshape of the indices, if it touches only their axes."""
    gather = op.inputs[0].made_by("Gather")
    if gather is None or not gather.output.sole_user or (indices := gather.inputs[1].tensor) is None:
        return None
    x = shape(gather.inputs[0])
    result = shape(op.output)
    axis = gather["axis"] % len(x)
    middle = dims.static(result[axis : len(result) - len(x) + axis + 1])
    if middle is None or result != (*x[:axis], *middle, *x[axis + 1 :]) or dims.product(middle) != indices.size:
        return None
    return build.Gather(gather.inputs[0], indices.reshaped(middle), axis=axis)


@rule(*families.RESHAPES)
def multiply_without_flattening(op: Op, build: Builder) -> Data | None:
    """MatMul takes any number of leading axes, so it needs no reshape to a matrix and back."""
    matmul = op.inputs[0].made_by("MatMul", "Gemm")
    if matmul is None or not matmul.output.sole_user or not (inner := matmul.inputs[0].made_by(*families.RESHAPES)):
        return None
    x = inner.inputs[0]
    weight = matmul.inputs[1]
    bias = matmul.input(2)
    if weight.rank != 2 or shape(op.output)[-1:] != shape(matmul.output)[-1:]:
        return None
    unflattened = shape(op.output)[:-1] + shape(inner.output)[-1:]
    if x.shape != unflattened:
        # The first reshape then stays, so this pays only if it spares an op or a computed target.
        is_worthwhile = inner.output.sole_user and (bias is None or not all(each.is_constant for each in op.inputs[1:]))
        if not is_worthwhile or (direct := reshape_by_constants(build, x, unflattened)) is None:
            return None
        x = direct
    if matmul.type == "Gemm":
        if matmul["transA"] or matmul["alpha"] != 1 or (bias and (matmul["beta"] != 1 or bias.rank != 1)):
            return None
        if matmul["transB"]:
            if not weight.is_constant or not weight.sole_user:
                return None
            weight = build.Transpose(weight, perm=[1, 0])
    result = build.MatMul(x, weight)
    return build.Add(result, bias) if bias else result


@rule("Squeeze", "Unsqueeze")
def edit_reshape_target(op: Op, build: Builder) -> Data | None:
    """Axes of size 1 are added to or dropped from a computed Reshape target, at no cost if a Concat makes it."""
    inner = op.inputs[0].made_by("Reshape") if op.inputs[0].sole_user else None
    target = inner.inputs[1].made_by("Concat") if inner else None
    if inner is None or target is None:
        return None
    tail = target.inputs[-1].ints
    if not tail or min(tail) < 1:
        return None
    lead = len(shape(inner.output)) - len(tail)
    rest = dims.static(shape(op.output)[lead:])
    if shape(op.output)[:lead] != shape(inner.output)[:lead] or not rest:
        return None
    return build.copy(inner, [inner.inputs[0], build.Concat(*target.inputs[:-1], list(rest), axis=0)])[0]


def sole_producer(data: Data, *op_types: str) -> Op:
    """The op that makes `data`. Raises `Unknown` unless it has one of these types and `data` has one reader."""
    if not data.sole_user or (op := data.made_by(*op_types)) is None:
        raise Unknown
    return op


def reshaped(build: Builder, data: Data, sizes: Shape) -> Data:
    """`data` reshaped in at most one op. Raises `Unknown` if the target would have to be computed."""
    if data.shape == sizes:
        return data
    if (result := reshape_by_constants(build, data, sizes)) is None:
        raise Unknown
    return result
