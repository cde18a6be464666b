"""How single ops are reworded for an older opset, where the tables of `changes` cannot say it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx

from mo.graph import Data, Op, Tensor, dims, dtypes, schemas
from mo.graph.graph import constant
from mo.ops import families
from mo.ops.families.generators import is_random
from mo.ops.history.node import DetachedOp
from mo.ops.registry import Registry

spelling_of: Registry[Callable[[Op, DetachedOp, int], None]] = Registry("spell")
"""What the tables of `changes` cannot say. An entry edits the node, or raises `Inexpressible`."""


class Inexpressible(Exception):
    """No single node of the opset means the same. The message completes "... because"."""


def source_opset(op: Op) -> int:
    """The newest opset in which the source has such ops, as a local function may import its own."""
    return op.graph.model.read_at.get(op.type) or op.graph.model.opsets.get("", 0)


def is_as_read(op: Op, opset: int) -> bool:
    """Whether the source had such ops at this very opset."""
    return op.graph.model.read_at.get(op.type) == opset


def type_name(data: Data) -> str | None:
    """The type as schemas write it, such as "seq(tensor(float))", if it is known."""

    def named(proto: onnx.TypeProto) -> str | None:
        kind = proto.WhichOneof("value")
        if kind in ("sequence_type", "optional_type"):
            inner = named(getattr(proto, kind).elem_type)
            return inner and f"{'seq' if kind == 'sequence_type' else 'optional'}({inner})"
        return f"tensor({dtypes.from_code(code)})" if (code := proto.tensor_type.elem_type) else None

    if data.container is not None:
        return named(data.container)
    return f"tensor({data.dtype})" if data.dtype else None


@spelling_of("mo::FlattenedSoftmax")
def _flattened_softmax(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 13:
        node.type = node.attrs.pop("function")


@spelling_of(*families.SOFTMAXES)
def _softmax(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 13:
        axis, x = op["axis"], op.inputs[0].shape
        if axis != -1 and (x is None or any(size != 1 for size in x[axis:][1:])):
            raise Inexpressible("it can only work on the last axes there")
        node.attrs["axis"] = axis % len(x) if x else axis


@spelling_of("Resize")
def _resize(op: Op, node: DetachedOp, opset: int) -> None:
    if opset >= 13:
        return
    if opset >= 11:
        for index in (1, 2):
            node.set_input(index, node.input(index) or constant(Tensor.of([], dtypes.FLOAT32)))
        return
    scales = op.input(2) or _whole_scales(op)
    is_asymmetric = op["coordinate_transformation_mode"] == "asymmetric"
    if scales is None or not is_asymmetric or op["mode"] == "cubic" or op.get("axes") or op["antialias"]:
        raise Inexpressible("it can only scale asymmetrically there")
    factors = scales.value
    shrinks = opset == 10 if factors is None else factors.min() < 1
    grows = factors is None or factors.max() > 1
    if shrinks and opset < 10:
        raise Inexpressible("it can only enlarge there")
    rounding = op["nearest_mode"]
    if op["mode"] == "nearest" and ((shrinks and rounding != "ceil") or (grows and rounding != "floor")):
        raise Inexpressible("it rounds in another way there")
    node.type = "Resize" if opset == 10 else "Upsample"
    node.inputs, node.attrs = [op.inputs[0], scales], {"mode": op["mode"]}


def _whole_scales(resize: Op) -> Data | None:
    before, after = resize.inputs[0].shape, resize.output.shape
    if before is None or after is None:
        return None
    factors = [dims.exact_divide(new, old) for old, new in zip(before, after, strict=True)]
    return constant(Tensor.of(factors, dtypes.FLOAT32)) if all(isinstance(each, int) for each in factors) else None


@spelling_of("GroupNormalization")
def _group_normalization(op: Op, node: DetachedOp, opset: int) -> None:
    """The form with a scale for each group is deprecated, so it is written only where it was read."""
    if not 18 <= opset < 21:
        return
    for index in (1, 2):
        value = op.inputs[index].value
        if (
            not is_as_read(op, opset)
            or value is None
            or ((table := value.reshape(op["num_groups"], -1)) != table[:, :1]).any()
        ):
            raise Inexpressible("its GroupNormalization is deprecated")
        node.set_input(index, constant(Tensor.of(table[:, 0]), op.inputs[index].name))


@spelling_of("Reshape")
def _reshape(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 14 and op["allowzero"] and (target := op.inputs[1].ints or op.output.shape) is not None:
        source = op.inputs[0].shape or ()
        if all(
            size == -1 or dims.at_least(size, 1) or source[at : at + 1] == (size,) for at, size in enumerate(target)
        ):
            del node.attrs["allowzero"]


@spelling_of("Split")
def _split(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 18 and node.attrs.pop("num_outputs", None):
        sizes = [data.shape[op["axis"]] if data.shape else None for data in op.outputs]
        is_even = len(set(sizes)) == 1 and sizes[0] is not None
        if not is_even and all(isinstance(size, int) for size in sizes):
            node.set_input(1, constant(Tensor.of(np.array(sizes, np.int64))))
        elif not is_even and source_opset(op) >= 18:
            raise Inexpressible("its Split cannot make a shorter last part")


@spelling_of("ScatterElements")
def _scatter_elements(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 11:
        node.type = "Scatter"


@spelling_of("DFT")
def _dft(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 20 and node.input(2) is None:
        node.attrs["axis"] = -2


@spelling_of("Gemm")
def _gemm(op: Op, node: DetachedOp, opset: int) -> None:
    a = op.inputs[0]
    if opset < 29 and a.rank != 2 and (a.rank or source_opset(op) >= 29):
        raise Inexpressible("its Gemm takes only matrices")
    if opset < 11 and node.input(2) is None and a.dtype:
        node.set_input(2, constant(Tensor.of([0], a.dtype)))


@spelling_of("Slice")
def _slice(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 10 and (steps := node.input(4)) is not None and steps.uniform_value == 1:
        node.set_input(4, None)


@spelling_of("Dropout")
def _dropout(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 12 and not is_random(op):
        node.inputs[1:] = [ratio] if (ratio := node.input(1)) and ratio.is_constant else []
        node.attrs.pop("seed", None)
    if opset < 12:
        if any(mask.user_count for mask in op.outputs[1:]):
            raise Inexpressible("its Dropout leaves the mask undefined")
        del node.outputs[1:]


@spelling_of("Cast", "CastLike")
def _cast(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 24 and (to := op.output.dtype) and not (to.is_float and to.bits <= 8):
        node.attrs.pop("saturate", None)
        node.attrs.pop("round_mode", None)


@spelling_of("QuantizeLinear", "DequantizeLinear")
def _quantization(op: Op, node: DetachedOp, opset: int) -> None:
    scale, result = op.inputs[1], op.output.dtype
    if opset < 13 and op.graph.model.read_at.get(op.type, 13) >= 13:
        if scale.shape not in ((), (1,)):
            raise Inexpressible(f"its {op.type} has one scale for the whole tensor")
        node.attrs.pop("axis", None)
    if op.type == "DequantizeLinear":
        if opset < 23 and result is scale.dtype:
            node.attrs.pop("output_dtype", None)
        return
    if opset < 19 and result and result.is_integer:
        node.attrs.pop("saturate", None)
    if opset < 21 and result and node.attrs.pop("output_dtype", None) and not op.input(2):
        if (sizes := dims.static(scale.shape)) is None:
            raise Inexpressible("its QuantizeLinear has no output_dtype")
        node.set_input(2, constant(Tensor.of(np.zeros(sizes), result)))


@spelling_of("MeanVarianceNormalization")
def _mean_variance_normalization(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 29 <= source_opset(op):
        raise Inexpressible("its MeanVarianceNormalization has no epsilon")


@spelling_of("Swish")
def _swish(op: Op, node: DetachedOp, opset: int) -> None:
    if opset > 24 and not is_as_read(op, opset):
        raise Inexpressible("ONNX Runtime runs Swish only at opset 24")


@spelling_of("If")
def _if(op: Op, node: DetachedOp, opset: int) -> None:
    target = schemas.schema("If", opset)
    for end in op["then_branch"].outputs:
        if target and (name := type_name(end.data)) and name not in target.allowed["V"]:
            raise Inexpressible(f"its If does not yield {name}")


@spelling_of("Mod")
def _mod(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 28 <= source_opset(op) and not op["fmod"] and (kind := op.output.dtype) and kind.is_float:
        raise Inexpressible("its Mod of floats can only truncate")


@spelling_of("GridSample")
def _grid_sample(op: Op, node: DetachedOp, opset: int) -> None:
    if opset < 20 <= source_opset(op) and 4 not in (op.inputs[0].rank, op.inputs[1].rank):
        raise Inexpressible("its GridSample takes only images")


@spelling_of("Max", "Min", "Sum", "Mean")
def _variadic(op: Op, node: DetachedOp, opset: int) -> None:
    shapes = {data.shape for data in op.inputs}
    if opset < 8 and len({dims.static(shape) for shape in shapes} - {None}) > 1:
        raise Inexpressible(f"its {op.type} does not broadcast")
