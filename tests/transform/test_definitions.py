import dataclasses

import numpy as np
import pytest

import mo
from mo.patterns import number, ops, tensor
from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared

TYPE = "com.example::ScaledTanh"
scaled_tanh = mo.OpDefinition(
    TYPE,
    shape=lambda op: op.inputs[0].shape,
    evaluate=lambda op, x: op["gain"] * np.tanh(x),
    decompose=lambda op, build: build.Mul(build.Tanh(op.inputs[0]), op["gain"]),
    axes="elementwise",
)
opaque = dataclasses.replace(scaled_tanh, decompose=None)
x, gain = tensor("x"), number("gain")
MODEL = spelled("float[N,3] x", "y = Tanh(x) / 4")


@mo.rule(gain * ops.Tanh(x), before="choose_layout")
def fuse_scaled_tanh(match, build):
    return build.op(TYPE, match[x], gain=match[gain])


def holding(body, inputs="float[N,3,4,5] x"):
    header = '<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>'
    return f"{header} g ({inputs}) => (y) <float[2] w = {{1, 2}}> {{ {body} }}"


def test_a_new_op_is_written_with_its_domain_and_shape():
    result = compiled(MODEL, extensions=[opaque, fuse_scaled_tanh])
    assert result.op_types == ["ScaledTanh"]
    assert result.op(TYPE).output.shape == result.graph.inputs[0].shape
    assert "com.example" in [each.domain for each in result.proto.opset_import]


def test_a_new_op_is_decomposed_for_onnx():
    result = compiled_and_compared(MODEL, extensions=[scaled_tanh, fuse_scaled_tanh])
    assert (result.fired("fuse_scaled_tanh"), result.op_types) == (1, ["Tanh", "Mul"])


def test_a_new_op_folds_for_one_compile_only():
    model = holding("t = com.example.ScaledTanh<gain=2.0>(w) y = Add(x, t)", "float[2] x")
    result = compiled(model, extensions=opaque)
    np.testing.assert_allclose(result.op("Add").inputs[1].value, 2 * np.tanh([1, 2]), rtol=1e-6)
    assert compiled(model).op_types == ["ScaledTanh", "Add"]


@pytest.mark.parametrize(("axes", "count"), [("elementwise", 1), (None, 3)])
def test_a_new_op_follows_the_layout_if_it_says_so(axes, count):
    model = holding(
        "a = Transpose<perm=[0,2,3,1]>(x) b = com.example.ScaledTanh<gain=2.0>(a) y = Transpose<perm=[0,3,1,2]>(b)"
    )
    assert len(compiled(model, extensions=dataclasses.replace(opaque, axes=axes)).op_types) == count


def test_an_exception_in_a_definition_names_its_line_and_node():
    broken = dataclasses.replace(opaque, shape=lambda op: op["size"])
    with pytest.raises(mo.MoError, match=r"(?s)shape of com.example::ScaledTanh failed at.*test_definitions.py:\d+"):
        compiled(holding("y = com.example.ScaledTanh<gain=2.0>(x)"), extensions=broken)


def test_a_new_op_needs_a_domain():
    with pytest.raises(mo.MoError, match="domain of your own"):
        mo.OpDefinition("Relu", shape=lambda op: None)
