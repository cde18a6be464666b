"""MatMulNBits(x, weights, scales, zero points, each row's block, bias). No form widens the weights to floats."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import mo

from ..common import Array, shape
from .bit_packing import bits_of, constant_value, decoded, packed, padded, unpacked
from .helpers import HALF_PRECISIONS, contrib_op, input_shape, matmul_multiply_adds, positive_attribute, refuse_if

_INT8_ACCURACY = 4  # the accuracy_level at which the op may round its input to int8


class _Weights(NamedTuple):
    """A weight is (code - zero) * scale."""

    codes: Array  # [N, blocks, block size], where the last block may be padded
    scales: Array  # [N, blocks]
    zero_points: Array  # [N, blocks]
    bits: int
    inputs: int  # K


def _shape(op: mo.Op) -> mo.Shape:
    *rows, inputs = input_shape(op, 0)
    mo.common_size(op, inputs, positive_attribute(op, "K"))
    return (*rows, positive_attribute(op, "N"))


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    refuse_if(op.get("weight_prepacked"), "its weights are packed for one kind of GPU (weight_prepacked)")
    refuse_if(op.inputs[1].may_be_empty and op.inputs[1].is_constant, "its weights are empty")
    x = op.inputs[0]
    weights = _weights(op)
    if blocks := op.input(4):
        is_shifted = weights.zero_points.dtype == np.uint8 and (weights.zero_points != 2 ** (weights.bits - 1)).any()
        refuse_if(is_shifted, "it has g_idx and packed zero points, which ONNX Runtime's CPU kernel then ignores")
        x, weights = _in_block_order(build, x, weights, constant_value(blocks))
    has_zero_points = build.context.target_supports(mo.Feature.BLOCK_ZERO_POINTS)
    if build.context.target_supports(mo.Feature.BLOCK_DEQUANTIZATION) and not has_zero_points:
        result = _symmetric_matmul(build, x, weights)
    elif has_zero_points and weights.bits >= 4 and weights.zero_points.dtype == np.uint8:
        result = build.MatMul(x, _dequantized(build, weights, op.get("accuracy_level") == _INT8_ACCURACY))
    else:
        result = build.MatMul(x, _decoded_by_table(build, weights))
    return build.add_bias(result, op.input(5))


def _weights(op: mo.Op) -> _Weights:
    bits = bits_of(op)
    outputs = op["N"]
    block = positive_attribute(op, "block_size")
    blocks = (op["K"] + block - 1) // block
    stored = constant_value(op.inputs[1])
    scales = constant_value(op.inputs[2])
    fits = (stored.size * 8, scales.size) == (outputs * blocks * block * bits, outputs * blocks)
    refuse_if(not fits, "its weights and scales do not fit its K, N, bits and block_size")
    if op.input(3) is None:
        zero_points = np.full((outputs, blocks), 2 ** (bits - 1), np.uint8)
    elif (zero_points := constant_value(op.inputs[3]).reshape(outputs, -1)).dtype == np.uint8:
        zero_points = unpacked(zero_points, bits)[:, :blocks]
    codes = unpacked(stored.reshape(outputs, blocks, -1), bits)
    return _Weights(codes, scales.reshape(outputs, blocks), zero_points, bits, op["K"])


def _in_block_order(build: mo.Builder, x: mo.Data, weights: _Weights, blocks: Array) -> tuple[mo.Data, _Weights]:
    """GPTQ puts rows that are far apart in one block. Here they become neighbours, and the input's columns follow."""
    outputs, _, block = weights.codes.shape
    order = np.argsort(blocks.ravel()[: weights.inputs], kind="stable")
    refuse_if(
        not np.array_equal(blocks.ravel()[order], np.arange(weights.inputs) // block),
        "its blocks differ in size (g_idx)",
    )
    if (order == np.arange(len(order))).all():
        return x, weights
    codes = padded(weights.codes.reshape(outputs, -1)[:, order], block).reshape(weights.codes.shape)
    return build.Gather(x, order, axis=-1), weights._replace(codes=codes)


def _dequantized(build: mo.Builder, weights: _Weights, may_round_input: bool) -> mo.Data:
    """The [K, N] matrix.

    A default ONNX Runtime session fuses a MatMul that reads a DequantizeLinear into a MatMulNBits which rounds its
    input to int8. Unless the source allowed that, the weights stay [N, K], and their Transpose prevents the fusion.
    """
    outputs, _, block = weights.codes.shape
    codes = weights.codes.reshape(outputs, -1)[:, : weights.inputs]
    middle = 2 ** (weights.bits - 1)
    if (weights.zero_points == middle).all():
        operands = [_signed(codes, weights.bits), weights.scales]
    else:
        kind = np.dtype(f"uint{weights.bits}")
        operands = [codes.astype(kind), weights.scales, weights.zero_points.astype(kind)]
    if may_round_input:
        return build.DequantizeLinear(*(build.constant(x.T) for x in operands), axis=0, block_size=block)
    rows = build.DequantizeLinear(*map(build.constant, operands), axis=1, block_size=block)
    return build.Transpose(rows, perm=(1, 0))


def _signed(codes: Array, bits: int) -> Array:
    """Codes of 4 or 8 bits, less half their range."""
    return (codes - np.uint8(2 ** (bits - 1))).view(np.int8).astype(f"int{bits}")


def _decoded_by_table(build: mo.Builder, weights: _Weights) -> mo.Data:
    """For opsets and forms that DequantizeLinear lacks."""
    outputs, _, block = weights.codes.shape
    kind = weights.scales.dtype
    stored = build.constant(packed(weights.codes, weights.bits))
    codebook = np.arange(2**weights.bits).astype(kind)
    if (weights.zero_points == weights.zero_points.flat[0]).all():
        centred = decoded(build, stored, codebook - kind.type(weights.zero_points.flat[0]), block)
    else:
        centred = build.Sub(decoded(build, stored, codebook, block), weights.zero_points[..., None])
    rows = build.Reshape(build.Mul(centred, weights.scales[..., None]), [outputs, -1])
    rows = rows if shape(rows)[1] == weights.inputs else build.Slice(rows, [0], [weights.inputs], [1])
    return build.Transpose(rows, perm=(1, 0))


def _symmetric_matmul(build: mo.Builder, x: mo.Data, weights: _Weights) -> mo.Data:
    """For a target such as TensorRT, which dequantizes only whole blocks, with positive scales and no zero points.

    Codes are mirrored where a scale is negative. What that and the zero points leave over is one number for each block
    of weights, so a second and much smaller MatMul adds it, from the means of the input's blocks.
    """
    outputs, blocks, block = weights.codes.shape
    kind = weights.scales.dtype
    bits = max(weights.bits, 4)
    scales = weights.scales.astype(np.float64)
    zero_points = weights.zero_points.astype(np.float64)
    middle = 2 ** (bits - 1)
    offsets = np.where(scales < 0, middle - 1 - zero_points, middle - zero_points) * scales
    codes = np.where((scales < 0)[..., None], np.uint8(2**bits - 1) - weights.codes, weights.codes)
    codes = _signed(np.where((scales == 0)[..., None], np.uint8(middle), codes), bits)
    positive = np.where(scales == 0, 1, abs(scales)).astype(kind)
    leading = len(shape(x)) - 1
    if missing := blocks * block - weights.inputs:
        x = build.Pad(x, [0] * (2 * leading + 1) + [missing])
    if bits == 4:
        stored = build.constant(codes.reshape(outputs, -1).T)
        matrix = build.DequantizeLinear(stored, build.constant(positive.T), axis=0, block_size=block)
    else:  # it has no blocks of int8, so each becomes a row with its own scale
        rows = build.DequantizeLinear(
            build.constant(codes.reshape(-1, block)), build.constant(positive.ravel()), axis=0
        )
        matrix = build.Transpose(build.Reshape(rows, [outputs, -1]), perm=(1, 0))
    result = build.MatMul(x, matrix)
    if not offsets.any():
        return result
    means = build.ReduceMean(build.Reshape(x, [0] * leading + [blocks, block]), [-1], keepdims=0)
    return build.Add(result, build.MatMul(means, (offsets.T * block).astype(kind)))


matmul_n_bits = contrib_op(
    "MatMulNBits",
    shape=_shape,
    decompose=_decompose,
    multiply_adds=matmul_multiply_adds,
    traits=["weighted"],
    precisions=HALF_PRECISIONS,
)
