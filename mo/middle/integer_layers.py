"""ONNX's layers on integers, as float layers behind DequantizeLinear. That is the one form that TensorRT speeds up.

A form that is not covered here stays, and an engine computes it exactly in floats.
"""

from __future__ import annotations

from mo.graph import Data, Op, dims, dtypes
from mo.ops.operands import require, shape
from mo.transform import Builder, rule

_FLOAT_LAYERS = {"QLinearConv": "Conv", "ConvInteger": "Conv", "QLinearMatMul": "MatMul", "MatMulInteger": "MatMul"}


def _is_scalar(parameter: Data) -> bool:
    return shape(parameter) in ((), (1,))


def _dequantized(build: Builder, data: Data, scale: Data, zero_point: Data | None, axis: int | None = None) -> Data:
    """The scale may vary along `axis`."""
    require(data.dtype in (dtypes.INT8, dtypes.UINT8, dtypes.INT32) and scale.dtype is dtypes.FLOAT32)
    if _is_scalar(scale) and (zero_point is None or _is_scalar(zero_point)):
        return build.DequantizeLinear(data, build.reshape(scale, ()), zero_point and build.reshape(zero_point, ()))
    require(axis is not None)
    sizes = (shape(data)[axis or 0],)

    def vector(parameter: Data) -> Data:
        require(shape(parameter) in ((), (1,), sizes) and isinstance(sizes[0], int))
        return parameter if parameter.shape == sizes else build.Expand(parameter, sizes)

    return build.DequantizeLinear(data, vector(scale), zero_point and vector(zero_point), axis=axis)


def _channel_axis(layer: Op, weights: Data) -> int | None:
    if _FLOAT_LAYERS[layer.type] == "Conv":
        return 0
    return len(shape(weights)) - 1 if len(shape(weights)) > 1 else None


@rule("QLinearConv", "QLinearMatMul")
def write_out_quantized_layer(op: Op, build: Builder) -> Data | None:
    """For an engine or with --standard_ops, QLinearConv and QLinearMatMul are float layers between Q/DQ."""
    if not (build.context.target.needs_qdq_form or build.context.options.standard_ops):
        return None
    x, x_scale, x_zero_point, weights, weight_scale, weight_zero_point, scale, zero_point = op.inputs[:8]
    if not all(data.is_constant for data in (x_scale, weight_scale, scale)) or not _is_scalar(scale):
        return None
    require(scale.dtype is dtypes.FLOAT32 and zero_point.dtype in (dtypes.INT8, dtypes.UINT8))
    operands = [
        _dequantized(build, x, x_scale, x_zero_point),
        _dequantized(build, weights, weight_scale, weight_zero_point, _channel_axis(op, weights)),
    ]
    if (bias := op.input(8)) is not None:
        operands.append(_dequantized(build, bias, build.Mul(x_scale, weight_scale), None, 0))
    result = build.op(_FLOAT_LAYERS[op.type], *operands, **op.attrs)
    return build.QuantizeLinear(result, build.reshape(scale, ()), build.reshape(zero_point, ()))


@rule("Mul")
def write_out_scaled_sums(op: Op, build: Builder) -> Data | None:
    """For an engine, ConvInteger or MatMulInteger times its operands' scales is a float layer behind DQ."""
    if not build.context.target.needs_qdq_form:
        return None
    for sums, scales in (op.inputs, op.inputs[::-1]):
        cast = sums.made_by("Cast")
        layer = cast and cast.inputs[0].made_by("ConvInteger", "MatMulInteger")
        if layer and sums.sole_user and layer.output.sole_user and sums.shape == op.output.shape:
            x, weights = layer.inputs[:2]
            x_scale, weight_scale = _split_scales(build, scales, x)
            if not _is_scalar(weight_scale):
                spatial_axes = len(shape(weights)) - 2 if layer.type == "ConvInteger" else 0
                weight_scale = _per_channel(build, weight_scale, spatial_axes)
            return build.op(
                _FLOAT_LAYERS[layer.type],
                _dequantized(build, x, x_scale, layer.input(2)),
                _dequantized(build, weights, weight_scale, layer.input(3), _channel_axis(layer, weights)),
                **layer.attrs,
            )
    return None


def _split_scales(build: Builder, scales: Data, x: Data) -> tuple[Data, Data]:
    """Split a product of scales into that of `x`, which is a scalar, and that of the weights."""
    if (product := scales.made_by("Mul")) is None:
        return build.constant(1.0), scales
    own = x.producer.outputs if x.producer else ()
    first, second = sorted(product.inputs, key=lambda data: (data not in own, not _is_scalar(data)))
    return first, second


def _per_channel(build: Builder, scale: Data, spatial_axes: int) -> Data:
    """As a vector, if it varies only along the channels of the result that it multiplies."""
    require(len(shape(scale)) > spatial_axes)
    channels = shape(scale)[-1 - spatial_axes]
    require(channels == dims.product(shape(scale)))
    return build.reshape(scale, [channels])
