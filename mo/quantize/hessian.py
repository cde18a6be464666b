"""The Hessians that GPTQ needs: XᵀX, where the rows of X are the input patches that a layer's matrix multiplies.

Only blocks along the diagonal are kept, so time and memory grow with a layer's depth, and not with its square or cube.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.patches import random_patches

_BLOCK_SIZES = {4: 1024, 8: 512}  # by the bits of the weights
_SMALLEST_BLOCK = 32
_MOST_BYTES = 1 << 29  # for all Hessians together. A model that would need more gets smaller blocks.
_PATCH_FACTOR = 192  # the patches for a block, over the square root of its rows. More gain little.
_SHARE_FOR_GROUPS = 0.33  # of those patches. A depthwise Conv has many tiny blocks, which are slow to fill.
_PATCHES_PER_UPDATE = 128  # a MatMul of fewer is bound by memory
_LEAST_DAMPING = 0.01


class FeedbackBlock(NamedTuple):
    """Some rows of a layer's matrix, in the order in which to round them."""

    rows: Array
    feedback: Array  # [groups, turn, earlier turn]: how much of each earlier row's error to add to a row


class Hessian:
    def __init__(self, layer: WeightedLayer, block_size: int, samples: int) -> None:
        """`samples` is how often `add` will be called."""
        self.layer = layer
        self.patch_count = 0
        self._blocks = _row_blocks(layer, block_size)
        groups, _, _ = layer.shape
        self._totals: list[Array] = [np.zeros((groups, len(rows), len(rows)), np.float32) for rows in self._blocks]
        self._pending: list[Array] = []
        wanted = _PATCH_FACTOR * math.sqrt(len(self._blocks[0]))
        if groups > 1:
            wanted *= _SHARE_FOR_GROUPS
        self._patches_per_sample = math.ceil(wanted / samples)

    def add(self, value: Array, random: np.random.Generator) -> None:
        """The layer's input for one sample, before smoothing."""
        if not value.size:
            return
        patches = random_patches(self.layer, value, self._patches_per_sample, random)
        self._pending.append(np.ascontiguousarray(patches, np.float32))
        self.patch_count += patches.shape[1]
        if sum(each.shape[1] for each in self._pending) >= _PATCHES_PER_UPDATE:
            self._flush()

    def feedback_blocks(self, smoothing_scale: Array | None) -> list[FeedbackBlock]:
        """For the input divided by `smoothing_scale`, which has an element for each channel."""
        self._flush()
        blocks = []
        for rows, total in zip(self._blocks, self._totals, strict=True):
            if smoothing_scale is not None:
                divisors = smoothing_scale[self.layer.row_channels[:, rows]]
                total = total / divisors[:, :, None] / divisors[:, None, :]
            order, feedback = _order_and_feedback(total, self.patch_count)
            blocks.append(FeedbackBlock(rows[order], feedback))
        return blocks

    def _flush(self) -> None:
        if not self._pending:
            return
        patches = np.concatenate(self._pending, 1)
        self._pending = []
        for rows, total in zip(self._blocks, self._totals, strict=True):
            part = patches if len(self._blocks) == 1 else patches.take(rows, 2)
            with np.errstate(all="ignore"):  # a tensor that is not finite is found by its statistics
                total += part.swapaxes(1, 2) @ part


def empty_hessians(layers: list[WeightedLayer], samples: int) -> dict[WeightedLayer, Hessian]:
    """MatMuls of one input, such as those for queries, keys and values, share theirs."""
    distinct = {_patches_key(layer): layer for layer in layers}
    all_rows = sum(layer.shape[0] * layer.shape[1] for layer in distinct.values())
    affordable = max(_MOST_BYTES // (4 * all_rows or 1), _SMALLEST_BLOCK)
    hessians = {}
    for key, layer in distinct.items():
        assert layer.form is not None
        hessians[key] = Hessian(layer, min(_BLOCK_SIZES[layer.form.weights.bits], affordable), samples)
    return {layer: hessians[_patches_key(layer)] for layer in layers}


def _patches_key(layer: WeightedLayer) -> Hashable:
    return layer if layer.is_convolution else layer.input


def _row_blocks(layer: WeightedLayer, block_size: int) -> list[Array]:
    """A block has all the rows of its channels, since neighbouring pixels are what correlates most."""
    channels = layer.row_channels[0]
    channel_count = int(channels.max()) + 1
    block_count = min(math.ceil(len(channels) / block_size), channel_count)
    block_of_row = channels * block_count // channel_count
    return [np.flatnonzero(block_of_row == block) for block in range(block_count)]


def _order_and_feedback(hessian: Array, patch_count: int) -> tuple[Array, Array]:
    """Rows with the largest inputs go first. The feedback is the LDL factor of the Hessian, as in LDLQ.

    The fewer the patches, the more the Hessian is damped.
    """
    diagonal = np.einsum("gkk->gk", hessian)
    order = np.argsort(diagonal.sum(0), kind="stable")
    floor = 1e-4 * np.median(diagonal) + 1e-12 * diagonal.max() + 1e-30
    norms = np.sqrt(np.maximum(diagonal, floor))[:, order]
    correlations = hessian.take(order, 1).take(order, 2) / norms[:, :, None] / norms[:, None, :]
    np.einsum("gkk->gk", correlations)[:] = 1 + _LEAST_DAMPING + len(order) / patch_count
    lower = np.linalg.cholesky(correlations) * norms[:, :, None]
    lower /= np.einsum("gkk->gk", lower).copy()[:, None, :]
    return order[::-1], np.ascontiguousarray(lower[:, ::-1, ::-1].swapaxes(1, 2))
