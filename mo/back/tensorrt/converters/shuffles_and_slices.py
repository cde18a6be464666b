"""Ops that reshape, reorder, join, cut, repeat and pad."""

from __future__ import annotations

import contextlib

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import MOVABLE, Objection, converts, needs_constant, needs_fixed_rank, too_dynamic
from mo.export.lowering.rearranging import block_shuffle
from mo.graph import Dim, Op, dims, dtypes
from mo.ops.families.slicing import slice_spans
from mo.ops.operands import Unknown, ints
from mo.ops.shapes import broadcast_shapes
from mo.transform.sizes import constant_target

_PAD_MODES = {"constant": "FILL", "reflect": "REFLECT", "edge": "CLAMP", "wrap": "WRAP"}
_SHUFFLED = (*MOVABLE, dtypes.INT8, dtypes.FLOAT8E4M3FN)


@converts("Reshape", types=_SHUFFLED, check=needs_fixed_rank)
def reshape(op: Op, net: Layers) -> Operand:
    x, target = op.inputs
    known = net.result_shape(op.output)
    if known is not None and (not target.is_constant or constant_target(net.shape(x), known) is not None):
        return net.reshape(x, known)
    if target.is_constant:
        return net.add("shuffle", x, reshape_dims=target.ints, zero_is_placeholder=not op["allowzero"])
    return net.add("shuffle", x, inputs={1: target}, zero_is_placeholder=not op["allowzero"])


@converts("Flatten", types=_SHUFFLED)
def flatten(op: Op, net: Layers) -> Operand:
    before, axis = net.shape(op.inputs[0]), op["axis"]
    return net.reshape(op.inputs[0], (dims.product(before[:axis]), dims.product(before[axis:])))


def _check_squeeze(op: Op) -> Objection:
    if not op.input(1) and op.output.shape is None:
        return too_dynamic("which axes it removes is known only at run time")
    return needs_constant(1, "axes")(op)


@converts("Squeeze", types=_SHUFFLED, check=_check_squeeze)
def squeeze(op: Op, net: Layers) -> Operand:
    before = net.shape(op.inputs[0])
    listed = ints(op.inputs[1]) if op.input(1) else ()
    axes = {axis % len(before) for axis in listed} or {axis for axis, size in enumerate(before) if size == 1}
    return net.reshape(op.inputs[0], [size for axis, size in enumerate(before) if axis not in axes])


