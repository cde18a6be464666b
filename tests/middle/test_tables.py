import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared

ANCHORS = "Sqrt(Concat(Tile(row, [1,1000]), Tile(row * 2, [1,1000]), axis=1))"  # 16 KB


def model(table, rows):
    weight = np.random.default_rng(0).standard_normal((rows, 4000)).astype(np.float32)
    return spelled(f"float[1,{rows}] x", f"y = Tanh(x @ w) * {table}", w=weight, row=np.float32([[1, 4]]))


def test_a_table_that_is_small_beside_the_weights_is_stored():
    assert compiled_and_compared(model(ANCHORS, 128)).op_types == ["MatMul", "Tanh", "Mul"]


@pytest.mark.parametrize(("table", "rows"), [(ANCHORS, 64), ("Tile(row, [1,2000])", 128)])
def test_one_that_would_add_more_than_a_hundredth_or_that_one_op_makes_is_still_computed(table, rows):
    assert "Tile" in compiled_and_compared(model(table, rows)).op_types


def test_noise_is_no_table():
    assert "RandomUniformLike" in compiled(model(f"Sin(Cos(RandomUniformLike({ANCHORS})))", 256)).op_types


def test_angles_are_left_to_the_runtime():
    assert "Tile" in compiled_and_compared(model(f"Sin({ANCHORS} * 9000)", 128)).op_types


def test_disabling_fold_constants_turns_this_off_too():
    assert "Sqrt" in compiled(model("Exp(Tanh(Sqrt(2.0)))", 16), disable="fold_constants").op_types
