"""A tensor that keeps a name of the source keeps its value, since the verifier pairs tensors by name."""

import itertools

import numpy as np
import onnx
import pytest

from mo.testing import compiled_and_compared, random_feed, run


def every_tensor(model, feed):
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return weights | dict(zip(names, run(exposed, feed), strict=True))


def is_close(a, b):
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-4)


CASES = {
    "channels reordered": (
        """g (float[2,3] x) => (y) <int64[3] i = {2,0,1}, int8[3,2] q = {1,2,3,4,5,6}, float step = {0.5}> {
            a = Gather<axis=1>(x, i)  b = Mul(a, s)  c = Sin(b)  w = DequantizeLinear(q, step)  y = MatMul(c, w)
        }""",
        {"s": [3]},
        {"c/reordered", "w/reordered"},
    ),
    "features reordered": (
        """g (float[1,2,4,4] x) => (y) {
            a = Conv(x, k)  t = Transpose<perm=[0,2,3,1]>(a)  r = Relu(t)  f = Flatten(r)  s = Sin(f)  y = MatMul(s, w)
        }""",
        {"k": [3, 2, 1, 1], "w": [48, 5]},
        {"r/transposed", "s/reordered", "w/reordered"},
    ),
    "between Transposes": (
        """g (float[2,3,4] x) => (y) {
            t = Transpose<perm=[2,0,1]>(x)  a = Sin(t)  b = Pow(k, a)  c = Cos(b)  y = Transpose<perm=[1,2,0]>(c)
        }""",
        {"k": [4, 2, 3]},
        {"a/transposed", "b/transposed", "k/transposed"},
    ),
    "after a convolution": (
        """g (float[1,2,4,4] x) => (y) {
            a = Conv(x, k)  t = Transpose<perm=[0,2,3,1]>(a)  r = Relu(t)  y = Trilu(r)
        }""",
        {"k": [3, 2, 1, 1]},
        {"r/transposed"},
    ),
    "scale in a projection": (
        """g (float[2,3,4] x) => (y) <float s = {0.3}> {
            p = MatMul(x, w)  b = Add(p, bias)  t = Transpose<perm=[1,0,2]>(b)  m = Mul(t, s)  y = Softmax(m)
        }""",
        {"w": [4, 5], "bias": [5]},
        set(),
    ),
}


@pytest.mark.parametrize(("model", "weights", "expected"), CASES.values(), ids=CASES)
def test_a_name_tells_the_value(model, weights, expected):
    result = compiled_and_compared(model, weights=weights)
    feed = random_feed(result.source, 2)
    before, after = every_tensor(result.source, feed), every_tensor(result.proto, feed)
    assert expected <= after.keys()
    for name, value in after.items():
        if name in before:
            assert is_close(value, before[name]), name
        elif (old := before.get(name.removesuffix("/transposed"))) is not None:
            assert any(is_close(value, old.transpose(order)) for order in itertools.permutations(range(old.ndim))), name
