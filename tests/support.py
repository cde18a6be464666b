"""Small models in ONNX's text syntax, and one call that checks both what a compile does to them and their numbers."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from mo.back.onnx.writer import to_model_proto
from mo.compiler import compile_model
from mo.graph.checker import check
from mo.options import Options

ort.set_default_logger_severity(4)


def parse(text, opset=17, weights=None):
    """`weights` adds initializers by name: an array, or a shape to fill with random float32 between 0.5 and 1.5."""
    if isinstance(text, onnx.ModelProto):
        return text
    if not text.lstrip().startswith("<"):
        version = max(4, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
        text = f'<ir_version: {version}, opset_import: ["" : {opset}]> {text}'
    model, rng = onnx.parser.parse_model(text), np.random.default_rng(1)
    for name, value in (weights or {}).items():
        array = value if isinstance(value, np.ndarray) else rng.uniform(0.5, 1.5, value).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def session_for(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, feed):
    return session_for(model).run(None, feed)


def random_feed(model, sizes, seed=0):
    """`sizes` gives each named dim its size, or is one size for them all."""
    rng, feed = np.random.default_rng(seed), {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes if isinstance(sizes, int) else sizes[dim.dim_param]
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.integers(0, 2, shape) if dtype.kind in "iub" else rng.uniform(-2, 2, shape)
        feed[info.name] = np.asarray(values, dtype)
    return feed


def assert_same(got, wanted, tolerance=1e-4):
    if isinstance(wanted, list):
        assert len(got) == len(wanted)
        for a, b in zip(got, wanted, strict=True):
            assert_same(a, b, tolerance)
    elif wanted is None or wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:
        tolerance = max(tolerance, 2e-2) if wanted.dtype == np.float16 else tolerance
        scale = max(1.0, np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale / 10, strict=True)


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes(attribute.g)


@dataclass
class Compiled:
    source: onnx.ModelProto
    proto: onnx.ModelProto
    context: object

    @property
    def graph(self):
        return self.context.model.graph

    @property
    def op_types(self):
        """Those of the written model, bodies included."""
        return [node.op_type for node in nodes(self.proto.graph)]

    def op(self, op_type):
        """The one op of this type in the IR."""
        (found,) = [op for op in self.graph.walk() if op.type == op_type]
        return found


def compiled(model, source_opset=17, weights=None, **flags):
    """Compile, with the IR checked after every step."""
    source = parse(model, source_opset, weights)
    options = Options.parse(**flags)
    context = compile_model(source, options, lambda _, context: check(context.model))
    return Compiled(source, to_model_proto(context.model, options.opset), context)


def compiled_and_compared(model, source_opset=17, weights=None, sizes=(2, 5), feeds=None, tolerance=1e-4, **flags):
    """Compile, and compare with the source on ONNX Runtime: on `feeds`, or on random inputs of each of `sizes`."""
    result = compiled(model, source_opset, weights, **flags)
    for feed in feeds or [random_feed(result.source, size, seed) for seed, size in enumerate(sizes)]:
        assert_same(run(result.proto, feed), run(result.source, feed), tolerance)
    onnx.shape_inference.infer_shapes(result.proto, check_type=True, strict_mode=True)
    return result
