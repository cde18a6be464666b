"""Build small real TensorRT networks, and get independent answers from ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from mo.back.tensorrt.evaluator import evaluate_network
from mo.back.tensorrt.evaluator.dtypes import DTYPES

trt = pytest.importorskip("tensorrt_rtx")

_LOGGER = trt.Logger(trt.Logger.INTERNAL_ERROR)
_BUILDER = trt.Builder(_LOGGER)
_TYPES = {dtype: getattr(trt.DataType, name) for name, dtype in DTYPES.items()}


class Net:
    """A network with its feeds and weights. `add_*` calls go to TensorRT."""

    def __init__(self):
        self.network = _BUILDER.create_network(0)
        self.feeds = {}
        self.opaque = {}
        self._held = []

    def __getattr__(self, name):
        return getattr(self.network, name)

    def input(self, value, dynamic=False):
        value, name = _array(value), f"input{len(self.feeds)}"
        self.feeds[name] = value
        return self.network.add_input(name, _TYPES[value.dtype], [-1] * value.ndim if dynamic else value.shape)

    def weights(self, value):
        value = _array(value).copy()
        self._held.append(value)
        return trt.Weights(_TYPES[value.dtype], value.ctypes.data, value.size)

    def constant(self, value):
        value = _array(value)
        layer = self.network.add_constant(value.shape, self.weights(value))
        if not isinstance(layer.weights, np.ndarray):
            self.opaque[layer.name] = value
        return out(layer)

    def binary(self, operation, a, b):
        return out(self.network.add_elementwise(a, b, getattr(trt.ElementWiseOperation, operation)))

    def run(self, *results):
        """The values of tensors, or of layers' first outputs: one array, or a list of several."""
        tensors = [result if isinstance(result, trt.ITensor) else out(result) for result in results]
        for tensor in tensors:
            self.network.mark_output(tensor)
        values = evaluate_network(trt, self.network, self.feeds, self.opaque)
        return values[tensors[0].name] if len(tensors) == 1 else [values[tensor.name] for tensor in tensors]


def _array(value):
    """Python's floats are float32 and its integers int32."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    array = np.array(value)
    return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))


def out(layer):
    return layer.get_output(0)


def configured(layer, **attributes):
    for name, value in attributes.items():
        setattr(layer, name, value)
    return layer


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def onnx_op(op_type, *inputs, **attributes):
    """One op on ONNX Runtime. None stands for an input that is left out."""
    feeds = {f"x{index}": value for index, value in enumerate(inputs) if value is not None}
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    infos = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in feeds.items()
    ]
    node = helper.make_node(op_type, names, ["y"], **attributes)
    graph = helper.make_graph([node], "g", infos, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
