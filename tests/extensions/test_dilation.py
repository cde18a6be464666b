"""SpaceToBatch and BatchToSpace as tf2onnx writes them for sizes that are known only at run time."""

import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

SEQUENCE = """
    n = Slice(Shape(x), [1], [2]); r = [2] - (n - n / [2] * [2]); c = r - r / [2] * [2]
    pads = Reshape(Transpose(Pad(Unsqueeze(Concat([2], c + [2], axis=0), [0]), [1,0,1,0])), [-1])
    p = Pad(x, pads); rows = Slice(Shape(p), [1], [2]) / [2]
    t = Transpose(Reshape(p, Concat([-1], rows, [2,3], axis=0)), perm=[2,0,1,3])
    b = Reshape(t, Concat([-1], rows, [3], axis=0))
    v = Squeeze(Transpose(Conv(Transpose(Unsqueeze(b, [1]), perm=[0,3,1,2]), w), perm=[0,2,3,1]), [1])
    m = Slice(Shape(v), [1], [2])
    u = Transpose(Reshape(v, Concat([2,-1], m, [4], axis=0)), perm=[1,2,0,3])
    y = Slice(Reshape(u, Concat([-1], m * [2], [4], axis=0)), [0], m * [2] - c, [1])
"""
IMAGE = """
    n = Slice(Shape(x), [2], [4]); r = [2] - (n - n / [2] * [2]); h, v = Split(r - r / [2] * [2])
    p = Pad(x, Concat([0,0,2,2,0,0], h + [2], v + [2], axis=0))
    b = Transpose(SpaceToDepth(Transpose(p, perm=[1,0,2,3]), blocksize=2), perm=[1,0,2,3])
    u = Transpose(DepthToSpace(Transpose(Conv(b, w), perm=[1,0,2,3]), blocksize=2), perm=[1,0,2,3])
    i = Equal(h, [0]); j = Equal(v, [0])
    bottom = h * -Cast(Not(i), to=7) + [2147483647] * Cast(i, to=7)
    right = v * -Cast(Not(j), to=7) + [2147483647] * Cast(j, to=7)
    y = Slice(u, [0,0], Concat(bottom, right, axis=0), [2,3])
"""


def op_types(inputs, formula, weight, outputs="y"):
    return compiled_and_compared(spelled(inputs, formula, outputs=outputs, w=weight), sizes=(5, 6)).op_types


def test_a_sequence_of_any_length_gets_one_padded_convolution():
    assert op_types("float[N,T,3] x", SEQUENCE, (4, 3, 1, 3)) == ["Transpose", "Conv", "Transpose"]


def test_blocks_that_are_read_elsewhere_stay():
    assert op_types("float[N,T,3] x", SEQUENCE, (4, 3, 1, 3), "y, v").count("Conv") == 1


def test_blocks_that_are_put_back_in_another_order_stay():
    formula = SEQUENCE.replace("[1,2,0,3]", "[1,0,2,3]")
    assert "Reshape" in op_types("float[N,T,3] x", formula, (4, 3, 1, 3))


def test_an_image_of_any_size_gets_one_padded_convolution():
    assert op_types("float[N,3,H,W] x", IMAGE, (4, 3, 3, 3)) == ["Conv"]


@pytest.mark.parametrize(("old", "new"), [("2147483647", "3"), ("i = Equal(h,", "h2 = h - [1]; i = Equal(h2,")])
def test_another_crop_stays(old, new):
    assert "Slice" in op_types("float[N,3,H,W] x", IMAGE.replace(old, new), (4, 3, 3, 3))
