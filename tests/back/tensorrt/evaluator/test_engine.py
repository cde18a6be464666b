import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from mo.back.tensorrt.evaluator import CannotEvaluate
from mo.back.tensorrt.evaluator.layer import KERNELS
from tests.back.tensorrt.evaluator.building import configured, noise, out, trt


def test_depth_is_not_limited_by_pythons_stack(net):
    depth = 2 * sys.getrecursionlimit()
    x, one = net.input(0), net.constant(1)
    for _ in range(depth):
        x = net.binary("SUM", x, one)
    assert net.run(x) == depth


def test_tensors_are_freed_after_their_last_use(net):
    value = noise(250_000)
    x = net.input(value)
    for _ in range(50):
        x = net.binary("MAX", x, x)
    tracemalloc.start()
    result = net.run(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(result, value)
    assert peak < 5 * value.nbytes


def test_an_output_may_also_feed_other_layers(net):
    x = net.input(2.0)
    square = net.binary("PROD", x, x)
    assert net.run(net.binary("PROD", square, square), square) == [16, 4]


def test_layers_need_not_be_added_in_order(net):
    x = net.input(3.0)
    negated = net.add_unary(x, trt.UnaryOperation.NEG)
    negated.set_input(0, net.binary("PROD", x, x))
    assert net.run(negated) == -9


@pytest.mark.parametrize(("dtype", "large"), [(np.float16, 2048), (ml_dtypes.bfloat16, 256)])
def test_every_layer_rounds_to_its_type(net, dtype, large):
    x = net.input(np.array([large], dtype))
    result = net.run(net.binary("SUB", net.binary("SUM", x, net.constant(np.ones(1, dtype))), x))
    assert result.dtype == dtype
    assert result == 0


@pytest.mark.parametrize("opaque", [None, np.ones(1, np.float32)])
def test_unreadable_weights_must_be_given_in_their_own_type(net, opaque):
    weights = net.constant(np.ones(1, ml_dtypes.bfloat16))
    net.opaque = {} if opaque is None else dict.fromkeys(net.opaque, opaque)
    with pytest.raises(CannotEvaluate, match=r"constant layer .* weights"):
        net.run(net.binary("SUM", weights, weights))


def test_readable_weights_come_from_tensorrt(net):
    layer = net.add_constant((1,), net.weights([1.0]))
    net.opaque[layer.name] = np.array([2], np.float32)
    assert net.run(layer) == 1


@pytest.mark.parametrize("feeds", [{}, {"input0": np.ones(3, np.float32)}, {"input0": np.ones(2, np.int32)}])
def test_feeds_must_fit(net, feeds):
    layer = net.add_identity(net.input([1.0, 2.0]))
    net.feeds = feeds
    with pytest.raises(CannotEvaluate, match="input 'input0'"):
        net.run(layer)


@pytest.mark.parametrize("wrong", [lambda layer, x: x[1:], lambda layer, x: x.astype(np.int32)])
def test_a_result_unlike_what_tensorrt_declares_is_refused(net, monkeypatch, wrong):
    monkeypatch.setitem(KERNELS, "IDENTITY", wrong)
    with pytest.raises(CannotEvaluate, match=r"identity layer 'copy': .* TensorRT declares float32\[2\]"):
        net.run(configured(net.add_identity(net.input([1.0, 2.0])), name="copy"))


def test_a_layer_that_tensorrt_rejects_is_named(net):
    layer = net.add_elementwise(net.input(noise(2)), net.input(noise(3)), trt.ElementWiseOperation.SUM)
    with pytest.raises(CannotEvaluate, match="elementwise layer 'add'"):
        net.run(configured(layer, name="add"))


def test_a_layer_that_these_feeds_break_is_named(net):
    layer = configured(net.add_shuffle(net.input(noise(5), dynamic=True)), reshape_dims=(2, -1), name="halve")
    with pytest.raises(CannotEvaluate, match="shuffle layer 'halve'"):
        net.run(layer)


def test_random_values_matter_only_where_they_reach_an_output(net):
    random = configured(net.add_fill((2,), trt.FillOperation.RANDOM_UNIFORM, trt.float32), name="dice")
    assert net.run(net.add_identity(net.input(1.0))) == 1
    with pytest.raises(CannotEvaluate, match="fill layer 'dice': its values are random"):
        net.run(random)


def test_a_layer_type_without_a_kernel_is_named(net):
    layer = net.add_moe(net.input(noise(1, 2, 4)), net.input([[[0], [0]]]), net.input(noise(1, 2, 1)))
    with pytest.raises(CannotEvaluate, match="moe layer 'experts': layers of this type"):
        net.run(configured(layer, name="experts"))


def test_assertions_are_checked(net):
    x = net.input(noise(3), dynamic=True)
    net.add_assertion(net.binary("EQUAL", out(net.add_shape(x)), net.constant(np.array([3]))), "three wanted")
    assert net.run(net.add_identity(x)).shape == (3,)
    net.feeds[x.name] = noise(4)
    with pytest.raises(CannotEvaluate, match="three wanted"):
        net.run(net.add_identity(x))
