"""Bias correction: rounded weights shift the mean of each output channel, and the bias can shift it back."""

from __future__ import annotations

import numpy as np

from mo.quantize.plan import QuantizationPlan


def correct_biases(plan: QuantizationPlan) -> None:
    for layer in plan.quantized:
        statistics = plan.input_statistics(layer)
        if statistics is None or layer.bias is None or layer.op.type == "ConvTranspose":
            continue
        channel_means = statistics.mean / plan.activations[layer.input].divisor
        row_means = channel_means[layer.row_channels][:, None]
        for form in layer.forms:
            weights = plan.weights(layer, form)
            rounded = weights.parameters.dequantize(weights.codes.array.astype(np.float32))
            plan.bias_corrections[layer, form] = (row_means @ (plan.smoothed_matrix(layer) - rounded)).ravel()
