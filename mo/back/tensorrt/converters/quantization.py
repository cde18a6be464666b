"""QuantizeLinear and DequantizeLinear, per tensor, axis or block. TensorRT's are symmetric."""

from __future__ import annotations

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts
from mo.graph import Op, dims, dtypes
from mo.ops.operands import shape

_QUANTIZED = (dtypes.INT8, dtypes.FLOAT8E4M3FN, dtypes.INT4, dtypes.FLOAT4E2M1)


def _check(op: Op) -> Objection:
    x, scale, zero_point = op.inputs[0], op.inputs[1], op.input(2)
    real, quantized = (x, op.output) if op.type == "QuantizeLinear" else (op.output, x)
    if quantized.dtype not in _QUANTIZED or quantized.dtype is None:
        return f"TensorRT does not quantize to {quantized.dtype}"
    if zero_point and (zero_point.value is None or zero_point.value.any()):
        return "TensorRT's zero points are all zero"
    if scale.value is None or not (scale.value > 0).all() or scale.dtype is not real.dtype:
        return "TensorRT's scales are positive constants of the data's type"
    if quantized.dtype.is_float and op.get("saturate") == 0:
        return "TensorRT's quantizing always saturates"
    if quantized.dtype.bits < 8 and not (x.is_constant and len(shape(x)) > 1 and dims.product(shape(x)) % 2 == 0):
        return f"TensorRT has {quantized.dtype} only for matrices of weights"
    is_weights = x.is_constant or ((maker := x.made_by("QuantizeLinear")) and maker.inputs[0].is_constant)
    if scale.value.size > 1 and not (is_weights or installed_edition().quantizes_activations_by_channel):
        return "TensorRT has a scale for each channel only for weights"
    if block := op["block_size"]:
        if quantized.dtype.bits >= 8 or len(shape(x)) != 2 or shape(x)[op["axis"]] % block != 0:
            return "TensorRT has blocks only for matrices of 4-bit weights that they divide evenly"
    elif quantized.dtype is dtypes.FLOAT4E2M1:
        return f"TensorRT has {quantized.dtype} only in blocks"
    return None if shape(x) else "TensorRT does not quantize scalars"


@converts("QuantizeLinear", types=FLOATS, check=_check)
@converts("DequantizeLinear", types=_QUANTIZED, check=_check)
def quantize(op: Op, net: Layers) -> Operand:
    """Scales are float32 whatever the data's type, except those of blocks.

    TensorRT applies the scales of a MatMul's two operands after it, as one constant of their type, and keeps the
    unscaled sums in that type too. In fp16 the constant can underflow to 0, and the sums can overflow.
    """
    x = op.inputs[0]
    scale = op.inputs[1] if op["block_size"] else net.cast(op.inputs[1], dtypes.FLOAT32)
    kind = "quantize" if op.type == "QuantizeLinear" else "dequantize"
    result_type = net.edition.data_type(net.dtype(op.output))
    if dims.product(net.shape(scale)) == 1 and not op["block_size"]:
        return net.add(kind, x, net.tensor(net.reshape(scale, ())), result_type)
    return net.add(kind, x, net.tensor(scale), result_type, axis=op["axis"] % len(net.shape(x)))
