import numpy as np
import pytest

from tests.support import compiled, parse


@pytest.mark.parametrize(("bias", "expected"), [([2e-6, -3e-6], "float16"), ([1e-10, 1e-10], "float")])
def test_a_bias_near_zero_is_narrowed_but_an_epsilon_is_not(bias, expected):
    text = "g (float[4,3,8] x) => (y) { p = MatMul(x, w) s = Add(p, b) y = Tanh(s) }"
    model = parse(text, weights={"w": (8, 2), "b": np.float32(bias)})
    assert compiled(model, precision="fp16").op("Add").output.dtype.name == expected
