"""The quantized layers that TensorRT has kernels for. All are symmetric. No cost has been measured on a GPU."""

from __future__ import annotations

from mo.graph import Op, dtypes
from mo.transform.capabilities import QuantizedForm

_INT4_BLOCKS = (64, 128)  # the sizes that every edition takes
_FP8_CHANNELS = 16  # its tensor cores want multiples of this


def quantized_forms(op: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
    groups, depth, columns = shape
    is_convolution = op.type.startswith("Conv")
    if op.type in ("LSTM", "GRU", "RNN"):
        return []
    if kind == "int4":
        size = next((size for size in _INT4_BLOCKS if depth % size == 0), 0)
        forms = [QuantizedForm(dtypes.INT4, block_size=size), QuantizedForm(dtypes.INT8)]
        return forms if size and not is_convolution else []
    if op.type == "Gather":  # the builder would store the table as floats again
        return []
    if kind == "int8":
        return [QuantizedForm(dtypes.INT8, activations=dtypes.INT8)]
    channels = (op.inputs[1].shape or ())[1] if is_convolution else depth
    is_aligned = channels % _FP8_CHANNELS == 0 and columns % _FP8_CHANNELS == 0
    if op.type == "ConvTranspose" or groups > 1 or not is_aligned:
        return []
    return [QuantizedForm(dtypes.FLOAT8E4M3FN, activations=dtypes.FLOAT8E4M3FN)]
