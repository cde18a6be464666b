"""Seeded orthogonal matrices whose entries are all small, so that they spread any one channel over all."""

from __future__ import annotations

import math

import numpy as np

from mo.graph.tensor import Array

HADAMARD_BLOCK = 32
_LARGEST_HADAMARD_FACTOR = 64
_CHUNK_SIZE = 1 << 17  # the elements that are rotated at once, which fit the processor's cache


class Rotation:
    """An orthogonal matrix Q of any width, by which row vectors are multiplied.

    Q is random signs, then the Kronecker product of a Hartley and a Hadamard matrix, then a Householder reflection.
    Applied factor by factor, it takes about 2 * sqrt(width) products for each element, and not `width`.

    The reflection makes Q map the vector of ones to itself. So Q commutes with subtracting the mean, as
    LayerNormalization does, and with adding one number to all channels.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        inner = math.gcd(width, _LARGEST_HADAMARD_FACTOR)
        self._signs = _random_signs(width)
        self._outer = _hartley(width // inner)
        self._inner = _hadamard(inner)
        normal = self._mixed(np.ones((1, width), np.float32))[0].astype(np.float64) - 1
        self._normal = (normal * math.sqrt(2) / np.linalg.norm(normal)).astype(np.float32)

    def of_rows(self, rows: Array, scale: Array | None = None, centres: bool = False) -> Array:
        """`(rows * scale) @ Q`, for an array of any rank. With `centres`, each row's mean is taken off."""
        flat = rows.reshape(-1, self.width)
        result = np.empty_like(flat, np.float32)  # in the same order, so that `of_columns` need not copy it
        step = max(_CHUNK_SIZE // self.width, 1)
        for start in range(0, len(flat), step):
            chunk = flat[start : start + step]
            chunk = self._mixed(chunk if scale is None else chunk * scale)
            chunk -= np.outer(chunk @ self._normal, self._normal)
            if centres:
                chunk -= chunk.mean(1, keepdims=True)
            result[start : start + step] = chunk
        return result.reshape(rows.shape)

    def of_columns(self, matrix: Array, scale: Array | None = None) -> Array:
        """`Q.T @ diag(scale) @ matrix`: the weights that undo the rotation of their input, and then scale it."""
        return self.of_rows(matrix.T, scale).T

    def matrix(self, centres: bool = False) -> Array:
        return self.of_rows(np.eye(self.width, dtype=np.float32), centres=centres)

    def _mixed(self, rows: Array) -> Array:
        inner = len(self._inner)
        blocks = np.multiply(rows, self._signs, order="C").reshape(-1, inner) @ self._inner
        return np.asarray(self._outer @ blocks.reshape(len(rows), -1, inner)).reshape(rows.shape)


def hadamard_block() -> Array:
    """It has random signs, or the mean that an activation function leaves would all go to one channel of each block."""
    return _random_signs(HADAMARD_BLOCK)[:, None] * _hadamard(HADAMARD_BLOCK)


def _random_signs(count: int) -> Array:
    return np.where(np.random.default_rng(0).random(count) < 0.5, -1, 1).astype(np.float32)


def _hadamard(size: int) -> Array:
    """Sylvester's construction, for a power of two."""
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return np.asarray(matrix / math.sqrt(size), np.float32)


def _hartley(size: int) -> Array:
    """The discrete Hartley transform, which is nearly as flat as a Hadamard matrix and exists for every size."""
    angles = 2 * np.pi / size * np.outer(np.arange(size), np.arange(size))
    return np.asarray((np.cos(angles) + np.sin(angles)) / math.sqrt(size), np.float32)
