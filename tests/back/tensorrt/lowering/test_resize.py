import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import lowered

MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"]


def resize(attributes, shape="1,2,H,7", operands='x, "", scales'):
    return f"g (float[{shape}] x) => (y) {{ y = Resize<{attributes}>({operands}) }}"


def scales(*values):
    return {"scales": np.array([1, 1, *values], np.float32)}


@pytest.mark.parametrize("coordinates", MODES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_positions_follow_the_scale_where_the_length_is_rounded(mode, coordinates):
    lowered(resize(f'mode="{mode}", coordinate_transformation_mode="{coordinates}"'), scales(0.63, 1.7))


@pytest.mark.parametrize("mode", ['mode="linear"', 'mode="cubic"'])
def test_antialiasing(mode):
    model = resize(f"{mode}, antialias=1, exclude_outside=1", "1,2,16,7")
    assert "Resize" not in lowered(model, scales(0.3, 1.5), build=True).op_types


def test_a_crop_that_reaches_outside():
    attributes = 'mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0'
    weights = {"roi": np.array([0, 0, 0.2, -0.3, 1, 1, 1.4, 0.8], np.float32), "sizes": np.array([1, 2, 5, 4])}
    lowered(resize(attributes, operands='x, roi, "", sizes'), weights)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_keeping_the_aspect_ratio(policy):
    attributes = f'mode="linear", axes=[3,2], keep_aspect_ratio_policy="{policy}"'
    lowered(resize(attributes, "1,2,5,7", 'x, "", "", sizes'), {"sizes": np.array([9, 9])})


def test_doubling_stays_one_layer():
    assert lowered(resize('mode="linear"'), scales(2, 2)).op_types == ["Resize"]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
@pytest.mark.parametrize(
    ("shape", "factors"),
    [
        ((1, 2, 6, 7), (1, 1, 2, 2)),
        ((1, 2, 6, 7), (1, 1, 3, 1.7)),
        ((1, 2, 6, 7), (1, 1, 1, 3)),
        ((1, 6, 7, 3), (1, 3, 0.7, 1)),
        ((1, 1, 3, 4, 5), (1, 1, 3, 1.5, 3)),
    ],
)
def test_integers_are_interpolated_as_onnx_runtime_does(dtype, shape, factors):
    model = f'g ({dtype}[{",".join(map(str, shape))}] x) => (y) {{ y = Resize<mode="linear">(x, "", s) }}'
    noise = np.random.default_rng(0).integers(-128, 128, shape).astype(dtype)
    feeds = [{"x": noise}, {"x": np.full(shape, 119, dtype)}]
    lowered(model, {"s": np.array(factors, np.float32)}, feeds, build=dtype == "uint8")


def test_bytes_of_a_dynamic_size_are_interpolated():
    lowered('g (uint8[1,2,H,7] x) => (y) { y = Resize<mode="linear">(x, "", scales) }', scales(3, 2), build=True)
