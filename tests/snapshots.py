"""A model with something of everything that a snapshot must keep."""

import numpy as np
import onnx
from onnx import helper

from mo import convert_model
from mo.front.snapshot.reader import load_snapshot
from mo.options import Options
from tests.support import parse

EVERYTHING = """<ir_version: 10, opset_import: ["" : 13], producer_name: "loom", metadata_props: ["classes" : "a,b"]>
g (float[N,4] x, float[M,4] z, float[4] gain, bool flag) => (y, half, float[?,4] picked, items, word)
<float[4] gain = {1,2,3,4}, int64[1] zero = {0}, float tiny = {0.00001}, float two = {2}, string[2] words = {"a","b"}> {
    [join] both = Concat<axis=1>(x, z)
    [mean] mean = ReduceMean<axes=[0]>(both)
    centred = Sub(both, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes=[0]>(squares)
    safe = Add(variance, tiny)
    spread = Sqrt(safe)
    normal = Div(centred, spread)
    [dense] y = MatMul(normal, w)
    planes = Transpose(x)
    image = Unsqueeze(planes, zero)
    half = MaxPool<kernel_shape=[2], strides=[2]>(image)
    picked = If(flag) <then_branch = a () => (float[?,4] p) { p = Mul(x, gain) },
                       else_branch = b () => (float[?,4] q) { q = Neg(z) }>
    items = SequenceConstruct(x, z)
    index = Cast<to=7>(flag)
    word = Gather(words, index)
}"""


def everything():
    return parse(EVERYTHING, weights={"w": np.arange(24, dtype=np.float32).reshape(8, 3)})


def feed(flag):
    x = np.sin(np.arange(20, dtype=np.float32)).reshape(5, 4)
    return {"x": x, "z": x * x, "flag": np.array(flag)}


def snapshot(model, path, **flags):
    convert_model(model, output_dir=path, no_verify=True, **flags)
    return path


def loaded(path, **flags):
    return load_snapshot(path, Options.parse(**flags))


def with_custom_op(*attributes):
    node = helper.make_node("Odd", ["x"], ["t"], "odd", domain="acme", doc_string="<odd> & such")
    node.attribute.extend(attributes)
    x, t, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xty")
    graph = helper.make_graph([node, helper.make_node("Neg", ["t"], ["y"])], "g", [x], [y], value_info=[t])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("acme", 3)])
