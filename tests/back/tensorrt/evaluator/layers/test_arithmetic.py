"""Pointwise layers, reductions, products and normalizations, in the modes that the parser's networks leave out."""

import math

import numpy as np
import pytest

from mo.back.tensorrt.evaluator.layers import pointwise
from tests.back.tensorrt.evaluator.building import assert_close, configured, noise, onnx_op, out, trt


def test_every_mode_has_a_formula():
    assert set(pointwise._ACTIVATIONS) == set(trt.ActivationType.__members__)
    assert set(pointwise._UNARY) == set(trt.UnaryOperation.__members__)
    assert set(pointwise._BINARY) == set(trt.ElementWiseOperation.__members__)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_erf_is_exact_to_float32():
    x = np.concatenate([np.linspace(-6, 6, 20_001), np.logspace(-30, 0, 200), [np.inf, np.nan]]).astype(np.float32)
    np.testing.assert_allclose(pointwise.erf(x), [math.erf(value) for value in x], rtol=4e-7)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [("SCALED_TANH", lambda x: 2 * np.tanh(3 * x)), ("SOFTPLUS", lambda x: 2 * np.log(np.exp(3 * x) + 1))],
)
def test_activations_with_two_parameters(net, kind, formula):
    x = np.array([-1, 0.25, 40], np.float32)
    layer = configured(net.add_activation(net.input(x), getattr(trt.ActivationType, kind)), alpha=2.0, beta=3.0)
    assert_close(net.run(layer), formula(x.astype(np.float64)))


@pytest.mark.parametrize(("operation", "expected"), [("DIV", [7, 7, 13]), ("FLOOR_DIV", [6, 6, 13])])
def test_integer_division_agrees_with_tensorrts_own_shape_arithmetic(net, operation, expected):
    quotients = net.binary(operation, net.constant([-7, 7, -7]), net.constant([2, -2, -2]))
    layer = net.add_slice(net.input(noise(1, 1, 1)), (0, 0, 0), (1, 1, 1), (0, 0, 0))
    layer.set_input(2, net.binary("SUM", quotients, net.constant([10])))
    assert list(out(layer).shape) == expected
    assert list(net.run(layer).shape) == expected


@pytest.mark.parametrize(("mode", "shape"), [("UNIFORM", (1,)), ("CHANNEL", (4, 1)), ("ELEMENTWISE", (4, 5))])
def test_scale_on_a_later_axis(net, mode, shape):
    x, shift, scale = noise(2, 3, 4, 5), noise(*shape), noise(*shape, seed=1)
    weights = [net.weights(value) for value in (shift, scale, np.full(shape, 2, np.float32))]
    layer = net.add_scale_nd(net.input(x), getattr(trt.ScaleMode, mode), *weights, 2)
    assert_close(net.run(layer), (x * scale + shift) ** 2)


@pytest.mark.parametrize(
    ("left", "right", "equation"),
    [
        ("TRANSPOSE", "TRANSPOSE", "bki,bjk->bij"),
        ("VECTOR", "NONE", "bk,bkj->bj"),
        ("NONE", "VECTOR", "bik,bk->bi"),
        ("VECTOR", "VECTOR", "bk,bk->b"),
    ],
)
@pytest.mark.parametrize("batch", [1, 2])
def test_matrix_operations(net, left, right, equation, batch):
    first, second = equation.split("->")[0].split(",")
    sizes = {"i": 3, "j": 4, "k": 5}
    a, b = noise(2, *map(sizes.get, first[1:])), noise(batch, *map(sizes.get, second[1:]), seed=1)
    operations = trt.MatrixOperation.__members__
    layer = net.add_matrix_multiply(net.input(a), operations[left], net.input(b), operations[right])
    assert_close(net.run(layer), np.einsum(equation, a, b))


@pytest.mark.parametrize(("operation", "expected"), [("MAX", [0, 3, 1]), ("MIN", [2, 1, 0])])
def test_top_k_takes_k_from_a_tensor_and_the_first_of_equals(net, operation, expected):
    x = np.array([[5, 0, -(2**31), 5]], np.int32)
    layer = net.add_topk(net.input(x), getattr(trt.TopKOperation, operation), 1, 0b10)
    layer.set_input(1, net.constant(3))
    values, indices = net.run(layer, layer.get_output(1))
    assert indices.tolist() == [expected]
    assert np.array_equal(values, x[:, expected])


@pytest.mark.parametrize("per_group", [False, True])
def test_both_versions_of_group_normalization(net, per_group):
    x, count = noise(2, 6, 3, 2), 2 if per_group else 6
    scale, bias = noise(1, count, 1, 1), noise(1, count, 1, 1, seed=1)
    add = net.add_normalization if per_group else net.add_normalization_v2
    layer = configured(add(net.input(x), net.constant(scale), net.constant(bias), 0b1100), num_groups=2, epsilon=0.5)
    per_channel = [value.ravel().repeat(6 // count) for value in (scale, bias)]
    assert_close(net.run(layer), onnx_op("GroupNormalization", x, *per_channel, num_groups=2, epsilon=0.5))


def test_local_response_with_a_strong_alpha(net):
    x = noise(1, 5, 2, 2)
    expected = onnx_op("LRN", x, size=3, alpha=2.0, beta=0.5, bias=1.5)
    assert_close(net.run(net.add_lrn(net.input(x), 3, 2.0, 0.5, 1.5)), expected)


def test_ragged_softmax(net):
    layer = net.add_ragged_softmax(net.input([[[1.0, 1, 9], [4, 9, 9]]]), net.input([[[2], [1]]]))
    assert net.run(layer).tolist() == [[[0.5, 0.5, 0], [1, 0, 0]]]


def test_linspace_from_attributes_keeps_large_integers(net):
    layer = configured(net.add_fill((2,), trt.FillOperation.LINSPACE, trt.int64), alpha=2**60, beta=1)
    assert net.run(layer).tolist() == [2**60, 2**60 + 1]


def test_linspace_from_tensors(net):
    layer = net.add_fill((1,), trt.FillOperation.LINSPACE, trt.float32)
    for index, value in enumerate([[2, 3], 0.5, [10.0, 1.0]]):
        layer.set_input(index, net.constant(value))
    assert net.run(layer).tolist() == [[0.5, 1.5, 2.5], [10.5, 11.5, 12.5]]
