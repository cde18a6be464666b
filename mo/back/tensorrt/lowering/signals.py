"""Fourier transforms, as a MatMul with a constant matrix."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.capabilities import caveats_of
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, dtype, fixed, fixed_dim, in_float32, iota, padded_rank, part
from mo.graph import Data, Op
from mo.graph.tensor import Array
from mo.ops.operands import axis_of, ints, require, shape
from mo.transform import Builder

_LONGEST = 4096  # the matrix of a longer transform takes more than 256 MB


def _matrix(length: int, given: int, inverse: bool, onesided: bool) -> Array:
    """[input, its real or imaginary part, output, its real or imaginary part], for the first `given` inputs."""
    require(length <= _LONGEST)
    outputs = length // 2 + 1 if onesided and not inverse else length
    turns = np.outer(np.arange(given), np.arange(outputs)) % length / length
    factors = np.exp((2j if inverse else -2j) * np.pi * turns).round(15) / (length if inverse else 1)
    if onesided and inverse:  # each frequency but 0 and the highest stands for its mirror image too
        factors *= np.where(2 * np.arange(given) % length == 0, 1, 2)[:, None]
    both = np.stack([factors, 1j * factors], axis=1)
    return both.real[..., None] if onesided and inverse else np.stack([both.real, both.imag], axis=-1)


def _transformed(build: Builder, x: Data, matrix: Array) -> Data:
    """`x` ends in the axes [input, part]."""
    *leading, given, parts = shape(x)
    matrix = matrix[:, : fixed_dim(parts)]
    rows = build.reshape(x, (*leading, given * parts))
    # The source has no MatMul here, and TF32 would bury the weak frequencies under the error of the strong.
    caveats_of(build.context).needs_full_float32 = True
    product = build.MatMul(rows, matrix.reshape(matrix.shape[0] * matrix.shape[1], -1))
    return build.reshape(product, (*leading, *matrix.shape[2:]), [x])


@lowering_of("DFT")
def _fourier(op: Op, build: Builder) -> Data:
    x, rank = in_float32(build, op.inputs[0]), len(shape(op.inputs[0]))
    inverse, onesided = bool(op["inverse"]), bool(op["onesided"])
    axis = axis_of(op, ints(op.inputs[2])[0] if op.input(2) else -2, rank)
    given = fixed_dim(shape(x)[axis])
    length = ints(op.inputs[1])[0] if op.input(1) else 2 * (given - 1) if inverse and onesided else given
    used = min(given, length // 2 + 1 if inverse and onesided else length)
    order = [*(at for at in range(rank - 1) if at != axis), axis, rank - 1]
    x = build.Transpose(part(build, x, axis, 0, used), perm=order)
    result = _transformed(build, x, _matrix(length, used, inverse, onesided))
    return cast(build, build.Transpose(result, perm=np.argsort(order).tolist()), dtype(op.output))


@lowering_of("STFT")
def _short_time_fourier(op: Op, build: Builder) -> Data:
    x, (step,), window = in_float32(build, op.inputs[0]), ints(op.inputs[1]), op.input(2)
    (length,) = fixed(shape(window)) if window else ints(op.inputs[3]) if op.input(3) else fixed(shape(x)[1:2])
    x = build.Unsqueeze(x, [2]) if x.rank == 2 else x
    starts = build.Mul(iota(build, (shape(x)[1] - length) // step + 1, x), step)
    frames = build.Gather(x, build.Add(padded_rank(build, starts, 1), np.arange(length)), axis=1)
    if window is not None:
        frames = build.Mul(frames, padded_rank(build, in_float32(build, window), 1))
    result = _transformed(build, frames, _matrix(length, length, False, bool(op["onesided"])))
    return cast(build, result, dtype(op.output))
