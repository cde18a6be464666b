"""Bias correction: rounded weights shift the mean of each output channel, and the bias can shift it back."""

from __future__ import annotations

import numpy as np

from mo.quantize.parameters import column_chunks
from mo.quantize.plan import QuantizationPlan


def correct_biases(plan: QuantizationPlan) -> None:
    for layer in plan.quantized:
        statistics = plan.input_statistics(layer)
        if statistics is None or layer.bias is None or layer.op.type == "ConvTranspose":
            continue
        channel_means = statistics.mean / plan.activations[layer.input].divisor
        row_means = channel_means[layer.row_channels][:, None]
        assert layer.form is not None
        weights = plan.weights(layer, layer.form)
        matrix, codes, parameters = plan.smoothed_matrix(layer), weights.codes.array, weights.parameters
        shifts = []
        for columns in column_chunks(layer.shape):
            rounded = parameters.of_columns(columns).dequantize(codes[:, :, columns].astype(np.float32))
            shifts.append(row_means @ (matrix[:, :, columns] - rounded))
        plan.bias_corrections[layer, layer.form] = np.concatenate(shifts, 2).ravel()
