import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

BATCHES = "y = Reshape(Reshape(a, [-1,5,3]) @ Reshape(b, [-1,3,5]), [-1,4,5,5])"
HEADS = "y = Reshape(Gemm(Reshape(a, [-1,3]), w, transB=1), Concat(Shape(a, end=3), [2,3], axis=0))"
SWAPPED = "y = Transpose(Transpose(a, perm=[0,1,3,2]) @ Transpose(b, perm=[0,1,3,2]), perm=[0,1,3,2])"


def op_types(formula, outputs="y"):
    model = spelled("float[2,4,5,3] a, float[2,4,3,5] b", formula, outputs=outputs, w=(6, 3), c=(2, 3), d=(5, 1, 1))
    return compiled_and_compared(model).op_types


@pytest.mark.parametrize(
    ("formula", "left"),
    [
        (BATCHES, ["MatMul"]),
        (HEADS, ["MatMul", "Reshape"]),
        (HEADS.replace("y =", "h =") + "; y = (h + c) * 0.3", ["MatMul", "Add", "Reshape"]),
        (SWAPPED, ["MatMul"]),
    ],
)
def test_a_product_is_unwrapped(formula, left):
    assert op_types(formula) == left


def test_batches_that_broadcast_keep_their_reshapes():
    formula = "y = Reshape(Reshape(a, [1,40,3]) @ Reshape(b, [-1,3,5]), [2,4,40,5])"
    assert op_types(formula).count("Reshape") == 3


def test_heads_that_take_in_rows_keep_the_matrix():
    assert "Gemm" in op_types("y = Reshape(Gemm(Reshape(a, [-1,3]), w, transB=1), [2,2,10,2,3])")


def test_a_bias_for_each_row_stays_after_the_split():
    assert op_types(HEADS.replace("y =", "h =") + "; y = h + d") == ["MatMul", "Reshape", "Add"]


def test_another_transpose_of_a_product_stays():
    assert "Transpose" in op_types(SWAPPED.replace("), perm=[0,1,3,2])", "), perm=[1,0,3,2])"))


@pytest.mark.parametrize(("last", "left"), [("[2,5,12]", 2), ("[2,5,4,3]", 1)])
def test_unit_axes_around_a_transpose_are_dropped(last, left):
    assert len(op_types(f"y = Reshape(Transpose(Unsqueeze(a, [1]), perm=[0,3,1,2,4]), {last})")) == left


def test_reshapes_that_do_more_than_add_unit_axes_stay():
    formula = "y = Reshape(Transpose(Reshape(a, [2,1,2,2,15]), perm=[0,3,1,2,4]), [2,60])"
    assert op_types(formula) == ["Reshape", "Transpose", "Reshape"]


@pytest.mark.parametrize(("last", "is_bare"), [("[2,4,3,5]", True), ("[2,4,5,3]", False)])
def test_matrices_are_transposed_in_their_batches(last, is_bare):
    model = spelled("float[2,4,5,3] a", f"y = Reshape(Transpose(Reshape(a, [8,5,3]), perm=[0,2,1]), {last})")
    assert (compiled_and_compared(model, disable="choose_layout").op_types == ["Transpose"]) == is_bare
