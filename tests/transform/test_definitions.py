import dataclasses

import numpy as np
import pytest

import mo
from mo.patterns import number, ops, tensor
from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared, parse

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


def batched(definition, body):
    return mo.convert_model(parse(holding(body, "float[1,3,4] x")), extensions=definition, batch=4)


row_sums = mo.OpDefinition(
    "com.example::RowSums",
    shape=lambda op: op.inputs[0].shape[:-1],
    evaluate=lambda op, x: x.sum(-1),
    axes=lambda op: ([("n", "row", None)], [("n", "row")]),
)
running_sum = mo.OpDefinition(
    "com.example::RunningSum",
    shape=lambda op: op.inputs[0].shape,
    evaluate=lambda op, x: x.cumsum(op["axis"]),
    axes=["axis"],
)


@pytest.mark.parametrize(
    ("definition", "body"),
    [
        (scaled_tanh, "y = com.example.ScaledTanh<gain=2.0>(x)"),
        (running_sum, "y = com.example.RunningSum<axis=-1>(x)"),
        (row_sums, "y = com.example.RowSums(x)"),
    ],
)
def test_a_new_op_takes_a_batch_by_its_axes(definition, body):
    result = batched(definition, body)
    assert result.verification.status == "verified"
    assert result.to_proto().graph.output[0].type.tensor_type.shape.dim[0].dim_value == 4


def test_a_new_op_that_works_across_the_samples_refuses_a_batch():
    with pytest.raises(mo.MoError, match=r"RunningSum.*mixes the samples"):
        batched(running_sum, "y = com.example.RunningSum<axis=0>(x)")


@pytest.mark.parametrize(("traits", "expected"), [(["bounded"], "float16"), ([], "float")])
def test_a_new_op_has_traits(traits, expected):
    model = holding("e = Exp(x)  t = com.example.ScaledTanh<gain=2.0>(e)  y = Relu(t)")
    result = compiled(model, extensions=dataclasses.replace(opaque, traits=traits), precision="fp16")
    assert result.op("Relu").output.dtype.name == expected


@pytest.mark.parametrize(("traits", "expected"), [(["steps"], ["Mul", "Div"]), ([], ["Mul"])])
def test_arithmetic_keeps_its_order_ahead_of_a_new_op_that_steps(traits, expected):
    model = holding(
        "a = Constant<value_float=3.0>()  b = Constant<value_float=5.0>()  m = Mul(x, a)  r = Div(m, b) "
        "y = com.example.ScaledTanh<gain=2.0>(r)"
    )
    assert compiled(model, extensions=dataclasses.replace(opaque, traits=traits)).op_types[:-1] == expected


def test_a_trait_that_does_not_exist_is_named():
    with pytest.raises(mo.MoError, match="Did you mean 'bounded'"):
        dataclasses.replace(opaque, traits=["bound"])


def test_a_new_op_computes_with_sizes():
    last_size = mo.OpDefinition(
        "com.example::LastSize",
        shape=lambda op: (1,),
        dtype=lambda op: np.int64,
        symbolic=lambda op: op.inputs[0].shape[-1:],
    )
    result = compiled(holding("y = com.example.LastSize(x)"), extensions=last_size)
    assert result.graph.outputs[0].data.ints == (5,)


def test_a_random_op_is_not_folded():
    model = holding("t = com.example.ScaledTanh<gain=2.0>(w) y = Add(x, t)", "float[2] x")
    assert compiled(model, extensions=dataclasses.replace(opaque, traits="random")).op_types == ["ScaledTanh", "Add"]


@pytest.mark.parametrize("labels", [None, (("n", None), ("n", None)), ([("n",)], [("n", "row")])])
def test_labels_that_do_not_fit_are_named(labels):
    with pytest.raises(mo.MoError, match=r"the axes of com\.example::RowSums"):
        batched(dataclasses.replace(row_sums, axes=lambda op: labels), "y = com.example.RowSums(x)")
