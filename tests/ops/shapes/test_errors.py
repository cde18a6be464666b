"""A shape that cannot work is an error that names the node, both shapes and the likely cause."""

import numpy as np
import pytest

from mo.errors import ShapeError
from tests.ops.shapes.agreement import inferred
from tests.support import parse


@pytest.mark.parametrize(
    ("shape", "node", "w", "phrases"),
    [
        ("1,9,9,3", "Conv(x, w)", (4, 3, 3, 3), ["[1,9,9,3]", "[4,3,3,3]", "3 channels", "channels-last"]),
        ("1,3,9", "Conv(x, w)", (4, 3, 3, 3), ["[1,3,9]", "[4,3,3,3]", "needs 4 axes"]),
        ("1,3,2,2", "Conv(x, w)", (4, 3, 3, 3), ["[1,3,2,2]", "[3,3]", "too small"]),
        ("1,5,4,4", "ConvTranspose(x, w)", (4, 3, 3, 3), ["[1,5,4,4]", "[4,3,3,3]", "4 channels"]),
        ("1,1,2,2", "MaxPool<kernel_shape=[5,5]>(x)", (1,), ["[1,1,2,2]", "[5,5]", "too small"]),
        ("2,5", "MatMul(x, w)", (4, 3), ["[2,5]", "[4,3]", "another size"]),
        ("2,5", "Gemm<transB=1>(x, w)", (5, 3), ["[2,5]", "[5,3]", "inner sizes are 5 and 3"]),
        ("2,5", "Add(x, w)", (4,), ["[2,5]", "[4]", "axis -1", "another size"]),
        ("2,5", "Concat<axis=0>(x, w)", (2, 4), ["[2,5]", "[2,4]", "only axis 0"]),
        ("2,5", "Reshape(x, w)", np.array([-1, 3]), ["[2,5]", "[-1,3]", "fixed at export"]),
        ("2,5", "Squeeze(x, w)", np.array([1]), ["[2,5]", "is 5, not 1"]),
        ("2,5", "Pad(x, w)", np.array([0, -4, 0, -4]), ["[2,5]", "cuts off more"]),
        ("2,5", "Transpose<perm=[0,2,1]>(x)", (1,), ["[2,5]", "[0, 2, 1]"]),
        ("2,5", 'Einsum<equation="ijk->i">(x)', (1,), ["[2,5]", "'ijk'"]),
        ("1,3,4,5", "SpaceToDepth<blocksize=2>(x)", (1,), ["[1,3,4,5]", "multiple of 2"]),
    ],
)
def test_message(shape, node, w, phrases):
    model = parse(f"g (float[{shape}] x) => (y) {{ y = {node} }}", weights={"w": w})
    model.graph.node[0].name = "block/culprit"
    with pytest.raises(ShapeError) as raised:
        inferred(model)
    assert [phrase for phrase in ["'block/culprit'", *phrases] if phrase not in str(raised.value)] == []


def test_branch_that_cannot_run_is_no_error():
    text = """g (float[5] x, bool c) => (y) <int64[5] w = {1, 2, 3, 4, 5}> {
        y = If(c) <then_branch = t () => (r) { p, q, r, s = Split<num_outputs=4>(w) },
                   else_branch = e () => (b) { b = Neg(w) }>
    }"""
    (split,) = inferred(parse(text, 18)).ops[0]["then_branch"].ops
    assert [data.symbolic for data in split.outputs] == [None] * 4


@pytest.mark.parametrize("op_type", ["ScatterND", "ScatterElements"])
def test_updates_must_fit_their_indices(op_type):
    with pytest.raises(ShapeError, match=r"cannot take updates \[3,1\]: its indices need \[1,"):
        inferred(parse(f"g (float[3,1] x, int64[1,1] at) => (y) {{ y = {op_type}(x, at, x) }}"))
