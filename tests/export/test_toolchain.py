"""--avoid_ops and --supported_ops."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import mo
from mo.errors import MoError, UsageError
from mo.options import Options
from tests.support import compiled, compiled_and_compared, parse, run

TABLES = Path(onnxruntime.__file__).parent / "tools" / "mobile_helpers"


def model_of(body, sizes="2,4,3,6"):
    return f"g (float[{sizes}] x) => (y) {{ {body} }}"


def weights_of(values):
    return {name: value if isinstance(value, tuple) else np.array(value) for name, value in values.items()}


def f32(value):
    return np.array(value, np.float32)


POSITIVE = "a = Exp(x)  "
SUBSTITUTED = [
    ("y = HardSwish(x)", "Add Clip Mul", {}),
    ("y = HardSwish(x)", "Add Max Mul", {}),
    ("y = HardSigmoid(x)", "Add Mul Relu Sub", {}),
    ("y = Relu(x)", "Max", {}),
    ("y = Relu(x)", "Greater Where", {}),
    ("y = Max(x, w)", "Equal Greater Where Neg", {"w": (6,)}),
    ("y = Min(x, w)", "Clip", {"w": f32(0.5)}),
    ("y = LeakyRelu<alpha=0.2>(x)", "PRelu", {}),
    ("y = LeakyRelu<alpha=0.2>(x)", "Max Mul", {}),
    ("y = PRelu(x, w)", "Add Mul Relu Min", {"w": (4, 1, 1)}),
    ("y = PRelu(x, w)", "Add Mul Relu", {"w": (4, 1, 1)}),
    ("y = PRelu(x, w)", "LeakyRelu", {"w": f32([0.1])}),
    ("y = Elu(x)", "Add Clip Exp Mul", {}),
    ("y = Selu(x)", "Add Clip Exp Mul", {}),
    ("y = Mish(x)", "Add Exp Log Max Mul Sigmoid", {}),
    ("y = Sigmoid(x)", "Add Div Exp Neg", {}),
    ("y = Sigmoid(x)", "Add Mul Tanh", {}),
    ("y = Gelu(x)", "Add Clip Mul Tanh", {}),
    ("y = Cos(x)", "Add Mul Sin", {}),
    ("y = Ceil(x)", "Floor Sub", {}),
    ("y = Abs(x)", "Add Neg Relu", {}),
    ("y = Mean(x, w, x)", "Add Mul", {"w": (6,)}),
    (POSITIVE + "y = Div(x, a)", "Exp Mul Pow", {}),
    (POSITIVE + "y = Pow(a, w)", "Div Exp Mul Sqrt", {"w": f32(-2.5)}),
    ("a = Greater(x, w)  b = Less(x, v)  y = Or(a, b)", "And Cast Less Sub", {"w": (6,), "v": (3, 1)}),
    ("y = GlobalAveragePool(x)", "ReduceSum Mul", {}),
    ("y = GlobalMaxPool(x)", "MaxPool", {}),
    ("y = ReduceSum<keepdims=0>(x, k)", "GlobalAveragePool Mul Reshape Transpose", {"k": [1]}),
    ("y = ReduceMin(x, k)", "GlobalMaxPool Neg", {"k": [2, 3]}),
    ("y = Softmax<axis=1>(x)", "Div Exp ReduceMax ReduceSum Sub", {}),
    ("y = LogSoftmax(x)", "Exp Log Mul ReduceMax ReduceMean Sub", {}),
    ("y = BatchNormalization(x, s, b, m, v)", "Add Mul", dict.fromkeys("sbmv", (4,))),
    ("y = InstanceNormalization(x, s, b)", "Add Div Mul ReduceMean Sqrt Sub", dict.fromkeys("sb", (4,))),
    ("y = LayerNormalization(x, s)", "Add Div Mul ReduceMean Sqrt Sub", {"s": (6,)}),
    ("y = LpNormalization(x)", "Clip Div Mul ReduceSum Sqrt", {}),
    ("a = Relu(x)  y = LpNormalization<p=1, axis=0>(a)", "Abs Div Max ReduceSum", {}),
    ("y = MatMul(x, w)", "Gemm Reshape", {"w": (6, 5)}),
    ("y = MatMul(x, w)", "Conv Reshape", {"w": (6, 5)}),
    ("y = ConvTranspose<strides=[2,2]>(x, w, b)", "Conv DepthToSpace", {"w": (4, 3, 2, 2), "b": (3,)}),
    ("y = ConvTranspose<pads=[1,0,1,1]>(x, w)", "Conv Slice", {"w": (4, 3, 3, 2)}),
    (
        "y = ConvTranspose<strides=[2,2], pads=[1,0,1,2], output_padding=[1,1]>(x, w, b)",
        "Conv DepthToSpace Slice",
        {"w": (4, 3, 3, 4), "b": (3,)},
    ),
    ('y = ConvTranspose<strides=[3,3], auto_pad="SAME_UPPER">(x, w)', "Conv DepthToSpace Slice", {"w": (4, 2, 4, 4)}),
    ("k = ArgMax(x)  y = Gather(w, k)", "ArgMax GatherND Unsqueeze", {"w": (5, 2)}),
    ("y = Flatten(x)", "Reshape", {}),
    ("a, b = Split<axis=3>(x, k)  y = Concat<axis=3>(b, a)", "Concat Slice", {"k": [2, 4]}),
    ("y = Slice(x, s, e, k)", "Split", {"s": [1], "e": [3], "k": [3]}),
    ("y = Slice(x, s, e, k, t)", "Gather", {"s": [-1], "e": [-99], "k": [3], "t": [-2]}),
    ("y = Gather<axis=3>(x, k)", "Concat Reshape Slice", {"k": [[-2, -1, 0], [1, 2, 2]]}),
    ("y = Expand(x, k)", "Mul", {"k": [3, 1, 1, 1, 1]}),
    ("y = Expand(x, k)", "Concat Reshape", {"k": [3, 1, 1, 1, 1]}),
    ("y = Pad(x, k, w)", "Concat", {"k": [0, 0, 1, 0, 0, 0, 2, 1], "w": f32(3)}),
    ('y = Pad<mode="reflect">(x, k)', "Concat Slice", {"k": [0, 0, 1, 0, 0, 0, 2, 1]}),
    ('y = Resize(x, "", w)', "Concat Reshape", {"w": f32([1, 1, 2, 3])}),
]


@pytest.mark.parametrize(("body", "allowed", "weights"), SUBSTITUTED)
def test_an_op_is_written_in_the_supported_ones(body, allowed, weights):
    result = compiled_and_compared(model_of(body), 20, weights_of(weights), (1,), supported_ops=allowed.split())
    assert set(result.op_types) <= set(allowed.split())


@pytest.mark.parametrize("op_type", ["Erf", "Softplus", "Sigmoid", "Tanh", "Elu", "Relu", "Abs", "HardSigmoid"])
def test_substitutes_hold_over_the_whole_range(op_type):
    x = np.concatenate([np.linspace(-6, 6, 2001), [-np.inf, -1e30, -200, 200, 1e30, np.inf]]).astype(np.float32)
    result = compiled(model_of(f"y = {op_type}(x)", "n"), avoid_ops=op_type)
    assert op_type not in result.op_types
    np.testing.assert_allclose(run(result.proto, {"x": x}), run(result.source, {"x": x}), rtol=1e-6, atol=6e-7)


@pytest.mark.parametrize(
    ("body", "allowed", "weights"),
    [
        ("y = Clip(x, l, h)", "Add Relu Sub", {"l": f32(1e-7), "h": f32(1e6)}),
        ('y = Resize(x, "", w)', "Concat Reshape", {"w": f32([1, 1, 2.1, 1])}),
        ('y = Resize<nearest_mode="ceil">(x, "", w)', "Concat Reshape", {"w": f32([1, 1, 2, 2])}),
        ("y = Pow(x, w)", "Mul Sqrt", {"w": f32(0.3)}),
    ],
)
def test_a_substitute_that_would_differ_is_not_taken(body, allowed, weights):
    with pytest.raises(MoError, match="cannot be fitted"):
        compiled(model_of(body), 20, weights, supported_ops=allowed.split())


def test_an_axis_that_may_be_empty_is_not_reduced_by_a_pool():
    model, weights = model_of("y = ReduceMax(x, k)", "n,4"), {"k": np.array([0])}
    assert "GlobalMaxPool" in compiled(model, 18, weights, avoid_ops="ReduceMax,ReduceMin", dims="n=1..8").op_types
    with pytest.raises(MoError, match="ReduceMax is not allowed"):
        compiled(model, 18, weights, avoid_ops="ReduceMax,ReduceMin")


SPELLED_OUT = model_of("a = Add(x, three)  b = Clip(a, zero, six)  c = Div(b, six)  y = Mul(x, c)")
NUMBERS = {"three": f32(3), "zero": f32(0), "six": f32(6)}


def test_no_fusion_makes_an_avoided_op():
    assert compiled(SPELLED_OUT, 17, NUMBERS, avoid_ops="Sin").op_types == ["HardSwish"]
    assert compiled_and_compared(SPELLED_OUT, 17, NUMBERS, avoid_ops="HardSwish").op_types == ["HardSigmoid", "Mul"]
    result = compiled_and_compared(SPELLED_OUT, 17, NUMBERS, avoid_ops="HardSwish,HardSigmoid")
    assert result.op_types == ["Add", "Clip", "Div", "Mul"]
    assert not result.fired("fuse_hard_swish")


def test_layout_makes_no_avoided_convolution():
    body = "a = Transpose<perm=[0,2,3,1]>(x)  b = MatMul(a, w)  y = Transpose<perm=[0,3,1,2]>(b)"
    assert compiled(model_of(body), 17, {"w": (4, 8)}).op_types == ["Conv"]
    assert "MatMul" in compiled_and_compared(model_of(body), 17, {"w": (4, 8)}, avoid_ops="Conv").op_types


def test_ops_in_bodies_are_replaced_too():
    model = """g (float[3] x, bool c) => (y) { y = If(c) <
        then_branch = t () => (float[3] a) { a = HardSwish(x) }, else_branch = e () => (float[3] b) { b = Neg(x) }>
    }"""
    assert "HardSwish" not in compiled_and_compared(model, avoid_ops=["HardSwish"]).op_types


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("body", ["y = Unsqueeze(x, one)", "y = Squeeze(x, one)", "y = Flatten<axis=3>(x)"])
def test_axes_come_and_go_by_reshape_among_dynamic_dims(body, opset):
    source = parse(model_of(body, "a,1,b,c"), opset, {"one": np.array([1])})
    result = mo.convert_model(source, avoid_ops="Squeeze,Unsqueeze,Flatten", strict=True).to_proto()
    assert result.graph.node[-1].op_type == "Reshape"
    for sizes in ((2, 1, 3, 4), (2, 1, 0, 4), (0, 1, 3, 2)):
        feed = {"x": np.arange(np.prod(sizes), dtype=np.float32).reshape(sizes)}
        np.testing.assert_array_equal(run(result, feed)[0], run(source, feed)[0], strict=True)


def test_one_error_lists_all_that_cannot_be_reached():
    model = """g (float[4] x) => (y, float[4] same) {
        ["first"] a = Atan(x)  ["second"] b = Atan(a)  ["gate"] y = Gelu(b)  same = Identity(x)
    }"""
    with pytest.raises(MoError) as refusal:
        compiled(model, 20, supported_ops=["Add", "Mul"])
    assert str(refusal.value).splitlines()[:4] == [
        "the model cannot be fitted to --supported_ops:",
        "  Atan 'first', 'second': Atan is not allowed",
        "  Gelu 'gate': written out, Erf is not allowed",
        "  output 'same': it repeats another tensor, and Identity is not allowed",
    ]


def test_what_only_the_opset_lacks_is_not_put_down_to_the_toolchain():
    model = "g (int32[4] x) => (y) { [flip] y = BitwiseNot(x) }"
    with pytest.raises(MoError, match=r"'flip': opset 11 will not do, because it has no BitwiseNot\. Give --opset 18"):
        mo.convert_model(parse(model, 18), opset=11, max_rank=4)


def test_the_flags_combine_with_precision_and_are_verified():
    source = parse(model_of("c = Conv(x, w)  y = HardSwish(c)"), weights={"w": (4, 4, 1, 1)})
    result = mo.convert_model(source, avoid_ops="HardSwish,HardSigmoid", precision="fp16", max_rank=4)
    assert result.verification.status == "verified"
    assert {node.op_type for node in result.to_proto().graph.node} == {"Cast", "Conv", "Mul", "Add", "Clip"}


def test_the_casts_of_precision_get_advice_that_works():
    source = parse(model_of("y = Conv(x, w)"), weights={"w": (4, 4, 1, 1)})
    with pytest.raises(MoError, match='With --narrow_io "\\*"'):
        mo.convert_model(source, supported_ops="Conv", precision="fp16")
    mo.convert_model(source, supported_ops="Conv", precision="fp16", narrow_io="*", strict=True)


@pytest.mark.parametrize("flags", [{"opset": 13}, {"avoid_ops": "Gelu"}, {"avoid_ops": "Gelu,Erf"}])
def test_the_parts_of_an_op_that_changed_its_layout_are_no_false_alarm_under_batch(flags):
    body = "t = Transpose<perm=[0,2,3,1]>(x)  [act] h = Gelu(t)  y = Transpose<perm=[0,3,1,2]>(h)"
    result = mo.convert_model(parse(model_of(body, "n,6,6,6"), 20), batch="1..4", **flags)
    assert result.verification.status == "verified"


def test_quantization_keeps_to_the_supported_ops():
    rng = np.random.default_rng(0)
    source = parse(model_of("y = MatMul(x, w)", "n,256"), weights={"w": rng.normal(size=(256, 256)).astype(np.float32)})
    flags = {"quantize": "int8", "supported_ops": TABLES / "nnapi_supported_ops.md"}
    data = rng.normal(size=(64, 256)).astype(np.float32)
    result = mo.convert_model(source, calibration_data=data, min_snr=20, **flags)
    assert result.verification.status == "verified"
    assert {node.op_type for node in result.to_proto().graph.node} == {"QuantizeLinear", "DequantizeLinear", "MatMul"}
    with pytest.raises(UsageError, match="a toolchain without dynamic quantization needs calibration data"):
        mo.convert_model(source, **flags)


def types_in(tmp_path, content):
    (tmp_path / "ops.txt").write_bytes(content)
    return Options.parse(supported_ops=tmp_path / "ops.txt").supported_ops.types


@pytest.mark.parametrize(
    "content",
    [
        b"Add\nArgMax\ncom.example::Mine\n",
        b"\xef\xbb\xbf# the NPU\r\n\r\n add  # any type\r\nARGMAX\r\ncom.example:Mine",
        b'"Add", "ArgMax"; com.example::Mine,\n',
        b"<!--\nnote\n-->\n|Operator|Note|\n|---|---|\n|ai.onnx:Add||\n|ai.onnx:Argmax|Not Sin.|\n|com.example:Mine||",
        b"| Op | Supported |\n| :-- | :-: |\n| `Add` | Yes |\n| Sin | No |\n| ArgMax | Y |\n| com.example:Mine | Y |",
        b"Op|Opset|*Supported*\n--|--|--\nAdd|7|Yes\nSin|7|**No**\nCos|7|-\nTan|7|\nArgMax|1|Y\ncom.example:Mine|1|Y",
        "|Op|NPU|\n|-|-|\n|Add|\u2705|\n|Sin|\u274c|\n|Cos|No (1)|\n|ArgMax|No limits|\n|com.example:Mine|".encode(),
        b"|Op|INT8 support|Supported|\n|-|-|-|\n|[Add](ops.md#add)|No|Yes|\n|**ArgMax**|No|Yes|\n\ncom.example:Mine",
        "Add\r\nArgMax\r\ncom.example:Mine\r\n# not supported:\r\n# Erf\r\n".encode("utf-16"),
        b"|Op|Opset|NPU support|\n|-|-|-|\n|Add|7|Yes|\n|Sin|7|No|\n|ArgMax|1|Yes|\n|com.example:Mine|1|Yes|",
        b"|Op|Opset|Supported on NPU|\n|-|-|-|\n|Add|7|Y|\n|Sin|7|N|\n|ArgMax|1|Y|\n|com.example:Mine|1|Y|",
        b"- onnx::Add\n* ArgMax\n- com.example:Mine",
        b'["Add", "ArgMax", "com.example:Mine"]',
    ],
)
def test_forms_of_the_file(content, tmp_path):
    assert types_in(tmp_path, content) == {"Add", "ArgMax", "com.example::Mine"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Add\n\nConvv\n", "line 3: ONNX has no op 'Convv'. Did you mean 'Conv'"),
        (b"# nothing\n", "it lists no ops"),
        (b"Add # caf\xe9\n", "Save it as UTF-8"),
        (b"## Supported\n- Add\n\n## Unsupported operators\n\n- Erf\n", "line 4 heads ops that are not supported"),
    ],
)
def test_bad_files(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        types_in(tmp_path, content)


@pytest.mark.parametrize("table", sorted(TABLES.glob("*_ops.md")), ids=lambda path: path.stem)
def test_the_tables_of_onnx_runtime(table):
    types = Options.parse(supported_ops=str(table)).supported_ops.types
    assert {"Conv", "Add"} <= types
    assert (
        len(types) == len({line.split("|")[1] for line in table.read_text().splitlines() if line.startswith("|")}) - 2
    )


def test_a_list_is_told_from_a_file_by_any_of_its_ops():
    assert Options.parse(supported_ops="com.example:Mine,Add").supported_ops.types == {"Add", "com.example::Mine"}
    assert Options.parse(supported_ops="onnx::Add Relu").supported_ops.types == {"Add", "Relu"}
    with pytest.raises(UsageError, match="Did you mean 'Conv'"):
        Options.parse(supported_ops="Convv,Relu")
    with pytest.raises(UsageError, match="cannot be read"):
        Options.parse(supported_ops="conv.txt")


def test_a_standard_op_may_have_the_prefix_that_pytorch_prints():
    assert compiled(model_of("y = Relu(x)"), avoid_ops="onnx::Relu").op_types == ["Max"]


def test_a_list_of_supported_ops_is_recorded_as_it_can_be_typed(tmp_path):
    result = mo.convert_model(parse(model_of("y = Relu(x)")), supported_ops=["Max", "Add"], no_verify=True)
    (tmp_path / "recipe.txt").write_text(result.report["flags"])
    assert Options.parse(**mo.read_recipe(tmp_path / "recipe.txt")).supported_ops.types == {"Add", "Max"}


@pytest.mark.parametrize(
    "flags",
    [
        {"avoid_ops": "Hardswsh"},
        {"avoid_ops": "ai.onnx:Hardswsh"},
        {"max_rank": 0},
        {"max_rank": 4, "backend": "tensorrt"},
    ],
)
def test_bad_flags(flags):
    with pytest.raises(UsageError):
        Options.parse(**flags)


def test_the_advice_under_resize_names_the_flag_that_fixes_the_frame():
    flags = {"resize": "crop", "supported_ops": "Resize,Slice,Relu"}
    with pytest.raises(MoError, match="With fixed sizes, from --resize_from"):
        compiled(model_of("y = Relu(x)", "1,3,8,8"), **flags)
    assert "Resize" in compiled(model_of("y = Relu(x)", "1,3,8,8"), resize_from="20,30", **flags).op_types


@pytest.mark.parametrize(
    ("equation", "other"),
    [
        ("bhid,bhjd->bhij", (1, 4, 5, 6)),
        ("bchw,kc->bkhw", (5, 4)),
        ("bihd,hde->bie", (3, 6, 2)),
        ("...i,ij", (6, 2)),
        ("abcd,ef->fca", (2, 3)),
        ("abcd,bcd->", (4, 3, 6)),
        ("abcd->dba", None),
    ],
)
def test_einsum_is_written_with_a_matmul(equation, other):
    body = f'y = Einsum<equation="{equation}">(x{", w" if other else ""})'
    result = compiled_and_compared(model_of(body, "n,4,3,6"), 17, {"w": other} if other else {}, avoid_ops="Einsum")
    assert "Einsum" not in result.op_types


@pytest.mark.parametrize(("equation", "sizes"), [("ii,ij->j", "3,3"), ("ki,ij->kj", "3,1"), ("ki,ij->kj", "3,n")])
def test_an_einsum_stays_where_a_matmul_would_differ(equation, sizes):
    with pytest.raises(MoError, match="Einsum is not allowed"):
        compiled(model_of(f'y = Einsum<equation="{equation}">(x, w)', sizes), 17, {"w": (3, 2)}, avoid_ops="Einsum")


def test_case_does_not_count_in_another_domain_either():
    model = parse(model_of('y = com.microsoft.FusedConv<activation="Relu">(x, w)'), 17, {"w": (2, 4, 1, 1)})
    assert compiled(model, avoid_ops="com.microsoft:fusedconv").op_types == ["Conv", "Relu"]
    assert compiled(model, supported_ops=["com.microsoft:fusedconv"]).op_types == ["FusedConv"]


def test_a_reshape_of_open_sizes_serves_below_opset_14():
    model = 'g (float[a,b,3] x, float[3,c,d] z) => (y) { y = Einsum<equation="abk,kcd->abcd">(x, z) }'
    result = compiled_and_compared(model, 12, avoid_ops="Einsum")
    assert "Einsum" not in result.op_types
