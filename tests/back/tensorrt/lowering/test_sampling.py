import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import assert_refused, lowered

BOXES = {
    "boxes": np.array([[0, 0, 9, 9], [-6, 3.3, 4, 30], [5, 5, 5.5, 5.2]], np.float32),
    "images": np.array([1, 0, 1]),
}


def roi_align(attributes):
    return f"""g (float[2,3,H,7] x) => (y) {{
        y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {attributes}>(x, boxes, images)
    }}"""


@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_boxes_inside_and_outside_the_image(mode, coordinates):
    model = roi_align(f'sampling_ratio=2, mode="{mode}", coordinate_transformation_mode="{coordinates}"')
    lowered(model, BOXES, opset=16)


def test_a_number_of_samples_that_depends_on_the_box_is_refused():
    assert_refused(roi_align("sampling_ratio=0"), "RoiAlign", BOXES)


def test_deformable_convolution_with_groups_and_a_mask():
    model = """g (float[2,4,5,6] x, float[2,24,3,4] offsets, float[2,12,3,4] mask) => (y) {
        y = DeformConv<group=2, offset_group=2, strides=[2,1], dilations=[1,2], pads=[1,1,0,1]>(x, w, offsets, b, mask)
    }"""
    lowered(model, {"w": (6, 2, 2, 3), "b": (6,)}, build=True)
