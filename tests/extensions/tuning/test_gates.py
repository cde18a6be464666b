import pytest

from .applying import applied

MEAN = "g (%s[N,4,5,W] x) => (y) { y = ReduceMean<axes=%s, keepdims=%d>(x) }"


@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_spatial_mean_is_a_pool(keepdims):
    result = applied("pool_spatial_mean", (MEAN % ("float", [-1, 2], keepdims)).replace("W", "3"))
    assert result.op_types[0] == "GlobalAveragePool"


@pytest.mark.parametrize(
    "model", [(MEAN % ("float", [1, 2], 1)).replace("W", "3"), (MEAN % ("double", [2, 3], 1)).replace("W", "3")]
)
def test_other_means_are_left(model):
    assert applied("pool_spatial_mean", model).op_types == ["ReduceMean"]


@pytest.mark.parametrize("product", ["Mul(x, gate)", "Mul(gate, x)"])
@pytest.mark.parametrize("opset", [11, 17])
def test_a_gate_is_resized(product, opset):
    model = "g (float[N,8,7,3] x) => (y) { m = ReduceMean<axes=[2,3]>(x) c = Conv(m, w) gate = Sigmoid(c) y = %s }"
    result = applied("enlarge_gate", model % product, {"w": (8, 8, 1, 1)}, source_opset=opset)
    assert result.op_types == ["GlobalAveragePool", "Conv", "Sigmoid", "Resize", "Mul"]


def test_a_gate_from_elsewhere_enters_the_blocked_layout_by_a_pool():
    model = "g (float[2,8,7,3] x, float[2,8,1,1] gate) => (y) { y = Mul(x, gate) }"
    assert applied("enlarge_gate", model).op_types == ["AveragePool", "Resize", "Mul"]


@pytest.mark.parametrize("gate", ["2,1,7,3", "2,8,7,1", "1,8,1,1", "2,1,1,1"])
def test_other_broadcasts_are_left(gate):
    model = f"g (float[2,8,7,3] x, float[{gate}] gate) => (y) {{ y = Mul(x, gate) }}"
    assert applied("enlarge_gate", model).op_types == ["Mul"]
