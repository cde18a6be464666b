import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared


def result_of(inputs, formula, sizes=(2, 4), **weights):
    return compiled_and_compared(spelled(inputs, formula, **weights), sizes=sizes)


def test_tiling_both_axes_is_one_resize():
    formula = """a = Reshape(Tile(Unsqueeze(x, [2]), [1,1,2,1,1]), [-1,6,4,5])
                 y = Reshape(Tile(Unsqueeze(a, [3]), [1,1,1,3,1]), [-1,6,12,5])"""
    result = result_of("float[N,3,4,5] x", formula)
    assert result.op_types == ["Resize"]
    assert result.op("Resize").inputs[2].value.tolist() == [1, 2, 3, 1]


def test_expanding_both_axes_is_one_resize():
    formula = "y = Reshape(Expand(Unsqueeze(x, [3,5]), [1,1,1,2,1,2]), [-1,3,8,10])"
    assert result_of("float[N,3,4,5] x", formula).op_types == ["Resize"]


def test_repeating_heads_is_a_gather():
    formula = "y = Reshape(Expand(Unsqueeze(x, [2]), [1,1,3,1,1]), [0,6,4,5])"
    assert result_of("float[N,2,4,5] x", formula).op_types == ["Gather"]


def test_tiling_an_axis_that_is_not_new_is_left():
    formula = "y = Reshape(Tile(Unsqueeze(x, [2]), [1,1,1,2,1]), [-1,3,8,5])"
    assert "Resize" not in result_of("float[N,3,4,5] x", formula).op_types


@pytest.mark.parametrize(
    ("parts", "order", "whole", "fused"),
    [
        ("[0,4,6,2,2,3]", "[0,1,3,2,4,5]", "[0,8,12,3]", "DepthToSpace"),
        ("[0,4,6,3,2,2]", "[0,1,4,2,5,3]", "[0,8,12,3]", "DepthToSpace"),
        ("[0,2,2,3,2,12]", "[0,1,3,2,4,5]", "[0,2,3,48]", "SpaceToDepth"),
        ("[0,4,6,2,2,3]", "[0,1,4,2,3,5]", "[0,8,12,3]", None),
        ("[0,4,6,2,2,3]", "[0,1,3,2,4,5]", "[0,12,8,3]", None),
    ],
)
def test_channels_last_shuffles(parts, order, whole, fused):
    formula = f"""a = Reshape(Relu(Transpose(x, perm=[0,2,3,1])), {parts})
                  y = Transpose(Reshape(Transpose(a, perm={order}), {whole}), perm=[0,3,1,2])"""
    result = result_of("float[N,12,4,6] x", formula)
    assert result.op_types == ["Relu", fused] if fused else not result.fired("fuse_channels_last_shuffle")


@pytest.mark.parametrize(("parts", "is_fused"), [("[0,3,2,2,3,2]", True), ("[0,3,3,2,2,2]", False)])
def test_pixel_unshuffle(parts, is_fused):
    formula = f"y = Reshape(Transpose(Reshape(x, {parts}), perm=[0,1,3,5,2,4]), [0,12,2,3])"
    assert (result_of("float[N,3,4,6] x", formula).op_types == ["SpaceToDepth", "Gather"]) == is_fused


def test_pixel_unshuffle_of_dynamic_sizes_needs_no_shape_arithmetic():
    formula = """s = Shape(x); h = Slice(s, [2], [3]) / [2]; w = Slice(s, [3], [4]) / [2]
                 a = Transpose(Reshape(x, Concat([0,3], h, [2], w, [2], axis=0)), perm=[0,1,3,5,2,4])
                 y = Reshape(a, Concat([0,12], h, w, axis=0))"""
    assert result_of("float[N,3,H,W] x", formula).op_types == ["SpaceToDepth", "Gather"]


@pytest.mark.parametrize(("attributes", "is_fused"), [("", True), ("pads=[1,0,1,0]", True), ("strides=[2,2]", False)])
def test_space_to_batch_around_a_convolution(attributes, is_fused):
    formula = f"""a = Transpose(SpaceToDepth(Transpose(x, perm=[1,0,2,3]), blocksize=2), perm=[1,0,2,3])
                  c = Transpose(Conv(a, w, b, {attributes}), perm=[1,0,2,3])
                  y = Transpose(DepthToSpace(c, blocksize=2), perm=[1,0,2,3])"""
    assert (result_of("float[N,3,8,10] x", formula, w=(4, 3, 3, 3), b=(4,)).op_types == ["Conv"]) == is_fused


@pytest.mark.parametrize(("order", "is_fused"), [("[2,3,0,4,1,5]", True), ("[2,0,3,4,1,5]", False)])
def test_space_to_batch_spelled_with_reshapes(order, is_fused):
    formula = f"""a = Transpose(Reshape(x, [-1,4,2,5,3,3]), perm=[2,4,0,1,3,5])
                  c = Transpose(Conv(Transpose(Reshape(a, [-1,4,5,3]), perm=[0,3,1,2]), w), perm=[0,2,3,1])
                  y = Reshape(Transpose(Reshape(c, [2,3,-1,2,3,4]), perm={order}), [-1,4,9,4])"""
    result = result_of("float[N,8,15,3] x", formula, w=(4, 3, 3, 3))
    assert (result.op_types == ["Transpose", "Conv", "Transpose"]) == is_fused


@pytest.mark.parametrize(("length", "is_fused"), [("1..50000", True), ("1..60000", False), ("?", False)])
def test_a_signal_that_may_outgrow_float32_is_not_resized(length, is_fused):
    model = spelled("float[1,1,L] x", "y = Reshape(Tile(Unsqueeze(x, [3]), [1,1,1,300]), [0,0,-1])")
    assert ("Resize" in compiled_and_compared(model, input=f"x[1,1,{length}]").op_types) == is_fused


def test_two_resizes_that_outgrow_float32_together_are_not_one():
    formula = """a = Reshape(Tile(Unsqueeze(x, [3]), [1,1,1,300]), [0,0,-1])
                 y = Reshape(Tile(Unsqueeze(a, [3]), [1,1,1,300]), [0,0,-1])"""
    result = compiled_and_compared(spelled("float[1,1,L] x", formula), sizes=(2,), input="x[1,1,1..200]")
    assert (result.op("Resize").inputs[2].value.tolist(), "Tile" in result.op_types) == ([1, 1, 300], True)
