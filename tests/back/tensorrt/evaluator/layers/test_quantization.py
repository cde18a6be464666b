import ml_dtypes
import numpy as np
import pytest

from tests.back.tensorrt.evaluator.building import assert_close, configured, noise, onnx_op, out, trt


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("INT8", [-128, 2, 4, 127]), ("INT4", [-8, 2, 4, 7]), ("FP8", [-448, 2.5, 3.5, 448]), ("FP4", [-6, 2, 4, 6])],
)
def test_quantize_saturates_and_rounds_ties_to_even(net, dtype, expected):
    scale = net.constant(2.0)
    quantized = net.add_quantize(net.input([-9000.0, 5, 7, 9000]), scale, getattr(trt.DataType, dtype))
    assert (net.run(net.add_dequantize(out(quantized), scale, trt.float32)) / 2).tolist() == expected


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((4,), {"axis": 0}), ((2, 4), {"axis": 0, "block_size": 2}), ((4, 2), {"axis": 1, "block_size": 2})],
)
def test_scales_per_axis_and_per_block(net, shape, attributes):
    x, scales = noise(4, 4), np.abs(noise(*shape)) / 20
    scale, zeros = net.constant(scales), np.zeros(shape, np.int8)
    quantized = configured(net.add_quantize(net.input(x), scale, trt.int8), axis=attributes["axis"])
    restored = configured(net.add_dequantize(out(quantized), scale, trt.float32), axis=attributes["axis"])
    steps = onnx_op("QuantizeLinear", x, scales, zeros, **attributes)
    assert_close(net.run(restored), onnx_op("DequantizeLinear", steps, scales, zeros, **attributes))


def test_int4_weights_with_a_block_shape(net):
    weights = net.constant(np.array([[-8, 7, 1, 2], [3, 4, 5, 6]], ml_dtypes.int4))
    layer = configured(net.add_dequantize(weights, net.constant([[1.0, 10.0]]), trt.float32), block_shape=(2, 2))
    assert net.run(layer).tolist() == [[-8, 7, 10, 20], [3, 4, 50, 60]]


def test_dynamic_fp4_with_quantized_scales(net):
    x = np.zeros((1, 48), np.float32)
    x[0, [0, 1, 16, 17]] = [12, 3.1, -3, 1]
    layer = net.add_dynamic_quantize(net.input(x), 1, 16, trt.fp4, trt.fp8)
    layer.set_input(1, net.constant(0.25))
    data, scales = (value.astype(np.float32) for value in net.run(layer, layer.get_output(1)))
    assert scales.tolist() == [[8, 2, 0]]
    assert data[0, [0, 1, 16, 17, 32]].tolist() == [6, 1.5, -6, 2, 0]


def test_dynamic_fp8_rounds_scales_up_to_a_power_of_two(net):
    layer = net.add_dynamic_quantize(net.input(np.full((2, 64), 512, np.float32)), 1, 32, trt.fp8, trt.e8m0)
    restored = net.add_dequantize(out(layer), layer.get_output(1), trt.float32)
    data, values = net.run(layer, restored)
    assert (data.astype(np.float32) == 256).all()
    assert (values == 512).all()


def test_dynamic_scales_for_square_blocks(net):
    x = noise(4, 4)
    layer = net.add_dynamic_quantize_v2(net.input(x), (2, 2), trt.fp8, trt.float32)
    assert_close(448 * net.run(layer.get_output(1)), np.abs(x).reshape(2, 2, 2, 2).max((1, 3)))


@pytest.mark.parametrize(
    ("scale_type", "scale", "code", "wanted"),
    [
        (np.float32, 2.0**-13, 16, 2.0**-12),
        (np.float16, 2.0**-4, 16, 64),
        (np.float16, 2.0**-13, 16, 0),
        (np.float16, 2.0**-4, 64, np.inf),
    ],
)
def test_a_product_holds_its_unscaled_sums_and_its_scale_in_the_type_of_the_scales(
    net, scale_type, scale, code, wanted
):
    a, b = (
        out(net.add_dequantize(net.input(np.full(shape, code, np.int8)), net.constant(scale_type(scale)), trt.float16))
        for shape in ((2, 64), (64, 3))
    )
    product = net.add_matrix_multiply(a, trt.MatrixOperation.NONE, b, trt.MatrixOperation.NONE)
    assert (net.run(product) == wanted).all()
