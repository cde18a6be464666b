"""Slices, shuffles, indexing, interpolation and box selection, in the modes that the parser's networks leave out."""

import numpy as np
import pytest

from mo.back.tensorrt.evaluator import CannotEvaluate
from tests.back.tensorrt.evaluator.building import assert_close, configured, noise, onnx_op, trt


@pytest.mark.parametrize(
    ("mode", "numpy_mode"), [("WRAP", "wrap"), ("CLAMP", "edge"), ("REFLECT", "reflect"), ("FILL", "constant")]
)
def test_slices_far_outside_the_input(net, mode, numpy_mode):
    x = noise(3, 1)
    layer = configured(net.add_slice(net.input(x), (9, -2), (6, 5), (-3, 1)), mode=getattr(trt.SampleMode, mode))
    assert_close(net.run(layer), np.pad(x, [(6, 7), (2, 2)], numpy_mode)[::-3])


def test_slice_tensors_override_attributes(net):
    layer = configured(net.add_slice(net.input([[1, 2, 3], [4, 5, 6]]), (0,), (1,), (1,)), mode=trt.SampleMode.FILL)
    for index, value in enumerate([[2], [3], [-2], 9, [1]], 1):
        layer.set_input(index, net.constant(value))
    assert net.run(layer).tolist() == [[3, 1, 9], [6, 4, 9]]


def test_slice_with_axes_and_a_stride_of_zero(net):
    layer = configured(net.add_slice(net.input([[1, 2], [3, 4]]), (1,), (3,), (0,)), axes=(1,))
    assert net.run(layer).tolist() == [[2, 2, 2], [4, 4, 4]]


def test_a_strict_slice_out_of_bounds_is_refused(net):
    with pytest.raises(CannotEvaluate, match="from 1 to 3 on axis 0"):
        net.run(net.add_slice(net.input(noise(3), dynamic=True), (1,), (3,), (1,)))


def test_shuffle_copies_zeros_from_the_transposed_input(net):
    x = noise(2, 3, 4)
    layer = net.add_shuffle(net.input(x))
    configured(layer, first_transpose=(2, 0, 1), reshape_dims=(0, -1), second_transpose=(1, 0))
    assert_close(net.run(layer), x.reshape(6, 4))


@pytest.mark.parametrize("batch", [1, 2])
def test_gather_with_an_elementwise_axis(net, batch):
    data, indices = noise(batch, 3, 4, 2), np.array([[0, 3], [2, -1]], np.int32)
    layer = configured(net.add_gather(net.input(data), net.input(indices), 2), num_elementwise_dims=1)
    assert_close(net.run(layer), np.stack([data[entry % batch][:, indices[entry]] for entry in range(2)]))


@pytest.mark.parametrize(
    ("mode", "indices", "expected"),
    [
        ("DEFAULT", [1, 2, -3], [[3, 4], [0, 0], [0, 0]]),
        ("ELEMENT", [[1, 5]], [[3, 0]]),
        ("ND", [[0, 1], [0, 2]], [2, 0]),
    ],
)
def test_gather_out_of_bounds_gives_zero(net, mode, indices, expected):
    layer = net.add_gather_v2(net.input([[1, 2], [3, 4]]), net.input(indices), getattr(trt.GatherMode, mode))
    assert net.run(layer).tolist() == expected


def test_a_negative_index_on_a_dynamic_axis_is_refused(net):
    with pytest.raises(CannotEvaluate, match="negative index"):
        net.run(net.add_gather(net.input(noise(3), dynamic=True), net.constant(-1), 0))


def test_scatter_of_rival_values_is_refused(net):
    with pytest.raises(CannotEvaluate, match="different values to one place"):
        net.run(net.add_scatter(net.input(noise(3)), net.input([1, 1]), net.input(noise(2)), trt.ScatterMode.ELEMENT))


def test_non_zero(net):
    assert net.run(net.add_non_zero(net.input([[0.0, 2.0], [3.0, 4.0]]))).tolist() == [[0, 1, 1], [1, 0, 1]]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(net, axis):
    indices, values = np.array([[0, 2, 7], [-1, 1, 3]]), np.array([2, 5], np.float32)
    layer = net.add_one_hot(net.input(indices.astype(np.int32)), net.input(values), net.constant(4), axis)
    assert_close(net.run(layer), onnx_op("OneHot", indices, np.array(4), values, axis=axis))


@pytest.mark.parametrize("transformation", ["ALIGN_CORNERS", "ASYMMETRIC", "HALF_PIXEL"])
@pytest.mark.parametrize("mode", ["LINEAR", "CUBIC", "FLOOR", "CEIL", "HALF_UP", "HALF_DOWN"])
def test_resize(net, mode, transformation):
    x, shape = noise(1, 2, 5, 4), np.array([1, 2, 3, 8])
    layer = net.add_resize(net.input(x))
    layer.set_input(1, net.constant(shape))
    layer.coordinate_transformation = getattr(trt.ResizeCoordinateTransformation, transformation)
    attributes = {"coordinate_transformation_mode": transformation.lower()}
    if mode in ("LINEAR", "CUBIC"):
        layer.resize_mode = getattr(trt.InterpolationMode, mode)
        attributes["mode"] = mode.lower()
    else:
        layer.nearest_rounding = getattr(trt.ResizeRoundMode, mode)
        names = {"HALF_UP": "round_prefer_ceil", "HALF_DOWN": "round_prefer_floor"}
        attributes["nearest_mode"] = names.get(mode, mode.lower())
    assert_close(net.run(layer), onnx_op("Resize", x, None, None, shape, **attributes))


def test_nearest_resize_multiplies_by_a_float32_ratio(net):
    layer = configured(net.add_resize(net.input(np.arange(2, dtype=np.float32))), shape=[110])
    assert net.run(layer)[54:57].tolist() == [0, 0, 1]  # 55 times the float32 nearest to 1/55 is below 1


def test_resize_rounds_sizes_as_tensorrt_does(net):
    layer = configured(net.add_resize(net.input(noise(1, 10, 10, 10))), scales=[1, 0.7, 0.9, 1.3])
    assert net.run(layer).shape == tuple(layer.get_output(0).shape)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize(("outside", "padding"), [("FILL", "zeros"), ("CLAMP", "border"), ("REFLECT", "reflection")])
@pytest.mark.parametrize("mode", ["NEAREST", "LINEAR", "CUBIC"])
def test_grid_sample(net, mode, outside, padding, align):
    x, grid = noise(2, 2, 4, 5), 1.5 * noise(2, 6, 7, 2)
    layer = configured(net.add_grid_sample(net.input(x), net.input(grid)), align_corners=align)
    configured(
        layer, interpolation_mode=getattr(trt.InterpolationMode, mode), sample_mode=getattr(trt.SampleMode, outside)
    )
    expected = onnx_op("GridSample", x, grid, mode=mode.lower(), padding_mode=padding, align_corners=int(align))
    assert_close(net.run(layer), expected)


def test_boxes_per_class_come_out_by_falling_score(net):
    left, right = [0.0, 0, 1, 1], [0.0, 5, 1, 6]
    boxes = net.input([[[left, left], [left, right]]])
    layer = net.add_nms(boxes, net.input([[[0.6, 0.9], [0.7, 0.5]]]), net.constant(2))
    rows, count = net.run(layer, layer.get_output(1))
    assert rows.tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 1]]
    assert count == 3
