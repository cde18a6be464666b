"""Ops that choose elements by their positions, as comparisons with a range of indices."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mo.back.tensorrt.support import LARGEST_K, lowering_of
from mo.export.lowering.pieces import (
    cast,
    dtype,
    extremes,
    fixed_dim,
    floor_divide,
    in_float32,
    iota,
    padded_rank,
    part,
    positions,
    scalar,
)
from mo.graph import Data, Graph, Op, Port, dims, dtypes
from mo.ops.operands import axis_of, ints, shape
from mo.transform import Builder

_LARGE = 2**24  # elements
_MOST_ROUNDS = 64
_END = 2**63 - 1

Combine = Callable[[Builder, Data, Data], Data]


@lowering_of("EyeLike")
def _eye(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    is_on = build.Equal(positions(build, x, 1), build.Add(positions(build, x, 0), op["k"]))
    return cast(build, is_on, dtype(op.output))


@lowering_of("Hardmax")
def _hardmax(op: Op, build: Builder) -> Data:
    x, axis = op.inputs[0], op["axis"]
    return cast(build, build.Equal(build.ArgMax(x, axis=axis), positions(build, x, axis)), dtype(x))


@lowering_of("OneHot")
def _one_hot(op: Op, build: Builder) -> Data:
    indices, depth, values = op.inputs
    rank, depth = len(shape(indices)) + 1, build.reshape(cast(build, depth, dtypes.INT64), ())
    axis = op["axis"] % rank
    classes = padded_rank(build, build.Range(build.constant(0), depth, 1), rank - 1 - axis)
    is_on = build.Equal(build.Unsqueeze(_from_front(build, indices, depth), [axis]), classes)
    return build.Where(is_on, build.Gather(values, 1), build.Gather(values, 0))


@lowering_of("TopK")
def _top_k_in_rounds(op: Op, build: Builder) -> list[Data] | None:
    """Each round takes as many as the layer can, and marks them with a value beyond all others."""
    x, (count,) = op.inputs[0], ints(op.inputs[1])
    if not LARGEST_K < count <= LARGEST_K * _MOST_ROUNDS:
        return None
    axis = op["axis"]
    keys, mark = _keys_and_mark(build, x, op["largest"])
    rounds = []
    for start in range(0, count, LARGEST_K):
        rounds.append(places := build.copy(op, [keys, [min(count - start, LARGEST_K)]])[1])
        marks = build.ConstantOfShape(build.Shape(places), value=np.array([mark], dtype(keys).numpy))
        keys = build.ScatterElements(keys, places, marks, axis=axis)
    indices = build.Concat(*rounds, axis=axis)
    return [build.GatherElements(x, indices, axis=axis), indices]


def _keys_and_mark(build: Builder, x: Data, takes_largest: bool) -> tuple[Data, float]:
    """Keys in the order of `x`, and a value that TopK takes after them all.

    In 32 bits or more no value is spare, so two neighbours tie: the last two that are finite.
    """
    low, high = extremes(dtype(x))
    mark, clip = (low, build.Max) if takes_largest else (high, build.Min)
    if dtype(x).is_float:
        x = in_float32(build, x)
        last = np.nextafter(np.float32(mark), np.float32(0))
        return build.Where(build.Equal(x, mark), last, clip(x, np.nextafter(last, np.float32(0)))), mark
    one_further = -1 if takes_largest else 1
    if dtype(x).bits < 32:
        return cast(build, x, dtypes.INT32), mark + one_further
    return clip(x, mark - one_further), mark


@lowering_of("CumProd", "CumSum")
def _running_total(op: Op, build: Builder) -> Data:
    kind, neutral = ("Mul", 1) if op.type == "CumProd" else ("Add", 0)
    return _scan(op, build, ints(op.inputs[1])[0], lambda inside, a, b: inside.op(kind, a, b), neutral)


@lowering_of("LogCumSumExp")
def _running_log_sum_exp(op: Op, build: Builder) -> Data:
    def combine(build: Builder, a: Data, b: Data) -> Data:
        gap = build.Where(build.Equal(a, b), 0, build.Abs(build.Sub(a, b)))  # two infinities have no difference
        return build.Add(build.Max(a, b), build.Log1p(build.Exp(build.Neg(gap))))

    return _scan(op, build, op["axis"], combine, -math.inf)


def _scan(op: Op, build: Builder, axis: int, combine: Combine, neutral: float) -> Data:
    """Each step doubles the number of elements that a result has taken in."""
    x = in_float32(build, op.inputs[0])
    length = dims.bounds(shape(x)[axis])[1]

    def shifted(data: Data, by: int) -> Data:
        pads, start, end = ([0, by], by, _END) if op.get("reverse") else ([by, 0], 0, -by)
        return part(build, build.Pad(data, pads, neutral, [axis]), axis, start, end)

    x = shifted(x, 1) if op.get("exclusive") and length else x
    if math.isinf(length):
        return cast(build, _scan_in_loop(build, x, axis, combine, neutral, op.get("reverse", 0)), dtype(op.output))
    for step in range(max(int(length) - 1, 0).bit_length()):
        x = combine(build, x, shifted(x, 2**step))
    return cast(build, x, dtype(op.output))


def _scan_in_loop(build: Builder, x: Data, axis: int, combine: Combine, neutral: float, is_backward: int) -> Data:
    """For a length that has no bound."""
    axis %= len(shape(x))
    sizes, body = shape(x)[:axis] + shape(x)[axis + 1 :], Graph(build.graph.model, build.graph)
    operands = [body.add_input(Port(name, x.dtype, sizes)) for name in ("total", "item")]
    total = combine(Builder(build.context, body, build.name, build.sources), *operands)
    for name in ("new_total", "result"):
        body.add_output(total, Port(name, x.dtype))
    ways = {f"scan_{side}_axes": [axis] for side in ("input", "output")}
    ways |= {f"scan_{side}_directions": [is_backward] for side in ("input", "output")}
    start = build.Expand(build.constant(neutral, x.dtype), build.sizes(sizes, [x]))
    return build.op_with_outputs("Scan", 2, start, x, body=body, num_scan_inputs=1, **ways)[1]


def _from_front(build: Builder, indices: Data, size: Data) -> Data:
    """Indices as int64, with the negative ones counted from the front."""
    indices = cast(build, indices, dtypes.INT64)
    return build.Where(build.Less(indices, 0), build.Add(indices, size), indices)


@lowering_of("ScatterElements")
def _scatter_elements(op: Op, build: Builder) -> Data | None:
    data, indices, updates = op.inputs
    sizes = shape(data)
    axis = axis_of(op, op["axis"], len(sizes))
    if op["reduction"] == "none":
        return None
    indices = _from_front(build, indices, scalar(build, sizes[axis], data))
    missing = [0 if at == axis else a - b for at, (a, b) in enumerate(zip(sizes, shape(indices), strict=True))]
    if any(size != 0 for size in missing):  # the updates may cover just a corner of the other axes
        pads = build.sizes([0] * len(sizes) + missing, [data, indices])
        indices, updates = build.Pad(indices, pads, -1), build.Pad(updates, pads)
    return _accumulate(op, build, data, indices, updates, axis)


@lowering_of("ScatterND")
def _scatter_slices(op: Op, build: Builder) -> Data | None:
    data, indices, updates = op.inputs
    if op["reduction"] == "none":
        return None
    sizes, depth = shape(data), fixed_dim(shape(indices)[-1])
    count, inner = dims.product(shape(indices)[:-1]), dims.product(sizes[depth:])
    strides = build.sizes([dims.product(sizes[at + 1 : depth]) for at in range(depth)], [data])
    tuples = _from_front(build, build.reshape(indices, (count, depth)), build.sizes(sizes[:depth], [data]))
    rows = build.reshape(data, (dims.product(sizes[:depth]), inner))
    targets = build.ReduceSum(build.Mul(tuples, strides), [1])
    result = _accumulate(op, build, rows, targets, build.reshape(updates, (count, inner), [data, indices]), 0)
    return build.reshape(result, sizes, [data])


def _accumulate(op: Op, build: Builder, data: Data, indices: Data, updates: Data, axis: int) -> Data:
    """TensorRT's scatter only overwrites, so each place along `axis` looks through all the updates for its own."""
    if not dims.at_least(_LARGE, dims.product(shape(data)) * shape(updates)[axis]):
        build.context.warn(
            f"TensorRT has no scatter with a reduction: {op} compares every update with every place, "
            "which is slow for large tensors"
        )
    data, updates = (
        cast(build, x, dtypes.INT32) if x.dtype is dtypes.BOOL else in_float32(build, x) for x in (data, updates)
    )
    least, most = extremes(dtype(data))
    reduce, combine, neutral = {
        "add": ("ReduceSum", "Add", 0),
        "mean": ("ReduceSum", "Add", 0),
        "mul": ("ReduceProd", "Mul", 1),
        "max": ("ReduceMax", "Max", least),
        "min": ("ReduceMin", "Min", most),
    }[op["reduction"]]
    hits = build.Equal(build.Unsqueeze(indices, [axis]), padded_rank(build, positions(build, data, axis), 1))
    if op["reduction"] == "mean" and dtype(data).is_integer:  # the sum may not fit where the mean does
        data, updates = cast(build, data, dtypes.INT64), cast(build, updates, dtypes.INT64)
    own = build.Where(hits, build.Unsqueeze(updates, [axis]), neutral)
    result = build.op(combine, data, build.op(reduce, own, [axis + 1], keepdims=0))
    if op["reduction"] == "mean":
        count = build.Add(build.ReduceSum(cast(build, hits, dtype(data)), [axis + 1], keepdims=0), 1)
        result = build.Div(result, count) if dtype(data).is_float else floor_divide(build, result, count)
    return cast(build, result, dtype(op.output))


@lowering_of("TensorScatter")
def _update_cache(op: Op, build: Builder) -> Data:
    cache, update, starts = op.inputs[0], op.inputs[1], op.input(2)
    sizes = shape(cache)
    axis = axis_of(op, op["axis"], len(sizes))
    places = padded_rank(build, iota(build, shape(update)[axis], update), len(sizes) - 1 - axis)
    if starts is not None:
        places = build.Add(places, padded_rank(build, starts, len(sizes) - 1))
    if op["mode"] == "circular":
        places = build.Mod(places, scalar(build, sizes[axis], cache))
    return build.ScatterElements(cache, build.Expand(places, build.Shape(update)), update, axis=axis)


@lowering_of("ai.onnx.ml::ArrayFeatureExtractor")
def _extract_features(op: Op, build: Builder) -> Data:
    x, indices = op.inputs
    x = build.Unsqueeze(x, [0]) if x.rank == 1 else x
    return build.Gather(x, build.Reshape(indices, [-1]), axis=-1)
