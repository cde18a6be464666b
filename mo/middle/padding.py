"""Merge Pads, and fold Pads and crops into the `pads` of a convolution or pool."""

from __future__ import annotations

import math
from typing import NamedTuple

from mo.graph import Data, Dim, Op, dims
from mo.ops.families.padding import pad_amounts
from mo.ops.families.slicing import slice_spans
from mo.ops.families.windows import Window, explicit_pads
from mo.ops.operands import Unknown, shape
from mo.transform import Builder, rule


class _ConstantPadding(NamedTuple):
    """What a Pad adds before and after each axis, and with which value."""

    before: list[int]
    after: list[int]
    value: float


def _constant_padding(pad: Op) -> _ConstantPadding:
    value = pad.inputs[2].uniform_value if pad.input(2) else 0
    pairs = [(a, b) for a, b in pad_amounts(pad) if isinstance(a, int) and isinstance(b, int) and min(a, b) >= 0]
    if pad["mode"] != "constant" or value is None or len(pairs) != pad.output.rank:
        raise Unknown
    return _ConstantPadding([before for before, _ in pairs], [after for _, after in pairs], value)


@rule("Pad")
def merge_pads(outer: Op, build: Builder) -> Data | None:
    """Two Pads in a row with the same value are one."""
    inner = outer.inputs[0].made_by("Pad")
    if inner is None:
        return None
    first = _constant_padding(inner)
    second = _constant_padding(outer)
    if first.value != second.value:
        return None
    amounts = [a + b for a, b in zip(first.before + first.after, second.before + second.after, strict=True)]
    return build.Pad(inner.inputs[0], amounts, inner.input(2))


def is_never_negative(data: Data) -> bool:
    clip = data.made_by("Clip")
    if clip and all(limit.uniform_value is not None and limit.uniform_value >= 0 for limit in clip.inputs[1:]):
        return clip.input(1) is not None
    if data.made_by("Abs"):  # the lowest integer is its own absolute value
        return data.dtype is not None and data.dtype.kind != "int"
    return data.made_by("Relu", "Sigmoid", "HardSigmoid", "Softmax") is not None


@rule("Conv", "AveragePool", "MaxPool")
def absorb_padding(op: Op, build: Builder) -> tuple[Data, ...] | None:
    """A Pad of the spatial axes becomes the padding of the Conv or pool after it."""
    pad = op.inputs[0].made_by("Pad")
    if pad is None or len(op.outputs) > 1:
        return None
    before, after, value = _constant_padding(pad)
    if any(before[:2] + after[:2]):
        return None
    window = Window.of(op)
    own = explicit_pads(op)
    pads = [a + b for a, b in zip(own, before[2:] + after[2:], strict=True)]
    inputs = [pad.inputs[0], *op.inputs[1:]]
    if op.type == "Conv":
        return build.copy(op, inputs, pads=pads, auto_pad=None) if value == 0 else None
    # With ceil_mode a window that starts in the padding is dropped. And runtimes want every window to touch the input.
    if op["ceil_mode"] or set(window.dilations) != {1}:
        return None
    if not all(dims.at_least(size, 1) for size in shape(pad.inputs[0])[2:]):
        return None
    if not all(dims.at_least(size - 1, amount) for size, amount in zip(window.kernel * 2, pads, strict=True)):
        return None
    if op.type == "MaxPool":
        never_wins = value == -math.inf or (value <= 0 and is_never_negative(pad.inputs[0]))
        return build.copy(op, inputs, pads=pads, auto_pad=None) if never_wins else None
    if value != 0 or (any(own) and not op["count_include_pad"]):
        return None
    return build.copy(op, inputs, pads=pads, auto_pad=None, count_include_pad=1)


@rule("Slice")
def absorb_cropping(crop: Op, build: Builder) -> Data | None:
    """Cropping the result of a Conv is padding its input less, and that of a ConvTranspose is its padding.

    Runtimes refuse a convolution with no result, so the crop must leave something of every input, even an empty one.
    """
    op = crop.inputs[0].made_by("Conv", "ConvTranspose")
    if op is None or not op.output.sole_user or op.get("output_shape"):
        return None
    x = op.inputs[0]
    whole = shape(op.output)
    window = Window.of(op)
    before: list[Dim] = [0] * len(whole)
    after: list[Dim] = [0] * len(whole)
    for axis, span in slice_spans(crop).items():
        if span is None or span.step != 1:
            return None
        before[axis] = span.start
        after[axis] = whole[axis] - span.start - span.count
    if any(amount != 0 for amount in before[:2] + after[:2]):
        return None
    if crop.output.may_be_empty_from(2):
        return None
    removed = before[2:] + after[2:]
    if op.type == "ConvTranspose":
        pads = [own + amount for own, amount in zip(explicit_pads(op), removed, strict=True)]
    else:
        pads = [own - n * stride for own, n, stride in zip(explicit_pads(op), removed, window.strides * 2, strict=True)]
        pad = x.made_by("Pad")
        if pad and (added := _spatial_zeros(pad)):
            x = pad.inputs[0]
            pads = [own + amount for own, amount in zip(pads, added, strict=True)]
    fixed = dims.static(tuple(pads))
    return build.copy(op, [x, *op.inputs[1:]], pads=fixed, auto_pad=None)[0] if fixed and min(fixed) >= 0 else None


def _spatial_zeros(pad: Op) -> list[Dim] | None:
    """The zeros that a Pad adds, in the order of a Conv's pads. The amounts may depend on the input's size."""
    amounts = pad_amounts(pad)
    if pad["mode"] != "constant" or (pad.input(2) and pad.inputs[2].uniform_value != 0) or set(amounts[:2]) != {(0, 0)}:
        return None
    listed = [n for side in zip(*amounts[2:], strict=True) for n in side if n is not None and dims.at_least(n, 0)]
    return listed if len(listed) == 2 * len(amounts[2:]) else None
