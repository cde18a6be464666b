import numpy as np
import pytest

from tests.support import compiled_and_compared


@pytest.mark.parametrize(("last", "expected"), [(1, ["Softmax"]), (0, ["Add", "Softmax"])])
def test_a_large_constant_mask_is_dropped_if_it_hides_nothing(last, expected):
    model = """g (float[2,400,400] x) => (y) <int64[3] size = {2,400,400}, float one = {1}, float low = {-9}> {
        wide = Expand(seen, size)
        hidden = Sub(one, wide)
        is_hidden = Cast<to=9>(hidden)
        mask = Where(is_hidden, low, hidden)
        masked = Add(x, mask)
        y = Softmax(masked)
    }"""
    seen = np.array([1] * 399 + [last], np.float32)
    assert compiled_and_compared(model, weights={"seen": seen}, sizes=[1]).op_types == expected


@pytest.mark.parametrize(
    ("mask", "is_dropped"),
    [(np.zeros((3, 3), np.float32), True), (np.ones((3, 3), bool), True), (np.eye(3, dtype=bool), False)],
)
def test_attention_loses_a_mask_that_hides_nothing(mask, is_dropped):
    model = "g (float[1,2,3,4] x) => (y) { y = Attention(x, x, x, mask) }"
    attention = compiled_and_compared(model, 23, {"mask": mask}).op("Attention")
    assert (attention.input(3) is None) == is_dropped
