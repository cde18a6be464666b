"""The quantized layers that ONNX Runtime has fast CPU kernels for. The costs are from x86, with and without VNNI."""

from __future__ import annotations

from dataclasses import replace

from mo.graph import Op, dtypes
from mo.transform.capabilities import QuantizedForm

# Without VNNI, each two neighbouring products of a uint8 and an int8 are summed in 16 bits. 255 * 128 still fits.
_INTEGER = QuantizedForm(
    dtypes.INT8, activations=dtypes.UINT8, pair_limit=128, has_integer_bias=True, relative_time=0.45
)
_MATMUL = replace(_INTEGER, may_be_dynamic=True, conversion_cost=4)
# Around a Conv the runtime also changes the layout, and can no longer fuse the activation.
_CONVOLUTION = replace(_INTEGER, quantizes_result=True, conversion_cost=20)
_FEW_CHANNELS = 4  # the kernels take this many at once
_INTEGER_OPS = ("Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool")


def quantized_forms(op: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
    groups, depth, columns = shape
    if op.type == "ConvTranspose" or op.output.dtype is dtypes.BFLOAT16:
        return []
    if kind == "int4":
        return [] if op.type == "Conv" else _weight_only_forms(depth, is_table=op.type == "Gather")
    if op.output.dtype is not dtypes.FLOAT32:
        return []
    if op.type != "Conv":
        return [QuantizedForm(dtypes.INT8) if op.type == "Gather" else _MATMUL]
    channels = (op.inputs[1].shape or ())[1]
    if groups > 1 and channels == columns == 1:  # depthwise: its kernel sums in 32 bits, and is bound by memory
        return [replace(_CONVOLUTION, pair_limit=0, relative_time=1)]
    return [replace(_CONVOLUTION, relative_time=0.6) if channels in range(_FEW_CHANNELS) else _CONVOLUTION]


def _weight_only_forms(depth: int, is_table: bool) -> list[QuantizedForm]:
    """4 bits if the depth divides into blocks, and then 8 bits for the layers that turn out too sensitive."""
    int4_block = _block_size(depth, (32, 16))
    int8_block = 0 if is_table else _block_size(depth, (128, 64, 32))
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
