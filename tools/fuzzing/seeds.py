"""Small valid inputs, which between them reach every part of each parser."""

from __future__ import annotations

import functools

import numpy as np
import onnx

from mo.testing import parse

PHOTO = """g (float[1,6,8,3] image) => (float[1,5] scores, float[1,4,6,4] map) <int64[2] flat = {1,96}> {
    [first] planes = Transpose<perm=[0,3,1,2]>(image)
    [conv] features = Conv<strides=[1,1], pads=[0,0,0,0], group=1>(planes, w, b)
    [norm] scaled = BatchNormalization<epsilon=0.001>(features, b, b, b, b)
    ["block/relu"] active = Relu(scaled)
    [last] map = Transpose<perm=[0,2,3,1]>(active)
    [flatten] row = Reshape(map, flat)
    [dense] scores = Gemm<transB=1>(row, d)
}"""
_SHAPES = """g (float[N,4,H,6] x) => (y, top) <
    int64 zero = {0}, int64[1] axes = {0}, int64[1] rest = {-1}, int64[1] from = {1}, int64[1] to = {3},
    int64[8] pads = {0,0,1,1,0,0,1,1}, float[4] scales = {1,1,2,2}
> {
    padded = Pad(x, pads)
    pooled = AveragePool<kernel_shape=[2,2], strides=[2,2]>(padded)
    larger = Resize<mode="nearest">(pooled, , scales)
    part = Slice(larger, from, to, from)
    sizes = Shape(part)
    batch = Gather<axis=0>(sizes, zero)
    vector = Unsqueeze(batch, axes)
    target = Concat<axis=0>(vector, rest)
    y = Reshape(part, target)
    a, b = Split<axis=1>(x)
    both = Sub(a, b)
    top = ArgMax<axis=1, keepdims=0>(both)
}"""
_NORM = """g (float[N,T,4] x) => (y) <float two = {2}, float tiny = {0.00001}, float low = {0}, float high = {6}> {
    mean = ReduceMean<axes=[-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes=[-1]>(squares)
    safe = Add(variance, tiny)
    spread = Sqrt(safe)
    normal = Div(centred, spread)
    product = MatMul(normal, m)
    clipped = Clip(product, low, high)
    wide = Cast<to=11>(clipped)
    y = Softmax<axis=1>(wide)
}"""
_BODIES = """<ir_version: 10, opset_import: ["" : 18, "local" : 1, "acme" : 1]>
g (float[N,2] x, bool flag) => (float[N,2] y, rows, items, float[N,2] odd) <int64 trips = {3}> {
    chosen = If(flag) <then_branch = a () => (float[N,2] p) { p = local.Leaky<slope=0.5>(x) },
                       else_branch = b () => (float[N,2] q) { q = Neg(x) }>
    y, rows = Loop(trips, , chosen) <body = c (int64 i, bool go, float[N,2] s) => (bool on, float[N,2] t, u) {
        on = Identity(go) t = Add(s, x) u = Abs(s)
    }>
    items = SequenceConstruct(x, y)
    odd = acme.Odd<names=["a", "b"], gains=[0.5], table=int64[2]{1,2}>(x)
}
<domain: "local", opset_import: ["" : 18]> Leaky <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
_CONSTANTS = """g (float[2,3] x) => (y, word) <
    int64[2] size = {2,3}, int64 from = {0}, int64 to = {3}, int64 by = {1}, int64[2] twice = {2,1},
    string[2] words = {"a", "b"}, int8[3] small = {1,2,3}, float step = {0.5}
> {
    ones = ConstantOfShape<value=float[1]{1}>(size)
    count = Range(from, to, by)
    ramp = Cast<to=1>(count)
    grid = Expand(ramp, size)
    half = Constant<value_floats=[0.5, 1.5, 2.5]>()
    restored = DequantizeLinear(small, step)
    total = Sum(x, ones, grid, half, restored)
    y = Tile(total, twice)
    word = Gather(words, by)
}"""

FLAGS = {
    "input": ["image[1,6,8,3]{u8}", "features[1 4 4 6]", "0:conv", "image[1..4,6,8,3]", "row->[1 2]"],
    "output": ["scores,map", "conv:0", "block/relu"],
    "input_shape": ["[1,6,8,3]", "(?, 6, 8, 3)", "1x6x8x3", "[1..8,6,8,3]"],
    "batch": ["4", "1..8", "-1"],
    "freeze_placeholder_with_value": ["image->0.5"],
    "layout": ["nhwc->nchw", "image(nhwc->nchw),map(n...c->nc...)", "image([n,h,w,c]->[n,c,h,w])"],
    "source_layout": ["image(n??c)"],
    "target_layout": ["image(nchw)"],
    "mean_values": ["[1,2,3]", "image(127.5)"],
    "scale_values": ["image[58,57,5.7e1]"],
    "scale": ["255"],
    "opset": ["13", "21"],
    "precision": ["fp16"],
    "disable": ["fold_constants,merge_transposes"],
    "explain": ["layout"],
    "tolerance": ["1e-3"],
    "opt_shape": ["image[1,6,8,3]"],
    "minShapes": ["image:1x6x8x3"],
    "shape_values": ["image[3,64..512]"],
    "workspace": ["2G", "1.5MiB"],
    "optimization_level": ["3"],
    "compute_capability": ["8.6,8.9"],
}


CONFIGS = [
    {
        "id": "Head",
        "match_kind": "points",
        "instances": {"start_points": ["flatten"], "end_points": ["dense"]},
        "include_inputs_to_sub_graph": True,
        "op": "acme::Head",
        "custom_attributes": {"classes": 5, "gains": [0.5, 2], "mode": "soft"},
    },
    {
        "id": "Activation",
        "match_kind": "scope",
        "instances": ["block/"],
        "inputs": [[{"node": "relu", "port": 0}]],
        "outputs": [{"node": "relu", "port": 0}],
        "op": "LeakyRelu",
        "custom_attributes": {"alpha": 0},
    },
]


def photo() -> onnx.ModelProto:
    return parse(PHOTO, weights={"w": (4, 3, 3, 3), "b": (4,), "d": (5, 96)})


@functools.cache
def models() -> list[onnx.ModelProto]:
    on_disk = parse("g (float[N,1100] x) => (y) { t = Transpose(w) y = MatMul(x, t) }", weights={"w": (1, 1100)})
    sparse = parse("g (float[4] x) => (y) { y = Add(x, w) }")
    values, indices = np.float32([2, 3]), np.int64([0, 2])
    sparse.graph.sparse_initializer.add(
        values=onnx.numpy_helper.from_array(values, "w"), indices=onnx.numpy_helper.from_array(indices), dims=[4]
    )
    return [
        photo(),
        parse(_SHAPES, 13),
        parse(_NORM, 11, {"m": (4, 4)}),
        parse(_BODIES),
        parse(_CONSTANTS),
        on_disk,
        sparse,
    ]
