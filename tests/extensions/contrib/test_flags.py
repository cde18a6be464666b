"""How the ops go with the rest of a compile."""

import numpy as np
import onnx
import onnxruntime
import pytest

import mo
from mo.testing import compiled, compiled_and_compared
from mo.transform.extensions import load_extensions
from tests.extensions.contrib import test_attention, test_grouped_attention, test_quantized
from tests.extensions.contrib.nodes import Fixed, Node, floats, ints, weights

HEADER = '<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>'
BLOCK = f"""{HEADER} g (float[batch,tokens,8] x) => (y) {{
    a = com.microsoft.Attention<num_heads=2>(x, qkv, qkv_bias)
    b = com.microsoft.SkipLayerNormalization(a, x, scale)
    c = MatMul(b, dense)
    d = com.microsoft.BiasGelu(c, scale)
    y = SimplifiedLayerNormalization(d, scale)
}}"""
WEIGHTS = {"qkv": floats(8, 24) / 4, "qkv_bias": floats(24), "scale": (8,), "dense": floats(8, 8)}


def test_shapes_are_known_behind_them():
    model = BLOCK.replace("y = Simpl", "y = Shape<start=2>(e) e = Simpl")
    assert compiled_and_compared(model, weights=WEIGHTS).op_types in ([], ["Identity"])


@pytest.mark.parametrize("standard_ops", [False, True])
def test_precision_reaches_through_them(standard_ops):
    flags = {"precision": "fp16", "standard_ops": standard_ops, "opset": 23}
    result = compiled_and_compared(BLOCK, weights=WEIGHTS, tolerance=5e-2, **flags)
    assert [at for at, each in enumerate(result.op_types) if each == "Cast"] == [0, len(result.op_types) - 1]
    assert ("BiasGelu" in result.op_types) != standard_ops


@pytest.mark.parametrize("standard_ops", [False, True])
@pytest.mark.parametrize(
    "node",
    [
        test_quantized.product(zeros="packed"),
        test_attention.multi_head(weights(48), ints(9, 2, 1)),
        test_grouped_attention.grouped("second prompt", test_grouped_attention.tables(), do_rotary=1),
    ],
    ids=lambda node: node.op_type,
)
def test_products_compute_in_float16(node, standard_ops):
    flags = {"precision": "fp16", "standard_ops": standard_ops, "opset": 23}
    result = compiled_and_compared(node.model, feeds=[node.feed], tolerance=5e-2, **flags)
    products = (op for op in result.graph.ops if "MatMul" in op.type or "Attention" in op.type)
    assert {op.output.dtype.name for op in products} == {"float16"}


def test_a_declared_result_takes_the_precision():
    model = BLOCK.replace("=> (y) {", "=> (y) <float[batch,tokens,8] b> {")
    assert "BiasGelu" in compiled_and_compared(model, weights=WEIGHTS, tolerance=5e-2, precision="fp16").op_types


def test_the_runtime_defines_each_op_in_the_precisions_that_it_claims():
    """Its CPU kernels lack most of them in bf16, so running them would not tell."""
    schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    by_type = {f"{each.domain}::{each.name}".removeprefix("::"): each for each in schemas}
    claims = [(each.type, name) for each in load_extensions().definitions.values() for name in each.precisions]
    wanted = {"fp16": "tensor(float16)", "bf16": "tensor(bfloat16)"}
    assert len(claims) > 30
    assert [(op_type, name) for op_type, name in claims if wanted[name] not in by_type[op_type].outputs[0].types] == []


def test_an_op_that_lacks_the_precision_stays_in_float32():
    node = Node("FusedConv", floats(2, 4, 7, 9), weights(6, 4, 3, 2), activation="Relu")
    assert compiled(node.model, precision="bf16").op_types == ["FusedConv"]


def test_the_scales_of_a_quantized_cache_stay_in_float32():
    cache = np.zeros((1, 2, 7, 16), np.int8)
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    scale = Fixed(np.float32([0.01]))  # with coarser steps, rounding spoils the output and the op keeps float32
    node = test_grouped_attention.grouped("second prompt", {3: cache, 4: cache, 12: scale, 13: scale}, **kinds)
    op = compiled(node.model, precision="fp16").op("com.microsoft::GroupQueryAttention")
    assert [op.inputs[at].dtype.name for at in (0, 3, 12)] == ["float16", "int8", "float"]


