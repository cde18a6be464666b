"""GPTQ: round a matrix row by row, and let the rows that are left make up for each one's error on the samples."""

from __future__ import annotations

import functools
from collections import defaultdict

import numpy as np

from mo.graph.tensor import Array
from mo.quantize.hessian import FeedbackBlock, Hessian
from mo.quantize.layers import WeightedLayer
from mo.quantize.parameters import QuantParams, nearest_code
from mo.quantize.plan import QuantizationPlan

_ROWS_PER_UPDATE = 32  # GPTQ's lazy batch: the errors of earlier rows reach so many in one MatMul


def round_weights(plan: QuantizationPlan) -> None:
    """For each layer's first form. Its fallback forms share those codes, or have bits enough to round to nearest."""
    layers_of = defaultdict[Hessian, list[WeightedLayer]](list)
    for layer in plan.quantized:
        if layer in plan.hessians and layer.input in plan.activations:
            layers_of[plan.hessians[layer]].append(layer)
    plan.hessians.clear()
    for hessian in list(layers_of):
        layers = layers_of.pop(hessian)
        if not hessian.patch_count:
            continue
        blocks = hessian.feedback_blocks(plan.activations[hessian.layer.input].smoothing_scale)
        for layer in layers:
            assert layer.form is not None
            plan.weights(layer, layer.form, functools.partial(_round_with_feedback, blocks))


def _round_with_feedback(blocks: list[FeedbackBlock], matrix: Array, parameters: QuantParams) -> Array:
    rounder = _RowRounder(parameters, matrix.shape)
    for rows, feedback in blocks:
        errors = matrix.take(rows, 1)  # by turn. Each holds its row's weights until that is rounded.
        for start in range(0, len(rows), _ROWS_PER_UPDATE):
            batch = slice(start, start + _ROWS_PER_UPDATE)
            targets = errors[:, batch] + feedback[:, batch, :start] @ errors[:, :start]
            for turn, row in enumerate(rows[batch].tolist(), start):
                target = (feedback[:, turn, None, start:turn] @ errors[:, start:turn])[:, 0]
                target += targets[:, turn - start]
                errors[:, turn] -= rounder.round(row, target)
    return rounder.codes


class _RowRounder:
    """Fills in `codes` a row at a time, in any order."""

    def __init__(self, parameters: QuantParams, shape: tuple[int, ...]) -> None:
        self.codes = np.zeros(shape, np.float32)
        self._parameters = parameters
        self._rows_per_scale = parameters.form.block_size or shape[1]
        self._rounded_rows: set[int] = set()

    def round(self, row: int, weights: Array) -> Array:
        """Return what the row's codes stand for."""
        form = self._parameters.form
        scale = self._parameters.scales[:, row // self._rows_per_scale]
        zero_point = self._parameters.zero_points[:, row // self._rows_per_scale]
        code = nearest_code(weights / scale + zero_point, form.weights)
        partner = row ^ 1  # the pairs are rows 0 and 1, 2 and 3, and so on
        if form.pair_limit and partner in self._rounded_rows:
            code = (code + self.codes[:, partner]).clip(-form.pair_limit, form.pair_limit) - self.codes[:, partner]
        self.codes[:, row] = code
        self._rounded_rows.add(row)
        return (code - zero_point) * scale
