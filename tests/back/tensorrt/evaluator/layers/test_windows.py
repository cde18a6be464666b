"""Convolution, deconvolution, pooling and padding."""

import numpy as np
import pytest

from mo.back.tensorrt.evaluator.layers import convolution
from tests.back.tensorrt.evaluator.building import assert_close, configured, noise, onnx_op, trt

SAME_MODES = ["SAME_UPPER", "SAME_LOWER"]


def with_weights(net, add, x, maps, weights, bias, as_tensors):
    if not as_tensors:
        return add(net.input(x), maps, weights.shape[2:], net.weights(weights), net.weights(bias))
    layer = add(net.input(x), maps, weights.shape[2:], trt.Weights())
    layer.set_input(1, net.constant(weights))
    layer.set_input(2, net.constant(bias))
    return layer


@pytest.mark.parametrize("as_tensors", [False, True])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_groups_strides_dilations_and_uneven_pads(net, monkeypatch, op, rank, groups, as_tensors):
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", 1000)
    strides, dilations, before, after = (v[:rank] for v in ([2, 1, 3], [1, 2, 1], [1, 0, 1], [0, 2, 1]))
    x, bias = noise(2, 4, *[11, 6, 5][:rank]), noise(8)
    weights = noise(*((8, 4 // groups) if op == "Conv" else (4, 8 // groups)), *[3, 2, 2][:rank])
    add = net.add_convolution_nd if op == "Conv" else net.add_deconvolution_nd
    layer = with_weights(net, add, x, 8, weights, bias, as_tensors)
    configured(
        layer, num_groups=groups, stride_nd=strides, dilation_nd=dilations, pre_padding=before, post_padding=after
    )
    expected = onnx_op(op, x, weights, bias, group=groups, strides=strides, dilations=dilations, pads=before + after)
    assert_close(net.run(layer), expected)


@pytest.mark.parametrize("mode", SAME_MODES)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_same_padding_overrides_explicit_padding(net, op, mode):
    x, weights, bias = noise(1, 2, 6, 7), noise(2, 2, 3, 4), noise(2)
    add = net.add_convolution_nd if op == "Conv" else net.add_deconvolution_nd
    layer = with_weights(net, add, x, 2, weights, bias, False)
    configured(layer, stride_nd=(2, 1), padding_nd=(2, 2), padding_mode=getattr(trt.PaddingMode, mode))
    assert_close(net.run(layer), onnx_op(op, x, weights, bias, strides=[2, 1], auto_pad=mode))


def test_same_padding_is_never_negative(net):
    x = noise(1, 1, 4, 4)
    layer = net.add_convolution_nd(net.input(x), 1, (1, 1), net.weights([1.0]))
    configured(layer, stride_nd=(2, 2), padding_mode=trt.PaddingMode.SAME_UPPER)
    assert_close(net.run(layer), x[..., ::2, ::2])


def test_convolution_that_rounds_up(net):
    layer = net.add_convolution_nd(net.input([[[[1.0, 2, 3]]]]), 1, (1, 2), net.weights([1.0, 10]))
    configured(layer, stride_nd=(1, 2), padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP)
    assert net.run(layer).ravel().tolist() == [21, 3]


def test_an_empty_batch(net):
    layer = net.add_convolution_nd(net.input(noise(0, 1, 3, 3)), 1, (2, 2), net.weights(noise(4)))
    assert net.run(layer).shape == (0, 1, 2, 2)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("mode", ["EXPLICIT_ROUND_DOWN", "EXPLICIT_ROUND_UP", *SAME_MODES])
def test_blended_pooling(net, mode, exclusive):
    x = noise(1, 2, 7, 8, 6)
    layer = net.add_pooling_nd(net.input(x), trt.PoolingType.MAX_AVERAGE_BLEND, (3, 3, 2))
    configured(layer, stride_nd=(2, 2, 1), pre_padding=(1, 1, 0), post_padding=(0, 1, 1), blend_factor=0.25)
    configured(layer, padding_mode=getattr(trt.PaddingMode, mode), average_count_excludes_padding=exclusive)
    geometry = {"kernel_shape": [3, 3, 2], "strides": [2, 2, 1]}
    if mode in SAME_MODES:
        geometry["auto_pad"] = mode
    else:
        geometry |= {"pads": [1, 1, 0, 0, 1, 1], "ceil_mode": int(mode == "EXPLICIT_ROUND_UP")}
    average = onnx_op("AveragePool", x, count_include_pad=int(not exclusive), **geometry)
    assert_close(net.run(layer), 0.75 * onnx_op("MaxPool", x, **geometry) + 0.25 * average)


def test_padding_adds_and_trims(net):
    x = noise(1, 2, 3, 4)
    expected = onnx_op("Pad", x, np.array([0, 0, 1, -1, 0, 0, -2, 2]))
    assert_close(net.run(net.add_padding_nd(net.input(x), (1, -1), (-2, 2))), expected)
