"""The forms of pooling that TensorRT lacks, and its inverses."""

from __future__ import annotations

import math

import numpy as np

from mo.back.tensorrt.lowering.legal_types import exact_cast
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, dtype, in_float32, iota
from mo.export.lowering.pooling import window_taps
from mo.graph import Data, Op, dims, dtypes
from mo.ops.families.windows import Window
from mo.ops.operands import ints, shape
from mo.transform import Builder


@lowering_of("MaxPool")
def _max_pool(op: Op, build: Builder) -> list[Data]:
    x = source = op.inputs[0]
    if dtype(x).is_integer:  # bytes, which floats hold
        y, *indices = build.copy(op, [cast(build, x, dtypes.FLOAT32)])
        return [exact_cast(build, y, dtype(x)), *indices]
    sizes = shape(x)
    wants_indices = len(op.outputs) > 1 and op.outputs[1].user_count > 0
    counting = iota(build, dims.product(sizes), source) if wants_indices else None
    places = counting and build.reshape(counting, sizes, [source])
    for taps in reversed(window_taps(op, build)):  # in this order, the lowest index wins a tie
        values = taps.of(build, x)
        x = taps.reduced(build, "ReduceMax", values, -math.inf)
        if places is not None:
            is_beaten = build.Less(values, build.Unsqueeze(x, [taps.axis + 1]))
            places = taps.reduced(build, "ReduceMin", build.Where(is_beaten, 2**62, taps.of(build, places)), 2**62)
    if counting is None or places is None:
        return [x]
    if op["storage_order"]:
        by_columns = build.reshape(counting, (*sizes[:2], *sizes[:1:-1]), [source])
        table = build.Transpose(by_columns, perm=[0, 1, *range(len(sizes) - 1, 1, -1)])
        places = build.Gather(build.Reshape(table, [-1]), places)
    return [x, places]


@lowering_of("LpPool", "GlobalLpPool")
def _lp_pool(op: Op, build: Builder) -> Data:
    x = in_float32(build, op.inputs[0])
    x = build.Pow(build.Abs(x), build.constant(op["p"], x.dtype))
    if op.type == "GlobalLpPool":
        x = build.ReduceSum(x, list(range(2, len(shape(x)))))
    else:
        for taps in window_taps(op, build):
            x = taps.reduced(build, "ReduceSum", taps.of(build, x), 0)
    return cast(build, build.Pow(x, build.constant(1 / op["p"], x.dtype)), dtype(op.output))


@lowering_of("MaxUnpool")
def _max_unpool(op: Op, build: Builder) -> Data:
    x, indices, target = op.inputs[0], op.inputs[1], op.input(2)
    if target is None:
        window, sizes = Window.of(op), shape(x)
        spatial = [window.full_size(at, size) - window.padding(at) for at, size in enumerate(sizes[2:])]
        target = build.sizes([*sizes[:2], *spatial], [x])
    zeros = build.Reshape(build.Expand(build.constant(0, x.dtype), target), [-1])
    filled = build.ScatterElements(zeros, build.Reshape(indices, [-1]), build.Reshape(x, [-1]))
    return build.Reshape(filled, target)


@lowering_of("Col2Im")
def _columns_to_image(op: Op, build: Builder) -> Data:
    """Each pixel gathers what each tap of the block put on it, or an added zero."""
    x, image, block = in_float32(build, op.inputs[0]), ints(op.inputs[1]), ints(op.inputs[2])
    count = len(image)
    strides, dilations = (op.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = op.get("pads") or (0,) * 2 * count
    pixels = np.indices(image).reshape(count, -1, 1)
    taps = np.indices(block).reshape(count, 1, -1)
    source, is_hit, blocks = np.arange(math.prod(block))[None], np.array(True), 1
    for at in range(count):
        along = (image[at] + pads[at] + pads[count + at] - dilations[at] * (block[at] - 1) - 1) // strides[at] + 1
        which, rest = np.divmod(pixels[at] + pads[at] - taps[at] * dilations[at], strides[at])
        source, is_hit = source * along + which, is_hit & (rest == 0) & (which >= 0) & (which < along)
        blocks *= along
    batch, channels, zero = shape(x)[0], shape(x)[1] // math.prod(block), math.prod(block) * blocks
    columns = build.Pad(build.reshape(x, (batch, channels, zero)), [0, 0, 0, 0, 0, 1])
    gathered = build.Gather(columns, np.where(is_hit, source, zero).astype(np.int32), axis=2)
    result = build.reshape(build.ReduceSum(gathered, [3], keepdims=0), (batch, channels, *image), [x])
    return cast(build, result, dtype(op.output))
