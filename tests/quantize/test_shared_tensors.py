"""A Conv has its channels on axis 1 and a MatMul on the last, so a tensor that they share has two kinds."""

import numpy as np
import pytest

from mo.testing import parse
from tests.quantize.networks import decibels, forms, normal, op_types, quantized, weights

CONV = "Conv<pads=[3,3]>"
BODIES = {
    "conv, then matmul": f"[conv] a = {CONV}(x, u, c)  r = Relu(a)  [matmul] y = MatMul(r, v)",
    "matmul, then conv": f"[matmul] a = MatMul(x, v)  r = Add(a, b)  [conv] y = {CONV}(r, u, c)",
    "both read it": f"[conv] a = {CONV}(x, u, c)  [matmul] m = MatMul(x, v)  r = Add(m, b)  y = Add(a, r)",
    "matmul reads it first": f"[matmul] m = MatMul(x, v)  r = Add(m, b)  [conv] a = {CONV}(x, u, c)  y = Add(a, r)",
}


def network(body, length, **others):
    constants = {"u": weights(64, 64, 7), "c": normal(64) / 4, "v": weights(length, length), "b": normal(length) / 4}
    return parse(f"g (float[N,64,{length}] x) => (y) {{ {BODIES[body]} }}", 17, constants | others)


@pytest.mark.parametrize("length", [48, 64, 96])
@pytest.mark.parametrize("body", BODIES)
def test_both_layers_are_quantized_accurately(body, length):
    def data(seed):  # the means differ along the two axes, so a bias corrected by the wrong ones would show
        return normal(12, 64, length, seed=seed) + np.linspace(-2, 2, length, dtype=np.float32)

    model = network(body, length)
    result = quantized(model, data(0), min_snr=0)
    assert all(form.startswith("int8") for form in forms(result).values())
    assert decibels(result, model, data(9)) > 28


def test_factors_along_the_matmuls_axis_stay_out_of_the_convs_weights():
    loudness = np.where(np.arange(64) < 2, 60, 1).astype(np.float32)
    model = network("conv, then matmul", 64, v=weights(64, 64) / loudness[:, None])
    data = normal(12, 64, 64) * loudness
    on, off = (quantized(model, data, min_snr=0, disable=names) for names in ([], ["equalize_channels"]))
    assert op_types(on) == op_types(off)
    assert decibels(on, model, data) == decibels(off, model, data)


@pytest.mark.parametrize("body", ["both read it", "matmul reads it first"])
@pytest.mark.parametrize("layer", ["conv", "matmul"])
def test_each_layer_has_its_bias_corrected_along_its_own_axis(body, layer):
    """The mean of the input is far from zero, so that the error of either layer's weights shifts its outputs."""
    silent = {"v": weights(64, 64) / 1000} if layer == "conv" else {"u": weights(64, 64, 7) / 1000}
    model = network(body, 64, **silent)
    data = normal(12, 64, 64) / 4 + 5

    def accuracy(*disabled):
        return decibels(quantized(model, data, min_snr=0, disable=["round_weights", *disabled]), model, data)

    assert accuracy() > accuracy("correct_biases") + 1
