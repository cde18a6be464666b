"""MatMulNBits(x, weights, scales, zero points, each row's block, bias). No form widens the weights to floats."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

import mo

from ..common import Array, shape
from .codes import bits_of, decoded, known, packed, padded, unpacked
from .pieces import HALVES, contrib_op, count, operand, refuse

_INT8_ACCURACY = 4  # the accuracy_level at which the op may round its input to int8


@dataclass(frozen=True)
class _Weights:
    """A weight is (code - zero) * scale."""

    codes: Array  # [N, blocks, block size], where the last block may be padded
    scales: Array  # [N, blocks]
    zeros: Array  # [N, blocks]
    bits: int
    inputs: int  # K


def _shape(op: mo.Op) -> mo.Shape:
    *rows, inputs = operand(op, 0)
    mo.common_size(op, inputs, count(op, "K"))
    return (*rows, count(op, "N"))


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    refuse(op.get("weight_prepacked"), "its weights are packed for one kind of GPU (weight_prepacked)")
    refuse(op.inputs[1].may_be_empty and op.inputs[1].is_constant, "its weights are empty")
    x = op.inputs[0]
    weights = _weights(op)
    if blocks := op.input(4):
        is_shifted = weights.zeros.dtype == np.uint8 and (weights.zeros != 2 ** (weights.bits - 1)).any()
        refuse(is_shifted, "it has g_idx and packed zero points, which ONNX Runtime's CPU kernel then ignores")
        x, weights = _in_block_order(build, x, weights, known(blocks))
    has_zero_points = build.context.target_supports(mo.Feature.BLOCK_ZERO_POINTS)
    if build.context.target_supports(mo.Feature.BLOCK_DEQUANTIZATION) and not has_zero_points:
        product = _symmetric_product(build, x, weights)
    elif has_zero_points and weights.bits >= 4 and weights.zeros.dtype == np.uint8:
        product = build.MatMul(x, _dequantized(build, weights, op.get("accuracy_level") == _INT8_ACCURACY))
    else:
        product = build.MatMul(x, _looked_up(build, weights))
    return build.add_bias(product, op.input(5))


def _weights(op: mo.Op) -> _Weights:
    bits, outputs, block = bits_of(op), op["N"], count(op, "block_size")
    blocks, stored, scales = -(-op["K"] // block), known(op.inputs[1]), known(op.inputs[2])
    fits = (stored.size * 8, scales.size) == (outputs * blocks * block * bits, outputs * blocks)
    refuse(not fits, "its weights and scales do not fit its K, N, bits and block_size")
    if op.input(3) is None:
        zeros = np.full((outputs, blocks), 2 ** (bits - 1), np.uint8)
    elif (zeros := known(op.inputs[3]).reshape(outputs, -1)).dtype == np.uint8:
        zeros = unpacked(zeros, bits)[:, :blocks]
    codes = unpacked(stored.reshape(outputs, blocks, -1), bits)
    return _Weights(codes, scales.reshape(outputs, blocks), zeros, bits, op["K"])


def _in_block_order(build: mo.Builder, x: mo.Data, weights: _Weights, blocks: Array) -> tuple[mo.Data, _Weights]:
    """GPTQ puts rows that are far apart in one block. Here they become neighbours, and the input's columns follow."""
    outputs, _, block = weights.codes.shape
    order = np.argsort(blocks.ravel()[: weights.inputs], kind="stable")
    refuse(
        not np.array_equal(blocks.ravel()[order], np.arange(weights.inputs) // block),
        "its blocks differ in size (g_idx)",
    )
    if (order == np.arange(len(order))).all():
        return x, weights
    codes = padded(weights.codes.reshape(outputs, -1)[:, order], block).reshape(weights.codes.shape)
    return build.Gather(x, order, axis=-1), replace(weights, codes=codes)


def _dequantized(build: mo.Builder, weights: _Weights, may_round_input: bool) -> mo.Data:
    """The [K, N] matrix.

    A default ONNX Runtime session fuses a MatMul that reads a DequantizeLinear into a MatMulNBits which rounds its
    input to int8. Unless the source allowed that, the weights stay [N, K], and their Transpose prevents the fusion.
    """
    outputs, _, block = weights.codes.shape
    codes, middle = weights.codes.reshape(outputs, -1)[:, : weights.inputs], 2 ** (weights.bits - 1)
    if (weights.zeros == middle).all():
        operands = [_signed(codes, weights.bits), weights.scales]
    else:
        kind = np.dtype(f"uint{weights.bits}")
        operands = [codes.astype(kind), weights.scales, weights.zeros.astype(kind)]
    if may_round_input:
        return build.DequantizeLinear(*(build.constant(x.T) for x in operands), axis=0, block_size=block)
    rows = build.DequantizeLinear(*map(build.constant, operands), axis=1, block_size=block)
    return build.Transpose(rows, perm=(1, 0))


def _signed(codes: Array, bits: int) -> Array:
    """Codes of 4 or 8 bits, less half their range."""
    return (codes - np.uint8(2 ** (bits - 1))).view(np.int8).astype(f"int{bits}")


def _looked_up(build: mo.Builder, weights: _Weights) -> mo.Data:
    """For opsets and forms that DequantizeLinear lacks."""
    (outputs, _, block), kind = weights.codes.shape, weights.scales.dtype
    stored = build.constant(packed(weights.codes, weights.bits))
    meanings = np.arange(2**weights.bits).astype(kind)
    if (weights.zeros == weights.zeros.flat[0]).all():
        centred = decoded(build, stored, meanings - kind.type(weights.zeros.flat[0]), block)
    else:
        centred = build.Sub(decoded(build, stored, meanings, block), weights.zeros[..., None])
    rows = build.Reshape(build.Mul(centred, weights.scales[..., None]), [outputs, -1])
    rows = rows if shape(rows)[1] == weights.inputs else build.Slice(rows, [0], [weights.inputs], [1])
    return build.Transpose(rows, perm=(1, 0))


def _symmetric_product(build: mo.Builder, x: mo.Data, weights: _Weights) -> mo.Data:
    """TensorRT dequantizes only whole blocks, with positive scales and no zero points.

    Codes are mirrored where a scale is negative. What that and the zero points leave over is one number for each block
    of weights, so a second and much smaller product adds it, from the means of the input's blocks.
    """
    (outputs, blocks, block), kind, bits = weights.codes.shape, weights.scales.dtype, max(weights.bits, 4)
    scales, zeros, middle = weights.scales.astype(np.float64), weights.zeros.astype(np.float64), 2 ** (bits - 1)
    offsets = np.where(scales < 0, middle - 1 - zeros, middle - zeros) * scales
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
    product = build.MatMul(x, matrix)
    if not offsets.any():
        return product
    means = build.ReduceMean(build.Reshape(x, [0] * leading + [blocks, block]), [-1], keepdims=0)
    return build.Add(product, build.MatMul(means, (offsets.T * block).astype(kind)))


matmul_n_bits = contrib_op("MatMulNBits", shape=_shape, decompose=_decompose, traits=["weighted"], precisions=HALVES)
