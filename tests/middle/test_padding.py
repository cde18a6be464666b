import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

SPATIAL = "0,0,1,0,0,0,1,2"


def op_types(reader, pad="Pad(x, p)", pads=SPATIAL, before=""):
    model = f"""g (float[n,2,5,7] x) => (y) <int64[8] p = {{{pads}}}, float one = {{1}}> {{
        {before} padded = {pad}
        y = {reader}
    }}"""
    return compiled_and_compared(model, weights={"w": (3, 2, 3, 3)}).op_types


@pytest.mark.parametrize(
    "reader",
    [
        "Conv(padded, w)",
        "Conv<pads=[1,0,2,0], strides=[2,2]>(padded, w)",
        'Conv<auto_pad="SAME_LOWER", strides=[2,2]>(padded, w)',
        "AveragePool<kernel_shape=[3,3]>(padded)",
    ],
)
def test_zero_padding_goes_into_its_reader(reader):
    assert op_types(reader) == [reader.split("<")[0].split("(")[0]]


@pytest.mark.parametrize(
    ("reader", "settings"),
    [
        ("Conv(padded, w)", {"pad": "Pad(x, p, one)"}),
        ("Conv(padded, w)", {"pad": 'Pad<mode="reflect">(x, p)'}),
        ("Conv(padded, w)", {"pads": "1,0,1,1,0,0,1,1"}),
        ("Conv(padded, w)", {"pads": "0,0,-1,1,0,0,1,1"}),
        ("MaxPool<kernel_shape=[3,3]>(padded)", {}),
        ("AveragePool<kernel_shape=[3,3], pads=[1,0,0,0]>(padded)", {}),
        ("AveragePool<kernel_shape=[2,2]>(padded)", {}),
        ("AveragePool<kernel_shape=[3,3], strides=[3,3], ceil_mode=1>(padded)", {}),
    ],
)
def test_other_padding_stays(reader, settings):
    assert op_types(reader, **settings)[0] == "Pad"


def test_zeros_never_win_a_max_pool_after_a_relu():
    assert op_types("MaxPool<kernel_shape=[3,3]>(padded)", "Pad(r, p)", before="r = Relu(x)") == ["Relu", "MaxPool"]


@pytest.mark.parametrize(("second", "count"), [("Pad(padded, p)", 1), ("Pad(padded, p, one)", 2)])
def test_pads_of_one_value_are_one(second, count):
    assert op_types(second) == ["Pad"] * count


def test_a_pool_keeps_the_pad_that_makes_an_empty_image_poolable():
    model = """g (float[1,2,h,w] x) => (y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
        padded = Pad(x, p)
        y = AveragePool<kernel_shape=[2,2]>(padded)
    }"""
    assert compiled_and_compared(model, sizes=(0, 3)).op_types == ["Pad", "AveragePool"]


@pytest.mark.parametrize(
    ("layer", "crop", "is_absorbed"),
    [
        ("Conv(x, w, pads=[2,2])", "[0], [-2], [2]", True),
        ("Conv(x, w, pads=[4,3], strides=[2])", "[1], [-1], [2]", True),
        ("ConvTranspose(x, w, strides=[2])", "[0], [-1], [2]", True),
        ("ConvTranspose(x, w, strides=[2], output_padding=[1])", "[1], [-1], [2]", True),
        ("Conv(x, w, pads=[1,1])", "[0], [-2], [2]", False),
        ("Conv(x, w, pads=[2,2])", "[0], [-1], [1]", False),
        ("Conv(x, w, pads=[2,2])", "[0], [-2], [2], [2]", False),
        ("Conv(Pad(x, [0,0,2,0,0,2], 1), w)", "[0], [-2], [2]", False),
    ],
)
@pytest.mark.parametrize("length", ["7", "8"])
def test_a_crop_becomes_padding(layer, crop, is_absorbed, length):
    model = spelled(f"float[N,3,{length}] x", f"y = Slice({layer}, {crop})", w=(3, 3, 3))
    assert ("Slice" not in compiled_and_compared(model).op_types) == is_absorbed


def test_a_crop_stays_where_it_may_leave_nothing():
    model = spelled("float[2,3,L] x", "y = Slice(Conv(x, w, pads=[2,2]), [0], [-2], [2])", w=(3, 3, 3))
    assert compiled_and_compared(model, sizes=(0, 3)).op_types == ["Conv", "Slice"]
    assert compiled_and_compared(model, input="x[2,3,1..9]").op_types == ["Conv"]


@pytest.mark.parametrize(("dtype", "expected"), [("int8", ["Abs", "Pad", "MaxPool"]), ("float", ["Abs", "MaxPool"])])
def test_the_lowest_integer_is_negative_even_after_abs(dtype, expected):
    model = spelled(f"{dtype}[1,1,4] x", "y = MaxPool(Pad(Abs(x), [0,0,1,0,0,1]), kernel_shape=[2])")
    x = np.array([[[-128, 1, 2, -128]]], np.int8 if dtype == "int8" else np.float32)
    assert compiled_and_compared(model, feeds=[{"x": x}]).op_types == expected
