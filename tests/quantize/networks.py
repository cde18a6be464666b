"""Small networks with random weights, and data for them."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import mo
from mo.testing import nodes, parse

WIDTH = 64


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def weights(*shape, seed=1):
    terms = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return normal(*shape, seed=seed) / np.float32(np.sqrt(terms))


def perceptron(opset=17, **others):
    text = f"""g (float[N,T,{WIDTH}] x) => (y) {{
        [first] a = MatMul(x, u)  b = Add(a, c)  r = Relu(b)
        [second] y = MatMul(r, v)
    }}"""
    constants = {"u": weights(WIDTH, 128), "c": normal(128) / 4, "v": weights(128, WIDTH)}
    return parse(text, opset, constants | others)


def residual_network(**others):
    text = """g (float[N,32,8,8] x) => (y) {
        [first] a = Conv<pads=[1,1,1,1]>(x, u, c)  r = Relu(a)
        [second] b = Conv<pads=[1,1,1,1]>(r, v, c)  s = Add(b, r)  t = Relu(s)
        [third] y = Conv<pads=[1,1,1,1]>(t, w)
    }"""
    constants = {name: weights(32, 32, 3, 3, seed=seed) for seed, name in enumerate("uvw")}
    return parse(text, 17, constants | {"c": normal(32) / 4} | others)


def one_product(matrix, bias=None):
    body = "y = MatMul(x, w)" if bias is None else "a = MatMul(x, w) y = Add(a, b)"
    constants = {"w": matrix} if bias is None else {"w": matrix, "b": bias}
    return parse(f"g (float[N,T,{len(matrix)}] x) => (y) {{ {body} }}", 17, constants)


def branch_before_a_layer():
    """The layer in the body and the one after it read one tensor."""
    text = f"""g (float[N,T,{WIDTH}] x) => (y) <float zero = {{0}}> {{
        top = ReduceMax<keepdims=0>(x)  is_up = Greater(top, zero)
        z = If(is_up) <then_branch = t () => (a) {{ [inner] a = MatMul(x, u) }}, else_branch = e () => (b) {{
            b = Neg(x)
        }}>
        [outer] c = MatMul(x, v)  y = Add(c, z)
    }}"""
    return parse(text, 17, {"u": weights(WIDTH, WIDTH), "v": weights(WIDTH, WIDTH, seed=2)})


def rows(seed=0, count=16):
    return normal(count, 24, WIDTH, seed=seed)


def images(seed=0):
    return normal(12, 32, 8, 8, seed=seed)


def quantized(model, data, **flags):
    return mo.convert_model(model, **{"quantize": "int8", "calibration_data": data, "no_verify": True} | flags)


def op_types(result):
    return [node.op_type for node in nodes(result.to_proto().graph)]


def forms(result):
    return {layer["name"]: layer["form"] for layer in result.report["quantization"]["layers"]}


def session(model, saved_as=None):
    """With ONNX Runtime's optimizer on, so that its integer kernels do the work."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = 1, str(saved_as or "")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return ort.InferenceSession(model.SerializeToString(), options)


def kernels(result):
    """The ops of the graph as ONNX Runtime runs it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "optimized.onnx")
        session(result.to_proto(), path)
        return [node.op_type for node in nodes(onnx.load(path).graph)]


def decibels(result, model, x, output=0):
    got, wanted = (session(each).run(None, {"x": x})[output] for each in (result.to_proto(), model))
    assert got.shape == wanted.shape
    return 10 * np.log10(np.square(wanted).sum() / np.square(got - wanted).sum())
