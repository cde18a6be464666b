"""Small models to deploy, and compiling them with verification on."""

import numpy as np

from mo import convert_model
from tests.support import parse

PHOTO = """g (float[1,8,10,3] image) => (float[1,5] scores, float[1,6,8,4] map) <int64[2] flat = {1,192}> {
    [first] planes = Transpose<perm=[0,3,1,2]>(image)
    [conv] features = Conv(planes, w, b)
    [relu] active = Relu(features)
    [last] map = Transpose<perm=[0,2,3,1]>(active)
    [flatten] row = Reshape(map, flat)
    [dense] scores = MatMul(row, d)
}"""

SPEECH = """g (float[batch,length] audio, int64 rate) => (float[batch,length] level) <int64 wide = {16000}> {
    is_wide = Equal(rate, wide)
    level = If(is_wide) <then_branch = a () => (float[?,?] p) { p = Abs(audio) },
                         else_branch = b () => (float[?,?] q) { q = Neg(audio) }>
}"""


def photo():
    rng = np.random.default_rng(0)
    shapes = {"w": (4, 3, 3, 3), "b": (4,), "d": (192, 5)}
    return parse(PHOTO, weights={name: rng.normal(0, 0.3, x).astype(np.float32) for name, x in shapes.items()})


def verified(model, source_opset=17, weights=None, **flags):
    """The written model, which verification has shown to be right."""
    result = convert_model(parse(model, source_opset, weights), **flags)
    assert result.verification.status == "verified", result.verification
    return result.to_proto()


def declared(infos):
    return {x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in infos}


def op_types(proto):
    return [node.op_type for node in proto.graph.node]