@converts("Unsqueeze", types=_SHUFFLED, check=needs_constant(1, "axes"))
def unsqueeze(op: Op, net: Layers) -> Operand:
    sizes, axes = list(net.shape(op.inputs[0])), ints(op.inputs[1])
    for axis in sorted(axis % (len(sizes) + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return net.reshape(op.inputs[0], sizes)


@converts("Transpose", types=_SHUFFLED)
def transpose(op: Op, net: Layers) -> Operand:
    return net.transpose(op.inputs[0], op.get("perm") or range(len(net.shape(op.inputs[0])))[::-1])


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(op: Op, net: Layers) -> Operand:
    split, order, result = block_shuffle(op, net.shape(op.inputs[0]))
    return net.reshape(net.transpose(net.reshape(op.inputs[0], split), order), result)


@converts("Concat")
def concat(op: Op, net: Layers) -> Operand:
    axis = op["axis"] % len(net.shape(op.inputs[0]))
    return net.concat([x for x in op.inputs if net.shape(x)[axis] != 0] or op.inputs[:1], axis)


@converts("Split")
def split(op: Op, net: Layers) -> list[Operand]:
    x, count = op.inputs[0], len(op.outputs)
    length = net.shape(x)[op["axis"]]
    part = dims.ceil_divide(length, count)
    listed = net.elements(op.inputs[1]) if op.input(1) else ()
    parts: list[Operand] = []
    start: Dim = 0
    for result, size in zip(op.outputs, listed or [*[part] * (count - 1), length - part * (count - 1)], strict=True):
        parts.append(net.slice_axis(x, op["axis"], start, size) if result.user_count else None)
        start += size
    return parts


def _is_negative(value: Dim) -> Dim:
    """1 or 0, by steps that cannot overflow."""
    return -dims.maximum(dims.minimum(value, 0), -1)


def _span(length: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    def position(index: Dim, least: Dim) -> Dim:
        if isinstance(index, int) and abs(index) >= 2**31 - 1:
            return length - backward if index > 0 else least
        return dims.minimum(dims.maximum(index + length * _is_negative(index), least), length - backward)

    backward = _is_negative(step)
    first = position(start, 0)
    # To ONNX Runtime the greatest int32 or int64 means "to the end" in either direction.
    stop = length - backward * (length + 1) if end in (2**31 - 1, 2**63 - 1) else position(end, -backward)
    return first, dims.maximum(-((first - stop) // step), 0), step


@converts("Slice", check=needs_constant(3, "axes"))
def slice_(op: Op, net: Layers) -> Operand:
    x, before = op.inputs[0], net.shape(op.inputs[0])
    inferred = {}
    with contextlib.suppress(Unknown):
        inferred = slice_spans(op)
    starts, ends = net.elements(op.inputs[1]), net.elements(op.inputs[2])
    axes = ints(op.inputs[3]) if op.input(3) else range(len(starts))
    steps = net.elements(op.inputs[4]) if op.input(4) else [1] * len(starts)
    spans: list[tuple[Dim, Dim, Dim]] = [(0, length, 1) for length in before]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        known = inferred.get(axis % len(before))
        spans[axis] = known if known and net.reaches(known) else _span(before[axis], start, end, step)
    starts, sizes, steps = zip(*spans, strict=True)
    # A step that goes past the end at once may be too large for TensorRT.
    return net.slice(x, starts, sizes, [1 if size in (0, 1) else step for size, step in zip(sizes, steps, strict=True)])


@converts("Pad", check=needs_constant(3, "axes"))
def pad(op: Op, net: Layers) -> Operand:
    x, amounts, lengths = op.inputs[0], net.elements(op.inputs[1]), net.shape(op.inputs[0])
    axes = ints(op.inputs[3]) if op.input(3) else range(len(lengths))
    before: list[Dim] = [0] * len(lengths)
    after = before.copy()
    for index, axis in enumerate(axes):
        before[axis], after[axis] = amounts[index], amounts[index + len(axes)]
    starts = [-amount for amount in before]
    sizes = [length + a + b for length, a, b in zip(lengths, before, after, strict=True)]
    if op["mode"] != "constant" and not all(dims.at_least(amount, 0) for amount in amounts):
        # What is cut off is not there to be mirrored or repeated.
        kept = [n + dims.minimum(a, 0) + dims.minimum(b, 0) for n, a, b in zip(lengths, before, after, strict=True)]
        x = net.slice(x, [dims.maximum(start, 0) for start in starts], kept)
        starts = [dims.minimum(start, 0) for start in starts]
    value = op.input(2) if op["mode"] == "constant" else None
    fill = net.reshape(value, ()) if value and value.uniform_value != 0 and net.shape(value) != (0,) else None
    return net.slice(x, starts, sizes, outside=_PAD_MODES[op["mode"]], fill=fill)


@converts("Tile")
def tile(op: Op, net: Layers) -> Operand:
    x, repeats = op.inputs[0], net.elements(op.inputs[1])
    sizes = [length * times for length, times in zip(net.shape(x), repeats, strict=True)]
    return net.slice(x, [0] * len(sizes), sizes, outside="WRAP") if sizes else x


@converts("Expand", check=needs_fixed_rank)
def expand(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    if (sizes := net.result_shape(op.output)) is None:
        sizes = broadcast_shapes(op, [net.shape(x), net.elements(op.inputs[1])])
    return net.expand(x, sizes)


@converts("ReverseSequence")
def reverse_sequence(op: Op, net: Layers) -> Operand:
    return net.add("reverse_sequence", *op.inputs, batch_axis=op["batch_axis"], sequence_axis=op["time_axis"])
