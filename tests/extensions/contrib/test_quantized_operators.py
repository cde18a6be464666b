"""The QOperator format. Scales are such that no result lies on a tie, so forms must match their kernels exactly."""

import numpy as np
import pytest

import mo
from mo.testing import compiled, compiled_and_compared
from tests.extensions.contrib.nodes import Fixed, Node, floats, weights


def codes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 120, shape).astype(dtype)


def grid(scale, zero=3, dtype=np.uint8):
    return Fixed(np.float32(scale)), Fixed(np.array(zero, dtype))


def signed_weights(*shape):
    return Fixed(codes(*shape, dtype=np.int8) - 60)  # seven bits, which no CPU saturates


A, B, Y = grid(0.0313, 50), grid(0.0171, 9), grid(0.0417, 100)
BY_CHANNEL = grid(np.linspace(0.0011, 0.0023, 4), [0] * 4, np.int8)
IMAGE, BIAS, MATRIX = codes(2, 3, 5, 6), Fixed(np.array([-900, 0, 31, 2000], np.int32)), signed_weights(6, 4)
WINDOW = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 1]}

NODES = {
    "add": Node("QLinearAdd", IMAGE, *A, codes(3, 1, 6), *B, *Y),
    "signed mul": Node(
        "QLinearMul", *(x for at in (4, 1) for x in (codes(at, 5, dtype=np.int8), *grid(0.013, -7, np.int8))),
        *grid(0.0217, -90, np.int8),
    ),
    "sigmoid": Node("QLinearSigmoid", IMAGE, *A, *grid(1 / 256, 0)),
    "leaky relu": Node("QLinearLeakyRelu", IMAGE, *A, *Y, alpha=0.3),
    "where": Node("QLinearWhere", codes(5, 1) > 60, IMAGE, *A, codes(6), *B, *Y),
    "softmax": Node("QLinearSoftmax", IMAGE, *A, *grid(1 / 256, 0), axis=1, opset=13),
    "old softmax": Node("QLinearSoftmax", IMAGE, *A, *grid(1 / 256, 0), axis=2, opset=11),
    "concat": Node("QLinearConcat", *Y, IMAGE, *A, codes(2, 1, 5, 6), *B, axis=-3),
    "average": Node("QLinearAveragePool", IMAGE, *A, *Y, **WINDOW),
    "average of padding": Node("QLinearAveragePool", IMAGE, *A, *Y, count_include_pad=1, channels_last=1, **WINDOW),
    "average, rounding up": Node("QLinearAveragePool", IMAGE, *A, *Y, ceil_mode=1, kernel_shape=[2, 2], strides=[2, 2]),
    "global average": Node("QLinearGlobalAveragePool", IMAGE, *A, *B),
    "global average, channels last": Node("QLinearGlobalAveragePool", IMAGE, *A, *B, channels_last=1),
    "max pool": Node("NhwcMaxPool", IMAGE, **WINDOW),
    "convolution": Node("QLinearConv", IMAGE, *A, signed_weights(4, 6, 2, 3), *BY_CHANNEL, *Y, BIAS, channels_last=1),
    "gemm": Node("QGemm", codes(3, 6), *A, MATRIX, *BY_CHANNEL, BIAS, *Y, alpha=0.7),
    "gemm to floats": Node(
        "QGemm", codes(6, 3), *A, signed_weights(4, 6), *grid(0.01, 0, np.int8), BIAS, transA=1, transB=1
    ),
    "gemm with a bias by rows": Node(
        "QGemm", codes(4, 6), *A, MATRIX, *BY_CHANNEL, Fixed(BIAS.array.reshape(4, 1)), *Y
    ),
    "product": Node("MatMulIntegerToFloat", IMAGE, MATRIX, A[0], BY_CHANNEL[0], A[1], BY_CHANNEL[1], weights(4)),
    "dynamic product": Node("DynamicQuantizeMatMul", floats(2, 3, 6), MATRIX, *BY_CHANNEL, weights(4)),
    "quantize": Node("QuantizeLinear", floats(2, 3), *A),
    "dequantize": Node("DequantizeLinear", codes(2, 4, dtype=np.int8), *BY_CHANNEL, axis=1),
}  # fmt: skip


@pytest.mark.parametrize("name", NODES)
def test_the_form_agrees_with_the_kernel(name):
    NODES[name].check(opsets=[None])


@pytest.mark.parametrize("name", NODES)
def test_the_network_agrees_with_the_kernel(name, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    np.savez(tmp_path / "feed.npz", **NODES[name].feed)
    result = mo.convert_model(NODES[name].model, backend="tensorrt", verify_inputs=tmp_path / "feed.npz")
    assert result.verification.status == "verified"


def test_an_average_that_onnx_counts_otherwise_is_refused():
    node = Node("QLinearAveragePool", IMAGE, *A, *Y, ceil_mode=1, count_include_pad=1, **WINDOW)
    node.check_refused("ceil_mode and count_include_pad")


def test_a_chain_has_one_pair_between_its_ops():
    model = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[n,7] x) => (y) <float s = {0.0213}, float t = {0.0057}, uint8 z = {100}> {
        q = QuantizeLinear(x, s, z)
        a = com.microsoft.QLinearSigmoid(q, s, z, t, z)
        b = com.microsoft.QLinearMul(q, s, z, a, t, z, s, z)
        y = DequantizeLinear(b, s, z)
    }"""
    pair = ["QuantizeLinear", "DequantizeLinear"]
    assert compiled_and_compared(model, standard_ops=True).op_types == [*pair, "Sigmoid", *pair, "Mul", *pair]


def test_the_shapes_after_a_quantized_lstm_are_known():
    parameters = grid([0.01], [0], np.int8)
    node = Node(
        "DynamicQuantizeLSTM", floats(5, 2, 3), signed_weights(1, 3, 16), signed_weights(1, 4, 16), *[None] * 5,
        *parameters, *parameters, hidden_size=4, outputs=(1, 1, 1),
    )  # fmt: skip
    shapes = [end.data.shape for end in compiled(node.model).graph.outputs]
    assert shapes == [array.shape for array in mo.testing.run(node.model, node.feed)]
