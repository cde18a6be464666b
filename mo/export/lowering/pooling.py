"""Pooling in simpler ops. Windows are gathered and reduced one axis at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import clamp, dtype, fixed, in_float32, iota, padded_rank, within
from mo.graph import Data, Op
from mo.ops.families.windows import Window, explicit_pads
from mo.ops.operands import shape
from mo.transform import Builder


class Taps(NamedTuple):
    """The windows along one axis, as [window, tap]. The masks broadcast against what `of` returns."""

    axis: int
    indices: Data
    in_input: Data
    in_padded_input: Data

    def of(self, build: Builder, data: Data) -> Data:
        return build.Gather(data, self.indices, axis=self.axis)

    def reduced(self, build: Builder, reduction: str, taps: Data, neutral: float) -> Data:
        return build.op(reduction, build.Where(self.in_input, taps, neutral), [self.axis + 1], keepdims=0)


def window_taps(op: Op, build: Builder) -> list[Taps]:
    x = op.inputs[0]
    window = Window.of(op)
    pads = explicit_pads(op)
    found = []
    count = len(window.kernel)
    for at, kernel in enumerate(fixed(window.kernel)):
        size = shape(x)[2 + at]
        windows = shape(op.output)[2 + at]
        starts = build.Mul(padded_rank(build, iota(build, windows, x), 1), window.strides[at])
        places = build.Add(starts, np.arange(kernel) * window.dilations[at] - pads[at])
        last = build.scalar(size - 1, [x])
        spread = padded_rank(build, places, count - 1 - at)
        in_padded_input = build.Less(spread, build.scalar(size + pads[count + at], [x]))
        found.append(Taps(2 + at, clamp(build, places, 0, last), within(build, spread, 0, last), in_padded_input))
    return found


@decomposition_of("AveragePool")
def _average_pool(op: Op, build: Builder) -> Data | None:
    if op["ceil_mode"] and op["count_include_pad"] and max(Window.of(op).dilations) > 1:
        return None  # ONNX's tests count the taps that overhang the padding here, and ONNX Runtime does not
    x = in_float32(build, op.inputs[0])
    for taps in window_taps(op, build):
        counted = build.cast(taps.in_padded_input if op["count_include_pad"] else taps.in_input, dtype(x))
        count = build.Max(build.ReduceSum(counted, [1], keepdims=0), 1)
        x = build.Div(taps.reduced(build, "ReduceSum", taps.of(build, x), 0), count)
    return build.cast(x, dtype(op.output))
