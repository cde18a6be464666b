import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import lowered


@pytest.mark.parametrize(("a", "b"), [((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((3, 4), (4,)), ((4,), (4,))])
def test_integer_products_are_exact_beyond_float32(a, b):
    rng = np.random.default_rng(0)
    feed = {"a": rng.integers(-(2**29), 2**29, a), "b": rng.integers(-(2**29), 2**29, b)}
    model = f"g (int64{list(a)} a, int64{list(b)} b) => (y) {{ y = MatMul(a, b) }}"
    assert "MatMul" not in lowered(model, feeds=[feed], on_runtime=False).op_types


def test_a_product_of_floats_stays():
    assert lowered("g (float[2,2] a) => (y) { y = MatMul(a, a) }").op_types == ["MatMul"]


def test_determinants_that_need_a_pivot_or_are_zero():
    x = np.stack([np.random.default_rng(0).normal(size=(4, 4)), np.eye(4)[[1, 2, 3, 0]], np.ones((4, 4))])
    lowered("g (float[3,4,4] x) => (y) { y = Det(x) }", feeds=[{"x": x.astype(np.float32)}])


@pytest.mark.parametrize(
    ("equation", "operands"), [("...ii->...i", "a"), ("bii,bij", "a, a"), ("bij,bjk,ckk->ic", "a, a, a")]
)
def test_diagonals_and_three_operands(equation, operands):
    lowered(f'g (float[2,3,3] a) => (y) {{ y = Einsum<equation="{equation}">({operands}) }}')


def test_gemm_of_a_vector_gives_a_vector():
    model = "g (float[3] a, float[2,3] b) => (y) { y = Gemm<transB=1>(a, b) }"
    lowered(model, opset=29, oracle=lambda a, b: [b @ a], on_runtime=False)
