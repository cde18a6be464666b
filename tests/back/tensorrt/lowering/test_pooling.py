import itertools

import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import assert_refused, lowered

WINDOW = "kernel_shape=[2,3], strides=[2,1], dilations=[2,2], pads=[1,0,1,2]"


@pytest.mark.parametrize(
    ("op", "ceil_mode"),
    [*itertools.product(["MaxPool<", "AveragePool<", "LpPool<p=3,"], [0, 1]), ("AveragePool<count_include_pad=1,", 0)],
)
def test_dilated_windows(op, ceil_mode):
    result = lowered(f"g (float[2,2,H,7] x) => (y) {{ y = {op}{WINDOW}, {ceil_mode=}>(x) }}")
    assert not any("Pool" in op_type for op_type in result.op_types)


def test_an_average_that_runtimes_disagree_on_is_refused():
    model = f"g (float[2,2,6,7] x) => (y) {{ y = AveragePool<{WINDOW}, ceil_mode=1, count_include_pad=1>(x) }}"
    assert_refused(model, "AveragePool")


@pytest.mark.parametrize("storage_order", [0, 1])
def test_the_first_of_equal_maxima_gives_the_index(storage_order):
    model = f"g (float[2,2,6,7] x) => (y, i) {{ y, i = MaxPool<{WINDOW}, {storage_order=}>(x) }}"
    feed = {"x": np.random.default_rng(0).integers(-3, 0, (2, 2, 6, 7)).astype(np.float32)}
    lowered(model, feeds=[feed], build=True)


def test_a_plain_pool_stays():
    assert lowered("g (float[1,2,6,6] x) => (y) { y = MaxPool<kernel_shape=[2,2]>(x) }").op_types == ["MaxPool"]


def test_bytes_are_pooled_as_floats():
    feed = {"x": np.random.default_rng(0).integers(-128, 128, (1, 2, 4, 4), np.int8)}
    result = lowered("g (int8[1,2,4,4] x) => (y) { y = MaxPool<kernel_shape=[2,2]>(x) }", feeds=[feed])
    assert "MaxPool" in result.op_types


def test_unpooling_puts_the_maxima_back():
    model = """g (float[N,2,4,6] x) => (y) {
        pooled, places = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(pooled, places)
    }"""
    lowered(model, build=True)


def test_overlapping_columns_add_up():
    model = """g (float[N,12,10] x) => (y) <int64[2] image = {5,6}, int64[2] block = {2,3}> {
        y = Col2Im<strides=[3,1], dilations=[2,1], pads=[1,1,0,0]>(x, image, block)
    }"""
    assert "Col2Im" not in lowered(model).op_types
