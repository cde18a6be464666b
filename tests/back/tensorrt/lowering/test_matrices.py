import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import lowered


@pytest.mark.parametrize(("a", "b"), [((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((3, 4), (4,)), ((4,), (4,))])
def test_integer_products_are_exact_beyond_float32(a, b):
    rng = np.random.default_rng(0)
    feed = {"a": rng.integers(-(2**29), 2**29, a), "b": rng.integers(-(2**29), 2**29, b)}
    model = f"g (int64{list(a)} a, int64{list(b)} b) => (y) {{ y = MatMul(a, b) }}"
    assert "MatMul" not in lowered(model, feeds=[feed]).op_types


def test_a_product_of_floats_stays():
    assert lowered("g (float[2,2] a) => (y) { y = MatMul(a, a) }").op_types == ["MatMul"]


def test_determinants_that_need_a_pivot_or_are_zero():
    x = np.stack([np.random.default_rng(0).normal(size=(4, 4)), np.eye(4)[[1, 2, 3, 0]], np.ones((4, 4))])
    lowered("g (float[3,4,4] x) => (y) { y = Det(x) }", feeds=[{"x": x.astype(np.float32)}])
