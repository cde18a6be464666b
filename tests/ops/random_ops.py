"""Hypothesis strategies for single ops with random settings. Some of them are invalid, and ONNX Runtime says which."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from tests.support import run

quickly = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
)


@dataclass
class Case:
    """An op whose first operand is `x`. Another may be an array, a list of int64, or None."""

    op_type: str
    x: np.ndarray
    others: list = field(default_factory=list)
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    opset: int = 22

    def model(self, form):
        """`x` is "constant", or an input that is "static" or "dynamic"."""
        operands = {f"c{at}": np.array(x, np.int64) if isinstance(x, list) else x for at, x in enumerate(self.others)}
        names = ["" if value is None else name for name, value in operands.items()]
        results = [f"y{index}" for index in range(self.outputs)]
        node = helper.make_node(self.op_type, ["x", *names], results, **self.attributes)
        constants = [numpy_helper.from_array(np.asarray(operands[name]), name) for name in names if name]
        shape = self.x.shape if form == "static" else [f"d{axis}" for axis in range(self.x.ndim)]
        inputs = [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(self.x.dtype), shape)]
        if form == "constant":
            inputs, constants = [], [*constants, numpy_helper.from_array(self.x, "x")]
        graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=name) for name in results], constants)
        return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", self.opset)])

    def results(self):
        return run_or_none(self.model("dynamic"), {"x": self.x})

    def __repr__(self):
        others = [x.shape if isinstance(x, np.ndarray) and x.size > 8 else x for x in self.others]
        x = self.x.tolist() if self.x.size <= 8 else ""
        return f"{self.op_type}-{self.opset}({self.x.dtype}{list(self.x.shape)} {x}, {others}, {self.attributes})"

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))


def run_or_none(model, feed):
    try:
        return run(model, feed)
    except Exception:
        return None


def floats(*shape):
    return np.random.default_rng(math.prod(shape)).uniform(-2, 2, shape).astype(np.float32)


def several(draw, count, low, high):
    return [draw(st.integers(low, high)) for _ in range(count)]


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def tensor(draw, least_rank=1, least_size=0):
    return floats(*several(draw, draw(st.integers(least_rank, 3)), least_size, 5))


def some_axes(draw, rank):
    chosen = draw(st.permutations(range(rank)))[: draw(st.integers(1, rank))]
    return [axis - rank * draw(st.booleans()) for axis in chosen]


def window(draw, rank, paddings=("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")):
    attributes = {"kernel_shape": several(draw, rank, 1, 4), "strides": several(draw, rank, 1, 3)}
    if draw(st.booleans()):
        attributes["dilations"] = several(draw, rank, 1, 2)
    if (padding := one_of(draw, *paddings)) == "NOTSET":
        return attributes | {"pads": [draw(st.integers(0, size - 1)) for size in attributes["kernel_shape"] * 2]}
    return attributes | {"auto_pad": padding}


def image(draw, rank, channels):
    return floats(one_of(draw, 1, 2, 1, 0), channels, *several(draw, rank, 1, 9))


@st.composite
def convolutions(draw):
    rank, groups = one_of(draw, 1, 2, 3), one_of(draw, 1, 2)
    attributes = window(draw, rank) | {"group": groups}
    weight = floats(3 * groups, 2, *attributes.pop("kernel_shape"))
    return Case("Conv", image(draw, rank, 2 * groups), [weight, floats(3 * groups)], attributes)


@st.composite
def deconvolutions(draw):
    rank, groups = one_of(draw, 1, 2, 3), one_of(draw, 1, 2)
    attributes, x = window(draw, rank) | {"group": groups}, image(draw, rank, 2 * groups)
    weight = floats(2 * groups, 3, *attributes.pop("kernel_shape"))
    if draw(st.booleans()):
        attributes["output_padding"] = [draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
    if one_of(draw, False, False, True):
        pairs = zip(x.shape[2:], attributes["strides"], strict=True)
        attributes["output_shape"] = [max(size * stride + draw(st.integers(-2, 2)), 1) for size, stride in pairs]
    return Case("ConvTranspose", x, [weight, floats(3 * groups)], attributes)


@st.composite
def deformable_convolutions(draw):
    attributes, x = window(draw, 2, ["NOTSET"]), floats(1, 2, *several(draw, 2, 1, 9))
    weight = floats(3, 2, *attributes["kernel_shape"])
    sizes = (Case("Conv", x, [weight], attributes).results() or [x])[0].shape[2:]
    return Case("DeformConv", x, [weight, floats(1, 2 * weight[0, 0].size, *sizes)], attributes)


@st.composite
def pools(draw):
    rank, op_type = one_of(draw, 1, 2, 3), one_of(draw, "MaxPool", "AveragePool", "LpPool")
    attributes = window(draw, rank) | {"ceil_mode": one_of(draw, 0, 1)}
    if op_type == "AveragePool":
        attributes["count_include_pad"] = one_of(draw, 0, 1)
    return Case(op_type, image(draw, rank, 2), [], attributes, opset=one_of(draw, 22, 18))


@st.composite
def slices(draw):
    x = tensor(draw)
    axes = some_axes(draw, x.ndim)
    bound = st.integers(-7, 7) | st.sampled_from([2**31 - 1, 2**63 - 1, -(2**63), -(2**31), 10**9])
    starts, ends = ([draw(bound) for _ in axes] for _ in range(2))
    return Case("Slice", x, [starts, ends, axes, [one_of(draw, 1, -1, 2, -2, 3) for _ in axes]])


@st.composite
def reshapes(draw):
    x = tensor(draw, 0)
    op_type = one_of(draw, "Reshape", "Reshape", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile")
    if op_type == "Reshape":
        target = [one_of(draw, 0, -1, 1, 2, x.size, *x.shape) for _ in range(draw(st.integers(0, 3)))]
        return Case(op_type, x, [target], {"allowzero": one_of(draw, 0, 1)})
    if op_type == "Flatten":
        return Case(op_type, x, [], {"axis": draw(st.integers(-x.ndim, x.ndim))})
    if op_type == "Squeeze":
        return Case(op_type, x, [some_axes(draw, x.ndim)] if x.ndim and draw(st.booleans()) else [])
    if op_type == "Unsqueeze":
        return Case(op_type, x, [some_axes(draw, x.ndim + 1)])
    if op_type == "Tile":
        return Case(op_type, x, [several(draw, x.ndim, 0, 2)])
    return Case(op_type, x, [[2] * draw(st.booleans()) + [one_of(draw, 1, size, 3, 0) for size in x.shape]])


@st.composite
def resizes(draw):
    x = floats(1, 2, *several(draw, 2, 1, 8))
    mappings = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"
    attributes = {
        "mode": one_of(draw, "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": one_of(draw, *mappings),
        "nearest_mode": one_of(draw, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    if attributes["mode"] == "cubic":
        attributes |= {"exclude_outside": one_of(draw, 0, 1), "cubic_coeff_a": one_of(draw, -0.75, -0.5)}
    if draw(st.booleans()):
        scales = [1, 1, *(one_of(draw, 2, 1, 0.5, 1.5, 3, 0.6, 1 / 3, 1.1) for _ in range(2))]
        return Case("Resize", x, [None, np.array(scales, np.float32)], attributes)
    policy = one_of(draw, "stretch", "stretch", "not_larger", "not_smaller")
    attributes |= {"axes": one_of(draw, [2, 3], [3, 2]), "keep_aspect_ratio_policy": policy}
    return Case("Resize", x, [None, None, several(draw, 2, 1, 12)], attributes)


@st.composite
def ranges(draw):
    dtype, unit = one_of(draw, (np.int64, 1), (np.int32, 1), (np.float32, 1), (np.float32, 0.1), (np.float64, 0.3))
    start, limit, step = (np.array(number * unit, dtype) for number in several(draw, 3, -9, 9))
    return Case("Range", start, [limit, step])


@st.composite
def splits(draw):
    x, count = tensor(draw), one_of(draw, 2, 3, 1)
    axis = some_axes(draw, x.ndim)[0]
    if draw(st.booleans()):
        return Case("Split", x, [], {"axis": axis, "num_outputs": count}, count)
    cuts = sorted(several(draw, count - 1, 0, x.shape[axis]))
    return Case("Split", x, [np.diff([0, *cuts, x.shape[axis]]).tolist()], {"axis": axis}, count)


@st.composite
def pads(draw):
    x = tensor(draw)
    axes, mode = some_axes(draw, x.ndim), one_of(draw, "constant", "reflect", "edge", "wrap")
    amounts = [one_of(draw, 0, 1, 2, 3, -1) for _ in axes * 2]
    return Case("Pad", x, [amounts, one_of(draw, None, np.float32(7)), axes], {"mode": mode})


@st.composite
def reductions(draw):
    x = (tensor(draw) * 3).astype(one_of(draw, np.float32, np.int32, np.int64))
    axes, keep = some_axes(draw, x.ndim), {"keepdims": one_of(draw, 0, 1)}
    kind = one_of(draw, "Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp", "Arg", "Top", "Cum")
    if kind == "Arg":
        attributes = keep | {"axis": axes[0], "select_last_index": one_of(draw, 0, 1)}
        return Case(one_of(draw, "ArgMax", "ArgMin"), x, [], attributes)
    if kind == "Top":
        return Case("TopK", x, [several(draw, 1, 0, 3)], {"axis": axes[0], "largest": one_of(draw, 0, 1)}, 2)
    if kind == "Cum":
        attributes = {"exclusive": one_of(draw, 0, 1), "reverse": one_of(draw, 0, 1)}
        return Case("CumSum", x, [np.int64(axes[0])], attributes)
    return Case(f"Reduce{kind}", x, [one_of(draw, axes, axes, [])], keep | {"noop_with_empty_axes": one_of(draw, 0, 1)})


@st.composite
def lookups(draw):
    x = np.rint(tensor(draw, least_size=1))
    axis, indices = some_axes(draw, x.ndim)[0], np.array(several(draw, 2, -3, 2))
    column = indices.reshape(2, *[1] * (x.ndim - 1))
    return one_of(
        draw,
        Case("Gather", x, [one_of(draw, indices, indices[0], indices[:0], column)], {"axis": axis}),
        Case("GatherElements", x, [column], {"axis": axis}),
        Case("GatherND", x, [one_of(draw, indices, indices[:, None])], {"batch_dims": one_of(draw, 0, 0, 1)}),
        Case("ScatterElements", x, [column, floats(*column.shape)], {"axis": axis, "reduction": "add"}),
        Case("ScatterND", x, [indices[:, None], floats(2, *x.shape[1:])]),
        Case("OneHot", x.astype(np.int64), [np.int64(2), floats(2)], {"axis": axis}),
        Case("Compress", x, [indices > 0], {"axis": axis}),
        Case("NonZero", x),
        Case("Unique", x + 0.5, [], {"sorted": one_of(draw, 0, 1)} | one_of(draw, {}, {"axis": axis}), 4),
        Case("Trilu", x, [indices[0]], {"upper": one_of(draw, 0, 1)}),
        Case("Concat", x, [x, x[:0]][: one_of(draw, 1, 2)], {"axis": axis}),
    )


@st.composite
def products(draw):
    rows, inner, batch = several(draw, 3, 1, 3)
    a = floats(*one_of(draw, [inner], [rows, inner], [batch, rows, inner], [2, 1, rows, inner]))
    b = floats(*one_of(draw, [inner], [inner, 2], [batch, inner, 2], [1, inner, 2]))
    equation = one_of(draw, "...ij,...jk->...ik", "...j,jk", "bij,bjk->bki", "ij, jk", "...i,i->...", "Bj,ja")
    gemm = {"transA": one_of(draw, 0, 1), "transB": one_of(draw, 0, 1), "alpha": 0.5, "beta": 2.0}
    return one_of(
        draw,
        Case("MatMul", a, [b]),
        Case("Einsum", a, [b], {"equation": equation}),
        Case("Einsum", a, [floats(inner, 2)], {"equation": equation}),
        Case("Gemm", floats(rows, inner), [floats(inner, rows), floats(1)], gemm),
    )


@st.composite
def attentions(draw):
    batch, queries, keys, past = several(draw, 4, 1, 3)
    attributes = {"is_causal": one_of(draw, 0, 1), "qk_matmul_output_mode": one_of(draw, 0, 3)}
    q, k, v = floats(batch, 4, queries, 3), floats(batch, 2, keys, 3), floats(batch, 2, keys, 5)
    if draw(st.booleans()):
        q, k, v = (x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in (q, k, v))
        attributes |= {"q_num_heads": 4, "kv_num_heads": 2}
    if draw(st.booleans()):
        return Case("Attention", q, [k, v], attributes, opset=23)
    cache = [floats(batch, 2, past, 3), floats(batch, 2, past, 5)]
    return Case("Attention", q, [k, v, None, *cache], attributes, outputs=4, opset=23)


@st.composite
def integer_arithmetic(draw):
    dtype = one_of(draw, np.int64, np.int32, np.int8, np.uint8, np.uint64)
    limits = np.iinfo(dtype)
    # The least number is left out, since dividing it by -1 would crash ONNX Runtime.
    number = st.integers(max(limits.min, -9), 9) | st.integers(limits.min + 1, limits.max)
    a, b = (np.array([draw(number), draw(number)], dtype) for _ in range(2))
    op_type = one_of(draw, "Add", "Sub", "Mul", "Div", "Mod", "Less", "BitwiseXor", "Cast")
    if op_type == "Cast":
        return Case(op_type, a, [], {"to": one_of(draw, 1, 2, 3, 6, 7, 9, 11, 13)})
    return Case(op_type, a, [np.where(b == 0, dtype(1), b)])


FAMILIES = {
    strategy.__name__: strategy()
    for strategy in (
        *(convolutions, deconvolutions, deformable_convolutions, pools, slices, reshapes, resizes, ranges, splits),
        *(pads, reductions, lookups, products, attentions, integer_arithmetic),
    )
}
