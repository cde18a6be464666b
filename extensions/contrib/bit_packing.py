"""Quantized numbers of 2, 4 or 8 bits, packed into bytes along the last axis with the first in the lowest bits."""

from __future__ import annotations

import numpy as np

import mo

from ..common import Array, fixed, shape
from .helpers import refuse_if


def constant_value(data: mo.Data) -> Array:
    if (value := data.value) is None:
        raise mo.Unknown("its weights, scales or zero points are not constants")
    return value


def bits_of(op: mo.Op) -> int:
    refuse_if((bits := op.get("bits", 4)) not in (2, 4, 8), f"its weights have {bits} bits")
    return int(bits)


def _shifts(bits: int) -> Array:
    return np.arange(0, 8, bits, dtype=np.uint8)


def unpacked(packed: Array, bits: int) -> Array:
    """A byte for each code."""
    return np.asarray((packed[..., None] >> _shifts(bits)) & np.uint8(2**bits - 1)).reshape(*packed.shape[:-1], -1)


def padded(array: Array, multiple: int) -> Array:
    """With zeros at the end of the last axis."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)])


def packed(codes: Array, bits: int) -> Array:
    grouped = padded(codes, 8 // bits).reshape(*codes.shape[:-1], -1, 8 // bits)
    return np.asarray(np.bitwise_or.reduce(grouped << _shifts(bits), axis=-1))


def decoded(build: mo.Builder, data: mo.Data, codebook: Array, length: int) -> mo.Data:
    """At run time, the first `length` numbers along the last axis of these bytes. `codebook` has each code's value."""
    table = codebook[unpacked(np.arange(256, dtype=np.uint8)[:, None], len(codebook).bit_length() - 1)]
    numbers = _merge_last_axes(build, build.Gather(table, build.cast(data, np.int32), axis=0))
    return numbers if shape(numbers)[-1] == length else build.Slice(numbers, [0], [length], [-1])


def gathered_bytes(build: mo.Builder, rows: Array, indices: mo.Data) -> mo.Data:
    """Some rows of a table of bytes, perhaps with more bytes at their ends."""
    if build.context.target_supports(mo.Feature.GATHER_BYTES):
        return build.Gather(rows, indices, axis=0)
    # TensorRT cannot gather bytes, and would store each in four.
    words = build.Gather(np.ascontiguousarray(padded(rows, 4)).view("<i4"), indices, axis=0)
    words = build.Unsqueeze(words, [-1])
    units = [1, 2**8, 2**16, 2**24]
    shifted = build.Div(build.Sub(words, build.Mod(words, units)), units)  # Div alone would round negative ones up
    return _merge_last_axes(build, build.Mod(shifted, 256))


def _merge_last_axes(build: mo.Builder, data: mo.Data) -> mo.Data:
    *leading, outer, inner = shape(data)
    return build.Reshape(data, [0] * len(leading) + [fixed(outer * inner)])
