"""GPTQ: round a matrix row by row, and let the rows that are left make up for each one's error on the samples."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.parameters import QuantParams, nearest_code
from mo.quantize.plan import QuantizationPlan
from mo.quantize.statistics import observe

_HESSIAN_BYTES = 1 << 30  # for the Hessians of one pass over the samples
_MOST_PATCHES = 512  # from one sample
_ROWS_PER_UPDATE = 128  # GPTQ's lazy batch: the errors of so many rows reach the later ones in one MatMul
_LEAST_DAMPING = 0.01


def round_weights(plan: QuantizationPlan) -> None:
    random = np.random.default_rng(0)
    eligible = [x for x in plan.quantized if x.input in plan.activations and x.op.type != "ConvTranspose"]
    for layers in _groups_that_fit_in_memory(eligible):
        hessians = {layer: Hessian(layer) for layer in layers}
        for values in observe(plan.context, plan.dataset, (layer.input for layer in layers), "rounding weights"):
            for layer, hessian in hessians.items():
                smoothed = plan.activations[layer.input].smoothed(values[layer.input])
                hessian.add(layer.patches(smoothed, _MOST_PATCHES, random))
        for layer in layers:
            hessian = hessians.pop(layer)  # so that its memory is freed
            if hessian.patch_count:
                rounding = functools.partial(_round_with_feedback, *hessian.order_and_feedback())
                for form in layer.forms:
                    plan.weights(layer, form, rounding)


def _groups_that_fit_in_memory(layers: list[WeightedLayer]) -> Iterator[list[WeightedLayer]]:
    together: list[WeightedLayer] = []
    used_bytes = 0
    for layer in layers:
        groups, depth, _ = layer.shape
        size = 4 * groups * depth**2
        if size > _HESSIAN_BYTES / 2:
            continue  # its Cholesky factor would not fit, so it is rounded to nearest
        if used_bytes + size > _HESSIAN_BYTES:
            yield together
            together = []
            used_bytes = 0
        together.append(layer)
        used_bytes += size
    yield together


class Hessian:
    """XᵀX for each group, where the rows of X are the input patches that the layer's matrix multiplies."""

    def __init__(self, layer: WeightedLayer) -> None:
        groups, depth, _ = layer.shape
        self.patch_count = 0
        self._total = np.zeros((groups, depth, depth), np.float32)
        self._pending: list[Array] = []

    def add(self, patches: Array) -> None:
        self._pending.append(patches)
        self.patch_count += patches.shape[1]
        if sum(each.shape[1] for each in self._pending) >= _MOST_PATCHES:  # a MatMul of fewer is bound by memory
            self._flush()

    def order_and_feedback(self) -> tuple[Array, Array]:
        """The order in which to round the rows, and how much of each one's error to add to each later one.

        Rows with the largest inputs go first. The feedback is the LDL factor of the Hessian, as in LDLQ. The fewer the
        patches, the more the Hessian is damped.
        """
        self._flush()
        diagonal = np.einsum("gkk->gk", self._total)
        order = np.argsort(diagonal.sum(0), kind="stable")
        floor = 1e-4 * np.median(diagonal) + 1e-12 * diagonal.max() + 1e-30
        norms = np.sqrt(np.maximum(diagonal, floor))[:, order]
        correlations = self._total[:, order[:, None], order] / norms[:, :, None] / norms[:, None, :]
        np.einsum("gkk->gk", correlations)[:] = 1 + _LEAST_DAMPING + len(order) / self.patch_count
        lower = np.linalg.cholesky(correlations) * norms[:, :, None]
        lower /= np.einsum("gkk->gk", lower).copy()[:, None, :]
        return order[::-1], np.ascontiguousarray(lower[:, ::-1, ::-1].swapaxes(1, 2))

    def _flush(self) -> None:
        if self._pending:
            patches = np.concatenate(self._pending, 1)
            self._pending = []
            self._total += patches.swapaxes(1, 2) @ patches


def _round_with_feedback(order: Array, feedback: Array, matrix: Array, parameters: QuantParams) -> Array:
    depth = len(order)
    form = parameters.form
    codes = np.zeros_like(matrix)
    errors = np.zeros_like(matrix)  # by turn, not by row
    for start in range(0, depth, _ROWS_PER_UPDATE):
        rows = order[start : start + _ROWS_PER_UPDATE]
        targets = matrix[:, rows] + feedback[:, start : start + _ROWS_PER_UPDATE, :start] @ errors[:, :start]
        for turn, row in enumerate(rows.tolist(), start):
            block = row // (form.block_size or depth)
            scale = parameters.scales[:, block]
            zero_point = parameters.zero_points[:, block]
            target = targets[:, turn - start] + (feedback[:, turn, None, start:turn] @ errors[:, start:turn])[:, 0]
            code = nearest_code(target / scale + zero_point, form.weights)
            partner = row ^ 1  # the pairs are rows 0 and 1, 2 and 3, and so on
            if form.pair_limit and partner < depth:
                code = np.clip(code, -form.pair_limit - codes[:, partner], form.pair_limit - codes[:, partner])
            codes[:, row] = code
            errors[:, turn] = matrix[:, row] - (code - zero_point) * scale
    return codes
