import numpy as np
import pytest

from mo.back.tensorrt.capabilities import TensorRTCapabilities
from mo.driver.compilation import compile_model
from mo.options import Options
from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds
from tests.support import parse

TRANSFORMATIONS = "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_by_scales_and_to_sizes(mode):
    forms = [f'Resize<mode="{mode}", coordinate_transformation_mode="{each}", axes=[2,3]>' for each in TRANSFORMATIONS]
    lines = [form + arguments for form in forms for arguments in ("(x, , scales)", "(x, , , sizes)")]
    model = all_of("float[N,2,H,W] x", *lines, constants="float[2] scales = {2, 3}, int64[2] sizes = {1, 9}")
    assert layer_kinds(built_and_compared(model, sizes=(5, 7)))["RESIZE"] == len(lines)


@pytest.mark.parametrize(
    ("shape", "scales", "mode"),
    [
        ("N,H,W,3", [1, 2, 2, 1], "linear"),
        ("N,3,L", [1, 1, 2], "nearest"),
        ("H,W", [2, 3], "cubic"),
        ("L", [2], "nearest"),
    ],
)
def test_resize_of_other_axes_and_ranks(shape, scales, mode):
    model = all_of(f"float[{shape}] x", f'Resize<mode="{mode}">(x, , scales)')
    built_and_compared(model, weights={"scales": np.array(scales, np.float32)})


def test_resize_to_the_shape_of_another_input():
    line = 'a = Shape<end=2>(x); b = Shape(z); s = Concat<axis=0>(a, b); Resize<mode="linear">(x, , , s)'
    built_and_compared(all_of("float[N,2,3,4] x, float[H,W] z", line))


@pytest.mark.parametrize(("length", "is_exact"), [(4, True), (5, False), ("L", False)])
def test_a_scale_that_leaves_a_fraction_is_an_obstacle(length, is_exact):
    model = all_of(f"float[1,{length}] x", 'Resize<mode="linear">(x, , s)', constants="float[2] s = {1, 1.5}")
    (resize,) = compile_model(parse(model), Options()).model.graph.ops
    assert TensorRTCapabilities(resize.graph.model).is_legal(resize) == is_exact


def test_grid_sample():
    forms = [
        (mode, outside) for mode in ("linear", "nearest", "cubic") for outside in ("zeros", "border", "reflection")
    ]
    lines = [
        f'GridSample<mode="{a}", padding_mode="{b}", align_corners={at % 2}>(x, grid)'
        for at, (a, b) in enumerate(forms)
    ]
    rng = np.random.default_rng(0)
    feed = {"x": rng.random((1, 2, 4, 5), np.float32), "grid": rng.uniform(-1, 1, (1, 3, 3, 2)).astype(np.float32)}
    built_and_compared(all_of("float[1,2,4,5] x, float[1,3,3,2] grid", *lines), opset=20, feeds=[feed])


def nearest(length, operands, coordinates="asymmetric", rounding="floor"):
    attributes = f'coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}"'
    return all_of(f"float[1,1,{length}] x", f"Resize<{attributes}>(x, , {operands})")


def ramps(*lengths):
    return [{"x": np.arange(length, dtype=np.float32)[None, None]} for length in lengths]


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize(
    "coordinates", ["asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
)
def test_nearest_resize_takes_the_pixels_of_onnx_runtime(coordinates, rounding):
    for old, new in ((8, 28), (14, 46), (26, 22), (2, 82), (7, 1), (6, 12)):
        model, weights = nearest(old, ", s", coordinates, rounding), {"s": np.array([1, 1, new])}
        built_and_compared(model, weights=weights, feeds=ramps(old), build=False)


@pytest.mark.parametrize("lengths", [(8,), (3, 40)])
@pytest.mark.parametrize(("scale", "is_layer"), [(2, True), (3, True), (41, False), (55, False)])
def test_nearest_resize_is_a_layer_only_for_scales_at_which_that_is_exact(lengths, scale, is_layer):
    weights = {"s": np.array([1, 1, scale], np.float32)}
    network = built_and_compared(nearest("L", "s"), weights=weights, feeds=ramps(*lengths), build=scale == 55)
    assert ("RESIZE" in layer_kinds(network)) == is_layer


@pytest.mark.parametrize(("new", "is_layer"), [(16, True), (82, False)])
def test_nearest_resize_to_a_fixed_size_is_checked_at_every_length_in_range(new, is_layer):
    weights = {"s": np.array([1, 1, new])}
    network = built_and_compared(nearest("L", ", s"), weights=weights, feeds=ramps(1, 2, 4), build=False)
    assert ("RESIZE" in layer_kinds(network)) == is_layer
