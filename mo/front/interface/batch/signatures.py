"""Along which axes each op treats its operands slice by slice, written as Einsum would: axes that share a label go
together. An axis labelled None is one that the op works across. An operand that is left out cannot carry a batch.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mo.graph import Data, Op
from mo.ops import families
from mo.ops.operands import Unknown, axes_of, axis_of, elements, shape
from mo.ops.shapes.indexing import slice_spans
from mo.ops.shapes.movement import listed_axes, pad_amounts, permutation
from mo.ops.shapes.reduction import reduced_axes
from mo.ops.table import OpTable

Labels: TypeAlias = Sequence[Hashable]


@dataclass(frozen=True)
class Signature:
    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    broadcasts: bool = False  # whether an operand of size 1 serves every sample


signature_of: OpTable[Callable[[Op], Signature]] = OpTable("batch_signature")


def _all_but(data: Data, across: Container[int] = ()) -> Labels:
    return [None if axis in across else axis for axis in range(len(shape(data)))]


def _from_the_end(count: int) -> list[Hashable]:
    return list(range(-count, 0))


def _leading(data: Data, label: Hashable = "n") -> Labels:
    return [label, *[None] * (len(shape(data)) - 1)] if data else []


def _across(op: Op, axes: Sequence[int], operands: int = 1) -> Signature:
    """For an op whose results have the rank of its first `operands`."""
    labels = _all_but(op.inputs[0], axes_of(op, axes, len(shape(op.inputs[0]))))
    return Signature([labels] * operands, [labels] * len(op.outputs))


@signature_of(*families.UNARY, *families.BROADCASTING, "Clip", "Dropout", "StringConcat")
def _elementwise(op: Op) -> Signature:
    *inputs, result = (_from_the_end(len(shape(data))) if data else [] for data in (*op.inputs, op.output))
    return Signature(inputs, [result] * len(op.outputs), broadcasts=True)


@signature_of("CastLike", "Bernoulli", "RandomNormalLike", "RandomUniformLike")
def _same_shape(op: Op) -> Signature:
    return _across(op, ())


@signature_of("Expand")
def _expand(op: Op) -> Signature:
    return Signature([_from_the_end(len(shape(op.inputs[0])))], [_from_the_end(len(shape(op.output)))])


@signature_of(
    *families.POOLS,
    *families.GLOBAL_POOLS,
    *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DepthToSpace", "SpaceToDepth", "LRN", "Col2Im", "STFT"),
    *("InstanceNormalization", "GroupNormalization"),
)
def _sample_by_sample(op: Op) -> Signature:
    return Signature([_leading(op.inputs[0])], [_leading(op.output)])  # MaxPool's indices count through the batch


@signature_of("GridSample")
def _grid_sample(op: Op) -> Signature:
    return Signature([_leading(data) for data in op.inputs], [_leading(op.output)])


@signature_of("BatchNormalization")
def _batch_normalization(op: Op) -> Signature:
    return _across(op, range(len(shape(op.inputs[0]))) if op["training_mode"] else [1])


@signature_of("QuantizeLinear", "DequantizeLinear")
def _quantization(op: Op) -> Signature:
    if op["block_size"]:
        raise Unknown
    return _across(op, () if shape(op.inputs[1]) in ((), (1,)) else [op["axis"]])


@signature_of("DynamicQuantizeLinear")
def _dynamic_quantization(op: Op) -> Signature:
    return _across(op, range(len(shape(op.inputs[0]))))


@signature_of(*families.SOFTMAXES, "LpNormalization", "TopK", "Split")
def _along_axis(op: Op) -> Signature:
    return _across(op, [op["axis"]])


@signature_of("Concat", "GatherElements", "ScatterElements")
def _all_along_axis(op: Op) -> Signature:
    if any(data.rank != op.output.rank for data in op.inputs):
        raise Unknown
    return _across(op, [op["axis"]], len(op.inputs))


@signature_of("CumSum")
def _cumulative(op: Op) -> Signature:
    if (axis := op.inputs[1].ints) is None:
        raise Unknown
    return _across(op, axis)


@signature_of("Trilu")
def _triangle(op: Op) -> Signature:
    return _across(op, [-2, -1])


@signature_of("mo::Standardize", "MeanVarianceNormalization")
def _standardize(op: Op) -> Signature:
    return _across(op, op["axes"])


@signature_of("LayerNormalization", "RMSNormalization", "mo::FlattenedSoftmax")
def _from_axis_on(op: Op) -> Signature:
    rank = len(shape(op.inputs[0]))
    first = axis_of(op, op["axis"], rank)
    labels = [*range(first), *[None] * (rank - first)]
    inputs = [labels[rank - len(shape(data)) :] if data else [] for data in op.inputs]
    return Signature(inputs, [labels] * len(op.outputs), broadcasts=True)


@signature_of(*families.REDUCTIONS, "ArgMax", "ArgMin")
def _reduction(op: Op) -> Signature:
    labels = _all_but(op.inputs[0], reduced_axes(op))
    return Signature([labels], [labels if op["keepdims"] else [label for label in labels if label is not None]])


@signature_of("Transpose")
def _transpose(op: Op) -> Signature:
    return Signature([_all_but(op.inputs[0])], [permutation(op)])


@signature_of("Slice")
def _slice(op: Op) -> Signature:
    x, spans = shape(op.inputs[0]), slice_spans(op)
    return _across(op, [axis for axis, span in spans.items() if span != (0, x[axis], 1)])


@signature_of("Pad")
def _pad(op: Op) -> Signature:
    return _across(op, [axis for axis, amounts in enumerate(pad_amounts(op)) if amounts != (0, 0)])


@signature_of("Tile")
def _tile(op: Op) -> Signature:
    return _across(op, [axis for axis, times in enumerate(elements(op.inputs[1])) if times != 1])


@signature_of("Resize")
def _resize(op: Op) -> Signature:
    x, axes = shape(op.inputs[0]), listed_axes(op, op.get("axes"))
    if op["coordinate_transformation_mode"] == "tf_crop_and_resize" or op["keep_aspect_ratio_policy"] != "stretch":
        return _across(op, axes)
    if sizes := op.input(3):
        return _across(op, [axis for axis, size in zip(axes, elements(sizes), strict=True) if size != x[axis]])
    scales = op.inputs[2].value if op.inputs[2].is_constant else op.inputs[2].symbolic
    if scales is None:
        raise Unknown
    return _across(op, [axis for axis, factor in zip(axes, scales.tolist(), strict=True) if factor != 1])


@signature_of("Gather")
def _gather(op: Op) -> Signature:
    axis = axis_of(op, op["axis"], len(shape(op.inputs[0])))
    data, indices = _all_but(op.inputs[0], [axis]), _from_the_end(len(shape(op.inputs[1])))
    return Signature([data, indices], [[*data[:axis], *indices, *data[axis + 1 :]]])


@signature_of("GatherND")
def _gather_nd(op: Op) -> Signature:
    *leading, depth = shape(op.inputs[1])
    if not isinstance(depth, int):
        raise Unknown
    shared = op["batch_dims"]
    data = _all_but(op.inputs[0], range(shared, shared + depth))
    indices = [*data[:shared], *_from_the_end(len(leading) - shared)]
    return Signature([data, [*indices, None]], [[*indices, *data[shared + depth :]]])


@signature_of("OneHot")
def _one_hot(op: Op) -> Signature:
    indices = _all_but(op.inputs[0])
    axis = axis_of(op, op["axis"], len(indices) + 1)
    return Signature([indices], [[*indices[:axis], None, *indices[axis:]]])


@signature_of("MatMul", "MatMulInteger")
def _matmul(op: Op) -> Signature:
    left, right = (len(shape(data)) for data in op.inputs[:2])
    rows, columns = ["row"] * (left > 1), ["column"] * (right > 1)
    inputs = [[*_from_the_end(left - 2), *rows, None], [*_from_the_end(right - 2), None, *columns]]
    return Signature(inputs, [[*_from_the_end(max(left, right) - 2), *rows, *columns]], broadcasts=True)


@signature_of("Gemm")
def _gemm(op: Op) -> Signature:
    if op.inputs[0].rank != 2:
        raise Unknown
    left, right = ["row", None][:: -1 if op["transA"] else 1], [None, "column"][:: -1 if op["transB"] else 1]
    bias = ["row", "column"][2 - len(shape(op.inputs[2])) :] if op.input(2) else []
    return Signature([left, right, bias], [["row", "column"]], broadcasts=True)


@signature_of("Einsum")
def _einsum(op: Op) -> Signature:
    operands, arrow, result = op["equation"].replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(x for x in operands if x.isalpha() and operands.count(x) == 1))

    def labels(term: str, data: Data) -> Labels:
        head, _, tail = term.partition("...")
        middle = _from_the_end(len(shape(data)) - len(head) - len(tail))
        kept = [x if x in result and term.count(x) == 1 else None for x in head + tail]
        return [*kept[: len(head)], *middle, *kept[len(head) :]]

    return Signature(list(map(labels, operands.split(","), op.inputs)), [labels(result, op.output)], broadcasts=True)


@signature_of("RNN", "GRU", "LSTM")
def _recurrent(op: Op) -> Signature:
    rows = ["n", None, None] if op["layout"] else [None, "n", None]
    sequence = ["n", None, None, None] if op["layout"] else [None, None, "n", None]
    return Signature([rows, [], [], [], ["n"], rows, rows], [sequence, rows, rows])


@signature_of("ReverseSequence")
def _reverse_sequence(op: Op) -> Signature:
    labels = _all_but(op.inputs[0], [op["time_axis"]])
    return Signature([labels, [op["batch_axis"]]], [labels])


@signature_of("Attention")
def _attention(op: Op) -> Signature:
    inputs = [_leading(data) if at != 3 or data.rank == 4 else [] for at, data in enumerate(op.inputs)]
    return Signature(inputs, [_leading(data) if data.user_count else [] for data in op.outputs])


@signature_of("RotaryEmbedding")
def _rotary_embedding(op: Op) -> Signature:
    is_table = op.input(3) is not None  # with positions, every sample reads the same caches
    inputs = [[] if is_table and at in (1, 2) else _leading(data) for at, data in enumerate(op.inputs)]
    return Signature(inputs, [_leading(op.output)])
