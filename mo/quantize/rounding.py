"""Use the samples to make up for the error of quantized weights: in the other weights, and in the bias."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from mo.graph.tensor import Array
from mo.quantize.grids import Grid, nearest_code
from mo.quantize.layers import Layer
from mo.quantize.plan import Plan
from mo.transform import Context

_MEMORY = 1 << 30  # for the Gram matrices of one pass over the samples
_ROWS = 512  # the most places in one sample that count
_STRIDE = 128  # the rows of a matrix between two updates of all the rest
_LEAST_DAMPING, _DAMPING = 0.01, 1


class _Gram:
    """The sum of the outer products of what a layer's matrix multiplies."""

    def __init__(self, layer: Layer) -> None:
        groups, depth, _ = layer.shape
        self._total, self._waiting, self.rows = np.zeros((groups, depth, depth), np.float32), list[Array](), 0

    def add(self, patches: Array) -> None:
        self._waiting.append(patches)
        self.rows += patches.shape[1]
        if sum(each.shape[1] for each in self._waiting) >= _ROWS:  # a product of fewer rows is bound by memory
            self.total()

    def total(self) -> Array:
        if self._waiting:
            patches, self._waiting = np.concatenate(self._waiting, 1), []
            self._total += patches.swapaxes(1, 2) @ patches
        return self._total


def round_against_samples(plan: Plan, context: Context) -> None:
    random = np.random.default_rng(0)
    for layers in _passes([x for x in plan.quantized if x.input in plan.activations and x.op.type != "ConvTranspose"]):
        grams = {layer: _Gram(layer) for layer in layers}
        for values in plan.samples.observe(context, (layer.input for layer in layers), "rounding weights"):
            for layer, gram in grams.items():
                gram.add(layer.patches(plan.activations[layer.input].balanced(values[layer.input]), _ROWS, random))
        for layer in layers:
            if (gram := grams.pop(layer)).rows:
                rounding = functools.partial(_round_in_turn, *_feedback(gram))
                for form in layer.forms:
                    plan.weights(layer, form, rounding)


def _passes(layers: list[Layer]) -> Iterator[list[Layer]]:
    together, used = list[Layer](), 0
    for layer in layers:
        if (size := 4 * layer.shape[0] * layer.shape[1] ** 2) > _MEMORY / 2:
            continue  # its factors would not fit
        if used + size > _MEMORY:
            yield together
            together, used = [], 0
        together.append(layer)
        used += size
    yield together


def _feedback(gram: _Gram) -> tuple[Array, Array]:
    """The order in which to round the rows, and how much of each one's error to add to each later one.

    These are the factors of the Gram matrix, as in GPTQ and LDLQ. The fewer the rows, the less of it is believed.
    """
    total = gram.total()
    diagonal = np.einsum("gkk->gk", total)
    order = np.argsort(diagonal.sum(0), kind="stable")
    norms = np.sqrt(np.maximum(diagonal, 1e-4 * np.median(diagonal) + 1e-12 * diagonal.max() + 1e-30))[:, order]
    correlations = total[:, order[:, None], order] / norms[:, :, None] / norms[:, None, :]
    np.einsum("gkk->gk", correlations)[:] = 1 + _LEAST_DAMPING + _DAMPING * len(order) / gram.rows
    lower = np.linalg.cholesky(correlations) * norms[:, :, None]
    lower /= np.einsum("gkk->gk", lower).copy()[:, None, :]
    return order[::-1], np.ascontiguousarray(lower[:, ::-1, ::-1].swapaxes(1, 2))


def _round_in_turn(order: Array, feedback: Array, matrix: Array, grid: Grid) -> Array:
    depth, limit = len(order), grid.form.pair_limit
    codes, errors = np.zeros_like(matrix), np.zeros_like(matrix)
    for start in range(0, depth, _STRIDE):
        rows = order[start : start + _STRIDE]
        wanted = matrix[:, rows] + feedback[:, start : start + _STRIDE, :start] @ errors[:, :start]
        for step, row in enumerate(rows.tolist(), start):
            block = row // (grid.form.block_size or depth)
            scale, zero = grid.scales[:, block], grid.zeros[:, block]
            value = wanted[:, step - start] + (feedback[:, step, None, start:step] @ errors[:, start:step])[:, 0]
            code = nearest_code(value / scale + zero, grid.form.weights)
            if limit and row ^ 1 < depth:
                code = np.clip(code, -limit - codes[:, row ^ 1], limit - codes[:, row ^ 1])
            codes[:, row], errors[:, step] = code, matrix[:, row] - (code - zero) * scale
    return codes


def correct_means(plan: Plan) -> None:
    for layer in plan.quantized:
        found = plan.input_by_channel(layer)
        if found is None or layer.bias is None or layer.op.type == "ConvTranspose":
            continue
        means = (found.seen.mean / found.divisors)[layer.channels][:, None]
        for form in layer.forms:
            weights = plan.weights(layer, form)
            error = plan.matrix(layer) - weights.grid.values(weights.codes.array.astype(np.float32))
            plan.bias_corrections[layer, form] = (means @ error).ravel()
