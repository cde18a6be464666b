import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

WEIGHTED = "o = 1 + ConstantOfShape(Shape(x)); n = ReduceSum(o, [1]); y = Where(Equal(n, 0), 0, ReduceSum(x, [1]) / n)"
KERAS_LAYER_NORM = """
    g = Reshape(x, [1,-1,6,1]); n = ReduceProd(Slice(Shape(x), [0], [2]))
    m = ReduceMean(g, [0,2,3]); v = ReduceSumSquare(g - m, [0,2,3], keepdims=0) / 6
    t = BatchNormalization(g, Expand(1, n), Expand(0, n), Squeeze(m, [0,2,3]), v, epsilon=0.01)
    y = Reshape(t, Shape(x)) * s + b
"""


def op_types(formula, **keywords):
    return compiled_and_compared(spelled("float[N,T,6] x", formula, 18, s=(6,), b=(6,)), **keywords).op_types


@pytest.mark.parametrize("formula", ["y = ReduceSum(x, [2]) / 6", f"y = {1 / 6} * ReduceSum(x, [-1], keepdims=0)"])
def test_a_sum_over_its_count_is_a_mean(formula):
    assert op_types(formula) == ["ReduceMean"]


def test_a_sum_with_weights_of_one_is_a_mean_even_of_nothing():
    feeds = [{"x": np.arange(12 * length, dtype=np.float32).reshape(2, length, 6)} for length in (3, 0)]
    assert op_types(WEIGHTED, feeds=feeds) == ["ReduceMean"]


@pytest.mark.parametrize(
    "formula",
    [
        "y = ReduceSum(x, [2]) / 5",
        "y = ReduceSum(x, [1]) / 6",
        WEIGHTED.replace("1 +", "2 +"),
        WEIGHTED.replace("(o, [1])", "(o, [1,2])"),
    ],
)
def test_another_divisor_stays(formula):
    assert "ReduceMean" not in op_types(formula)


def test_a_normalization_of_sums_is_fused():
    formula = "c = x - ReduceSum(x, [2]) / 6; y = c / Sqrt(ReduceSum(c * c, [2]) / 6 + 0.01) * s + b"
    assert op_types(formula) == ["LayerNormalization"]


def test_a_batch_normalization_of_rows_is_a_layer_normalization():
    assert op_types(KERAS_LAYER_NORM) == ["LayerNormalization"]


@pytest.mark.parametrize(("old", "new"), [("/ 6", "/ 5"), ("Expand(1,", "Expand(2,")])
def test_other_statistics_stay(old, new):
    assert "BatchNormalization" in op_types(KERAS_LAYER_NORM.replace(old, new))


def test_rows_of_another_length_keep_their_reshapes():
    formula = "g = Reshape(x, [-1,3]); c = g - ReduceMean(g, [1]); t = c / Sqrt(ReduceMean(c * c, [1]) + 0.01);"
    assert op_types(formula + "y = Reshape(t, Shape(x))").count("Reshape") == 2
