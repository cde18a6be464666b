"""The quantized layers that ONNX Runtime has fast CPU kernels for. The costs are from x86, with and without VNNI."""

from __future__ import annotations

import math
from dataclasses import replace

from mo.back.onnx import kernel_costs
from mo.graph import Op, dtypes
from mo.middle.folding import MAX_GROWTH
from mo.transform.capabilities import InputRange, KernelCost, QuantizedForm

# Without VNNI, each two neighbouring products of a uint8 and an int8 are summed in 16 bits. 255 * 128 still fits.
_INTEGER = QuantizedForm(dtypes.INT8, activations=dtypes.UINT8, pair_limit=128)
STATIC = replace(_INTEGER, may_be_dynamic=True)
DYNAMIC = replace(_INTEGER, input_range=InputRange.DYNAMIC)
PER_TOKEN = replace(_INTEGER, input_range=InputRange.PER_TOKEN)
CONVOLUTION = replace(_INTEGER, quantizes_result=True, has_integer_bias=True)
DEPTHWISE = replace(CONVOLUTION, pair_limit=0)  # its kernel sums in 32 bits
STORED_AS_INT8 = QuantizedForm(dtypes.INT8, is_storage_only=True)
STORED_AS_FLOAT16 = QuantizedForm(dtypes.FLOAT16, is_storage_only=True)

_RANGE_NAMES = {InputRange.STATIC: "static", InputRange.DYNAMIC: "dynamic", InputRange.PER_TOKEN: "per-token"}
_INT8_BLOCKS = (128, 64, 32)
_FEW_CHANNELS = 4  # the kernels take this many at once
_INTEGER_OPS = ("Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool")


def quantized_forms(op: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
    _, depth, _ = shape
    if op.output.dtype is dtypes.BFLOAT16:
        return []
    if op.type in ("LSTM", "GRU", "RNN"):  # standard ONNX has no integer form of them
        return _worth_storing([STORED_AS_INT8], shape)
    if kind == "int4":
        return [] if op.type.startswith("Conv") else _weight_only_forms(depth, is_table=op.type == "Gather")
    if op.output.dtype is not dtypes.FLOAT32:
        return []
    if op.type == "ConvTranspose":  # it has no integer kernel
        return _worth_storing([STORED_AS_INT8], shape)
    if op.type == "Conv":
        return [DEPTHWISE if _is_depthwise(op, shape) else CONVOLUTION]
    return [QuantizedForm(dtypes.INT8) if op.type == "Gather" else STATIC]


def fallback_forms(op: Op, shape: tuple[int, int, int], form: QuantizedForm, has_blocks: bool) -> list[QuantizedForm]:
    """`has_blocks` tells whether the opset has a scale for each block of weights."""
    if op.output.dtype is not dtypes.FLOAT32:
        return []
    forms = []
    if form == STATIC:
        forms += [DYNAMIC, PER_TOKEN]
        if has_blocks and (block_size := _block_size(shape[1], _INT8_BLOCKS)):
            forms.append(QuantizedForm(dtypes.INT8, block_size=block_size))
    stored = [STORED_AS_INT8, STORED_AS_FLOAT16] if form.activations else [STORED_AS_FLOAT16]
    return forms + _worth_storing(stored, shape)


def _worth_storing(forms: list[QuantizedForm], shape: tuple[int, int, int]) -> list[QuantizedForm]:
    """Weights that save less would be folded back into float32."""
    groups, _, columns = shape
    scale_bytes = 4 * groups * columns
    return [x for x in forms if math.prod(shape) * (32 - x.weights.bits) // 8 - scale_bytes > MAX_GROWTH]


def kernel_cost(op: Op, shape: tuple[int, int, int], form: QuantizedForm | None) -> KernelCost:
    if op.type.startswith("Conv"):
        name = f"{'int8' if form and form.activations else 'float'} {_conv_kind(op, shape)}"
    elif form is None or form.is_storage_only:
        name = "float MatMul"
    elif form.activations is None:
        name = f"{form.weights.bits}-bit weights MatMul"
    else:
        name = f"{_RANGE_NAMES[form.input_range]} MatMul"
    return kernel_costs.KERNELS[name]


def _conv_kind(op: Op, shape: tuple[int, int, int]) -> str:
    _, channels, *kernel = op.inputs[1].shape or (0, 0)
    if _is_depthwise(op, shape):
        return "depthwise Conv"
    if channels in range(_FEW_CHANNELS):
        return "thin Conv"
    if shape[0] > 1:
        return "grouped Conv"
    return "pointwise Conv" if all(size == 1 for size in kernel) else "Conv"


def _is_depthwise(op: Op, shape: tuple[int, int, int]) -> bool:
    groups, _, columns = shape
    return groups > 1 and (op.inputs[1].shape or ())[1] == columns == 1


def _weight_only_forms(depth: int, is_table: bool) -> list[QuantizedForm]:
    """4 bits if the depth divides into blocks, and then 8 bits for the layers that turn out too sensitive."""
    int4_block = _block_size(depth, (32, 16))
    int8_block = 0 if is_table else _block_size(depth, _INT8_BLOCKS)
    int8 = QuantizedForm(dtypes.INT8, block_size=int8_block)
    if not int4_block:
        return [int8]
    return [QuantizedForm(dtypes.UINT4, block_size=int4_block), int8]


def _block_size(depth: int, choices: tuple[int, ...]) -> int:
    """The first that divides `depth`, or 0."""
    return next((size for size in choices if depth % size == 0), 0)


def runs_on_integers(op: Op) -> bool:
    is_nearest = op.type == "Resize" and op["mode"] == "nearest"
    return (op.type in _INTEGER_OPS or is_nearest) and not any(data.user_count for data in op.outputs[1:])
