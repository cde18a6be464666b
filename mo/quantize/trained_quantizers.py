"""The quantizers that quantization-aware training leaves on weights, which its exports still store as floats."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op, dtypes
from mo.graph.tensor import Array
from mo.ops.families.quantization import is_per_tensor
from mo.transform import Builder, rule


@rule("QuantizeLinear")
def store_quantized_weights(op: Op, build: Builder) -> Data | None:
    """With --quantize, store weights that go straight into a QuantizeLinear as the integers that it makes of them."""
    if build.context.options.quantize is None or not build.context.target.runs_on_onnx_runtime:
        return None
    weights, scale = op.inputs[:2]
    if not all(data.is_constant for data in op.inputs if data) or weights.value is None:
        return None
    # In other types, runtimes differ in the precision that they divide in.
    if weights.dtype is not dtypes.FLOAT32 or scale.dtype is not dtypes.FLOAT32 or op["precision"]:
        return None
    if op.output.dtype is None or not op.output.dtype.is_integer:
        return None
    codes = codes_of_constant(op)
    if np.isnan(codes).any():
        return None
    return build.constant(codes.astype(op.output.dtype.numpy))


def codes_of_constant(quantizer: Op) -> Array:
    """What a QuantizeLinear of constants to an integer type gives, as floats."""
    dtype = quantizer.output.dtype
    assert dtype is not None
    values = np.asarray(quantizer.inputs[0].value).astype(np.float32)
    scale, zero_point = broadcast_parameters(quantizer, values.shape)
    lowest = -(2 ** (dtype.bits - 1)) if dtype.kind == "int" else 0
    with np.errstate(all="ignore"):
        return np.asarray(np.clip(np.rint(values / scale) + zero_point, lowest, lowest + 2**dtype.bits - 1))


def broadcast_parameters(op: Op, sizes: tuple[int, ...]) -> list[Array]:
    """The scale and the zero point, in shapes that broadcast against `sizes`."""

    def broadcast(parameter: Data | None) -> Array:
        values = np.asarray(parameter.value if parameter else 0).astype(np.float32)
        if values.size == 1 or (is_per_tensor(op) and not op["block_size"]):
            return values.reshape(())
        axis = op["axis"] % len(sizes)
        if op["block_size"]:
            return values.take(np.arange(sizes[axis]) // op["block_size"], axis)
        return values.reshape(-1, *[1] * (len(sizes) - axis - 1))

    return [broadcast(op.inputs[1]), broadcast(op.input(2))]