def test_their_weights_are_compressed():
    result = compiled_and_compared(BLOCK, weights=WEIGHTS, tolerance=5e-3, compress_to_fp16=True)
    assert result.op("com.microsoft::Attention").inputs[1].made_by("Cast")


def test_one_in_a_body_is_written_out():
    model = f"""{HEADER} g (bool c, float[n] x) => (y) {{
        y = If(c) <then_branch = a () => (float[n] p) {{ p = com.microsoft.Gelu(x) }},
                   else_branch = b () => (float[n] q) {{ q = Neg(x) }}>
    }}"""
    feeds = [{"c": np.array(c), "x": floats(3)} for c in (True, False)]
    assert "Erf" in compiled_and_compared(model, feeds=feeds, standard_ops=True).op_types


def test_one_that_a_rule_makes_is_written_out():
    @mo.rule("Sin")
    def swap(op, build):
        return build.op("com.microsoft::QuickGelu", op.inputs[0])

    result = compiled("g (float[n] x) => (y) { y = Sin(x) }", extensions=swap, standard_ops=True)
    assert result.op_types == ["Mul", "Sigmoid", "Mul"]


def test_a_definition_of_the_users_comes_first():
    own = mo.OpDefinition("com.microsoft::Gelu", shape=lambda op: None, decompose=lambda op, b: b.Relu(op.inputs[0]))
    assert compiled(Node("Gelu", floats(3)).model, extensions=own).op_types == ["Relu"]


def test_standard_ops_names_each_op_that_has_no_form():
    model = f"{HEADER} g (float[3,3] x) => (y) {{ a = com.microsoft.Inverse(x) y = com.microsoft.Inverse(a) }}"
    with pytest.raises(mo.MoError, match=r"Inverse 'Inverse_1' and 1 more cannot be .*\n  Leave out --standard_ops"):
        compiled(model, standard_ops=True)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node("Attention", floats(2, 5, 8), weights(8, 24)), "num_heads is None"),
        (Node("Attention", floats(5, 8), weights(8, 24), num_heads=2), "input 0 has 2 axes"),
        (Node("SkipLayerNormalization", floats(5, 8), floats(5, 8)), "lacks its input 2"),
        (
            Node("MatMulNBits", floats(2, 32), test_quantized.random_bytes(9), weights(4), K=32, N=4, block_size=32),
            "fit",
        ),
    ],
)
def test_a_form_that_is_not_understood_passes_through_or_is_named(node, cause):
    node.check_refused(cause)


def test_sizes_that_cannot_agree_are_an_error():
    with pytest.raises(mo.MoError, match="needs one size where they have 8 and 6"):
        compiled(Node("SkipLayerNormalization", floats(5, 8), floats(5, 8), weights(6)).model)


def test_verification_runs_the_kernel_and_not_the_form():
    wrong = mo.OpDefinition(
        "com.microsoft::Gelu",
        shape=lambda op: op.inputs[0].shape,
        decompose=lambda op, build: build.Relu(op.inputs[0]),
        in_onnx_runtime=True,
    )
    with pytest.raises(mo.MismatchError):
        mo.convert_model(Node("Gelu", floats(3, 8)).model, extensions=wrong, standard_ops=True)


@pytest.mark.parametrize(
    ("call", "domain"),
    [("com.microsoft.QuickGelu(x)", "com.microsoft"), ("ai.onnx.ml.Binarizer(x)", "ai.onnx.ml")],
)
def test_a_missing_import_is_added(call, domain):
    result = mo.convert_model(mo.testing.parse(f"g (float[2,4] x) => (float[2,4] y) {{ y = {call} }}"))
    assert result.verification.status == "verified"
    assert domain in {entry.domain for entry in result.to_proto().opset_import}
    onnx.checker.check_model(result.to_proto())


@pytest.mark.parametrize(
    ("op_type", "parts", "message"),
    [
        ("com.example::Cube", {"precisions": "fp16"}, "precisions of .* are a list"),
        ("com.example::Cube", {"precisions": ["half"]}, "out of 'fp16' and 'bf16'"),
        ("Relu", {"in_onnx_runtime": True}, "needs a domain of your own"),
    ],
)
def test_a_faulty_definition_is_refused(op_type, parts, message):
    with pytest.raises(mo.MoError, match=message):
        mo.OpDefinition(op_type, shape=lambda op: None, **parts)
