import numpy as np
import pytest

from tests.support import compiled, compiled_and_compared


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("Add(x, z)", "Add(z, x)", 1),
        ("Sub(x, z)", "Sub(z, x)", 2),
        ("Softmax(x)", "Softmax<axis=-1>(x)", 1),
        ("Softmax(x)", "Softmax<axis=0>(x)", 2),
    ],
)
def test_only_equal_ops_merge(first, second, count):
    model = f"g (float[n,3] x, float[n,3] z) => (y) {{ a = {first}  b = {second}  y = Max(a, b) }}"
    assert len(compiled_and_compared(model).op_types) == count + 1


def test_random_ops_do_not_merge():
    model = "g (float[3] x) => (y) { a = RandomUniformLike(x)  b = RandomUniformLike(x)  y = Sub(a, b) }"
    assert compiled(model).op_types == ["RandomUniformLike", "RandomUniformLike", "Sub"]


@pytest.mark.parametrize(("last", "count"), [(1, 1), (2, 2)])
def test_weights_merge_only_if_equal_to_the_last_element(last, count):
    a, b = np.ones((40, 40), np.float32), np.ones((40, 40), np.float32)
    b[-1, -1] = last
    model = "g (float[2,40] x) => (y) { h = MatMul(x, a)  r = Tanh(h)  y = MatMul(r, b) }"
    assert len(compiled_and_compared(model, weights={"a": a, "b": b}).proto.graph.initializer) == count
