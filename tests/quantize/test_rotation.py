import numpy as np
import pytest

import mo
from mo.driver.compilation import compile_model
from mo.export.writer import to_model_proto
from mo.graph.checker import check
from mo.options import Options
from mo.quantize.rotation import matrices
from mo.quantize.rotation.run_time import RunTimeRotations
from mo.testing import Compiled, assert_same, parse, random_feed, run
from tests.quantize.networks import forms, normal, quantized, weights

WIDTH, HIDDEN, WORDS = 64, 384, 640
TOPICS = ["rotate_tied_tables", "rotate_residual_stream"]
IDS = np.random.default_rng(0).integers(0, WORDS, (16, 12))


@pytest.fixture(autouse=True)
def hadamard_in_narrow_streams(monkeypatch):
    monkeypatch.setattr("mo.quantize.rotation.streams._LEAST_WIDTH_FOR_HADAMARD", WIDTH)


def block(index, x, norm="LayerNormalization"):
    bias = f", b{index}" if norm == "LayerNormalization" else ""
    return f"""
        [norm{index}] n{index} = {norm}({x}, g{index}{bias})
        [up{index}] u{index} = MatMul(n{index}, wu{index})  a{index} = Add(u{index}, bu)  h{index} = Relu(a{index})
        [down{index}] d{index} = MatMul(h{index}, wd{index})  e{index} = Add(d{index}, bd)
        x{index + 1} = Add({x}, e{index})"""


def constants():
    """Channel 3 is an outlier all along the stream, as in trained models."""
    table = normal(WORDS, WIDTH)
    table[:, 3] += np.resize([12, -12], WORDS)
    values = {"table": table, "head": weights(WIDTH, WORDS), "tied": table.T.copy()}
    values |= {"bu": normal(HIDDEN) / 4, "bd": normal(WIDTH) / 4, "bh": normal(WORDS)}
    for index in range(4):
        values[f"g{index}"] = 1 + normal(WIDTH, seed=index) / 4
        values[f"b{index}"] = normal(WIDTH, seed=index + 10) / 4
        values[f"wu{index}"] = weights(WIDTH, HIDDEN, seed=index)
        values[f"wd{index}"] = weights(HIDDEN, WIDTH, seed=index)
        values[f"wd{index}"][:, 3] *= 4
    return values


def model(body, opset=17, inputs="int64[N,T] ids", outputs="y", **others):
    used = {name: value for name, value in (constants() | others).items() if f"{name}," in body or f"{name})" in body}
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, used)


def language_model(norm="LayerNormalization", opset=17, end="[head] y = MatMul(n, head)", middle="", **options):
    bias = ", b3" if norm == "LayerNormalization" else ""
    body = f"""[lookup] x0 = Gather(table, ids) {block(0, "x0", norm)} {middle or "m = Identity(x1)"}
        {block(1, "m", norm)} {block(2, "x2", norm)} n = {norm}(x3, g3{bias}) {end}"""
    return model(body, opset, **options)


def rotated(source, kind="int8", **flags):
    """The float stage of --quantize, which must give the source's numbers."""
    options = Options.parse(explain=TOPICS, **flags)
    context = compile_model(source, options, lambda _, context: check(context.model), rotated_for=kind)
    result = Compiled(source, to_model_proto(context.model, options.opset), context)
    feed = {name: IDS[:3, :3] if name == "ids" else value for name, value in random_feed(source, 3).items()}
    assert_same(run(result.proto, feed), run(source, feed))
    return result


def run_time_sizes(result):
    return sorted(op.inputs[1].shape[0] for op in RunTimeRotations.of(result.context) if op.is_alive)


def explanation(result, topic="rotate_residual_stream"):
    return "\n".join(result.context.explanations[topic])


def large_constants(result):
    return {data.tensor for op in result.graph.walk() for data in op.inputs if data.tensor and data.tensor.size > 5000}


@pytest.mark.parametrize("width", [64, 67, 96, 576, 1024])
def test_the_matrix_is_orthogonal_and_flat_and_keeps_the_ones(width):
    matrix = matrices.Rotation(width).matrix()
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(width), atol=1e-5)
    np.testing.assert_allclose(matrix.sum(0), 1, atol=1e-4)
    assert np.abs(matrix).max() < 4 / np.sqrt(width)


@pytest.mark.parametrize(
    ("norm", "source_opset", "opset", "written"),
    [
        ("LayerNormalization", 17, 17, "LayerNormalization"),
        ("LayerNormalization", 17, 23, "RMSNormalization"),
        ("RMSNormalization", 23, 23, "RMSNormalization"),
    ],
)
def test_gains_go_into_the_weights_and_only_the_hadamard_blocks_run(norm, source_opset, opset, written):
    result = rotated(language_model(norm, source_opset), opset=opset)
    norms = [op for op in result.graph.ops if op.type.endswith("Normalization")]
    assert [op.type for op in norms] == [written] * 4
    assert all(len(op.inputs) == 2 and op.inputs[1].uniform_value == 1 for op in norms)
    assert run_time_sizes(result) == [32] * 3
    assert "64 channels, 4 norm(s), 3 layer(s) that write to it, 4 that read it" in explanation(result)


@pytest.mark.parametrize(("norm", "source_opset"), [("LayerNormalization", 17), ("RMSNormalization", 23)])
def test_a_norm_that_is_written_out_keeps_the_mul_that_the_runtime_fuses_it_by(norm, source_opset):
    result = rotated(language_model(norm, source_opset), opset=14)
    assert [op.output.sole_user.type for op in result.graph.ops if op.type == "Div"] == ["Mul"] * 4
    assert "Sub" not in result.op_types


def test_a_narrow_stream_gets_no_hadamard_blocks(monkeypatch):
    monkeypatch.undo()
    result = rotated(language_model())
    assert result.fired("rotate_residual_stream")
    assert run_time_sizes(result) == []


def test_the_hadamard_blocks_can_be_disabled():
    assert run_time_sizes(rotated(language_model(), disable="rotate_down_projections")) == []


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize(
    "middle",
    [
        "s = Constant<value_float=1.5>() m = Mul(x1, s)",
        "s = Constant<value_float=1.5>() m = Add(x1, s)",
        "k = Constant<value_ints=[-1]>() i = Unsqueeze(ids, k) c = Cast<to=9>(i) z = Constant<value_float=2.0>()"
        " m = Where(c, x1, z)",
        "r = Transpose<perm=[1,0,2]>(x1) m = Concat<axis=1>(r, x1)",
        "k = Constant<value_ints=[1]>() r = ReduceSum(x1, k) m = Sub(x1, r)",
        "p = Constant<value_ints=[0,1,0,0,0,0]>() z = Constant<value_float=2.0>() m = Pad(x1, p, z)",
    ],
)
def test_linear_ops_that_treat_channels_alike_are_part_of_the_stream(middle, opset):
    result = rotated(language_model(middle=middle), opset=opset)
    assert run_time_sizes(result) == [32] * 3


@pytest.mark.parametrize(
    "middle",
    [
        "m = Mul(x1, g0)",
        "m = Mul(x1, x1)",
        "m = Tanh(x1)",
        "p = Constant<value_ints=[0,0,1,0,0,-1]>() m = Pad(x1, p)",
        "a, b = Split<axis=2>(x1) m = Concat<axis=-1>(b, a)",
    ],
)
def test_an_op_that_tells_channels_apart_ends_the_stream(middle):
    result = rotated(language_model(middle=middle))
    assert result.fired("rotate_residual_stream")
    assert WIDTH in run_time_sizes(result)


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize("outputs", ["y, x2", "y, n"])
def test_a_hidden_state_that_is_an_output_is_rotated_back(outputs, opset):
    assert run_time_sizes(rotated(language_model(outputs=outputs), opset=opset)) == [32, 32, 32, WIDTH]


def test_an_input_is_rotated_at_run_time():
    body = f"{block(0, 'x')} {block(1, 'x1')} n = LayerNormalization(x2, g3, b3) y = MatMul(n, head)"
    result = rotated(model(body, inputs=f"float[N,T,{WIDTH}] x"), opset=23)
    assert run_time_sizes(result) == [32, 32, WIDTH]
    assert "3 norm(s)" in explanation(result)


def test_gemms_and_a_layer_that_both_reads_and_writes():
    body = """x0 = Gemm<transB=1, alpha=0.5, beta=2.0>(x, wu0, bd)  n0 = LayerNormalization(x0, g0, b0)
        d = MatMul(n0, square)  x1 = Add(x0, d)
        n1 = LayerNormalization(x1, g1, b1)  y = Gemm<transB=1, beta=0.5>(n1, table, bh)"""
    source = model(body, inputs=f"float[N,{HIDDEN}] x", square=weights(WIDTH, WIDTH))
    result = rotated(source, opset=23)
    assert "2 norm(s), 2 layer(s) that write to it, 2 that read it" in explanation(result)
    assert run_time_sizes(result) == []


def test_the_last_token_is_picked_between_the_norm_and_the_head():
    end = "k = Constant<value_int=-1>() last = Gather<axis=1>(n, k) y = MatMul(last, head)"
    assert run_time_sizes(rotated(language_model(end=end), disable="select_before_computing")) == [32] * 3


def test_the_branches_of_an_if_still_share_their_weights():
    def branch(name, start):
        end = "n = LayerNormalization(x1, g1) y = MatMul(n, head)"
        return f"{name} () => (y) {{ x0 = {start}(e) {block(0, 'x0')} {end} }}"

    body = f"""e = Gather(table, ids)
        z = If(c) <then_branch = {branch("t", "Neg")}, else_branch = {branch("f", "Tanh")}>"""
    result = rotated(model(body, inputs="int64[N,T] ids, bool c", outputs="z"))
    assert explanation(result).count("was rotated") == 2
    assert len(large_constants(result)) == 4


@pytest.mark.parametrize("head", ["y = MatMul(n, tied)", "t = Transpose(table) y = MatMul(n, t)"])
@pytest.mark.parametrize(("kind", "sizes"), [("int8", [32, 32, 32, WIDTH, WIDTH]), ("int4", [WIDTH, WIDTH])])
def test_a_tied_table_is_rotated_and_stays_one_tensor(head, kind, sizes):
    result = rotated(language_model(end=head), kind, opset=23)
    assert run_time_sizes(result) == sizes
    [table] = [tensor for tensor in large_constants(result) if tensor.size == WORDS * WIDTH]
    assert np.abs(table.array).max() < 8


@pytest.mark.parametrize("factor", [1 / 30, 16])
def test_a_table_stays_tied_to_a_head_whose_logits_are_scaled(factor):
    source = language_model(end="z = MatMul(n, tied)  y = Mul(z, factor)", factor=np.array(factor, np.float32))
    assert sum(tensor.size == WORDS * WIDTH for tensor in large_constants(rotated(source))) == 1
    assert forms(quantized(source, {"ids": IDS}, min_snr=0))["lookup"] == "tied weights"


def with_offset(name, size):
    """The weights of a head, or of a table and its head, with the same vector added for each word."""
    matrix = constants()[name]
    matrix = matrix + size * matrix.std() * normal(WIDTH, 1)
    return {"head": matrix} if name == "head" else {"tied": matrix, "table": matrix.T.copy()}


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("head", "y = MatMul(n, head)"),
        ("head", "z = MatMul(n, head)  y = Add(z, bh)"),
        ("head", "f = Flatten<axis=2>(n)  y = Gemm<alpha=0.5>(f, head, bh)"),
        ("tied", "y = MatMul(n, tied)"),
        ("tied", "f = Flatten<axis=2>(n)  y = Gemm<alpha=0.5, transB=1>(f, table)"),
    ],
)
def test_a_head_with_a_large_offset_is_centred(name, end, kind):
    result = rotated(language_model(end=end, **with_offset(name, 4)), kind)
    assert "was centred" in explanation(result, "rotate_tied_tables")
    large = [tensor for tensor in large_constants(result) if tensor.size == WORDS * WIDTH]
    assert len(large) == (1 if name == "tied" else 2)


def test_a_head_with_a_small_offset_is_not():
    assert "centred" not in explanation(rotated(language_model(**with_offset("head", 1))), "rotate_tied_tables")


def test_centring_a_head_lowers_the_divergence():
    def divergence(**flags):
        result = quantized(language_model(**with_offset("head", 10)), None, verify_inputs={"ids": IDS}, **flags)
        return result.report["quantization"]["outputs"]["y"]["kl_divergence"]

    assert divergence(min_snr=0) < divergence(min_snr=0, disable="centre_heads") / 4


def test_a_head_that_only_resembles_the_table_is_not_tied():
    nearly = constants()["tied"]
    nearly[-1, -1] += 1
    result = rotated(language_model(end="y = MatMul(n, tied)", tied=nearly))
    assert explanation(result, "rotate_tied_tables") == "no large embedding table is also a head"


def test_a_table_whose_matmul_follows_no_norm_is_left_alone():
    assert not rotated(model("e = Gather(table, ids) t = Tanh(e) y = MatMul(t, tied)")).fired("rotate_tied_tables")


def test_a_post_norm_model_is_left_alone():
    body = """x0 = Gather(table, ids)  n0 = LayerNormalization(x0, g0, b0)
        u = MatMul(n0, wu0)  h = Relu(u)  d = MatMul(h, wd0)  x1 = Add(n0, d)  n1 = LayerNormalization(x1, g1, b1)
        v = MatMul(n1, wu1)  i = Relu(v)  e = MatMul(i, wd1)  x2 = Add(n1, e)  y = LayerNormalization(x2, g2, b2)"""
    result = rotated(model(body))
    assert not result.fired("rotate_residual_stream")
    assert "post-norm" in explanation(result)


@pytest.mark.parametrize("kind", [None, "int4", "fp8"])
def test_the_stream_is_rotated_only_for_int8(kind):
    result = rotated(language_model(), kind)
    assert not result.fired("rotate_residual_stream")
    assert "only under --quantize int8" in explanation(result)


def test_a_kept_layer_gets_no_hadamard_and_stays_in_float():
    assert run_time_sizes(rotated(language_model(), keep_precision="down1")) == [32] * 2
    assert not rotated(language_model(), keep_precision="MatMul").fired("rotate_residual_stream")
    result = quantized(language_model(), {"ids": IDS}, keep_precision="down1,up2", min_snr=0)
    assert {name for name, form in forms(result).items() if form == "float"} == {"down1", "up2"}


def test_rotating_lowers_the_error_and_is_verified():
    source = language_model(end="[head] y = MatMul(n, tied)")
    flags = {"verify_inputs": {"ids": IDS}, "min_snr": 0, "no_verify": False}
    plain = quantized(source, None, disable=TOPICS, **flags)
    result = quantized(source, None, **flags)
    assert forms(result).keys() == forms(plain).keys()
    assert result.verification.status == "verified"
    assert result.verification.errors["y"].decibels > plain.verification.errors["y"].decibels + 3


def test_a_wrong_rotation_is_caught_and_blamed(monkeypatch):
    """The error is smaller than that of quantizing, so only the float stage can see it."""
    block = matrices.hadamard_block()
    monkeypatch.setattr("mo.quantize.rotation.rewriting.hadamard_block", lambda: block * np.float32(1.002))
    with pytest.raises(mo.MismatchError, match="first goes wrong in the transform 'rotate_residual_stream'"):
        quantized(language_model(), {"ids": IDS}, no_verify=False)


def deep_language_model():
    blocks = " ".join(block(index, f"x{index}").replace(f"g{index}", "g0") for index in range(9))
    constants_of_blocks = {
        f"{name}{index}": constants()[f"{name}{index % 4}"] for name in ("b", "wu", "wd") for index in range(4, 9)
    }
    body = f"x0 = Gather(table, ids) {blocks} n = LayerNormalization(x9, g1) y = MatMul(n, head)"
    return model(body, **constants_of_blocks)


def test_one_wrong_row_of_a_rotated_table_is_caught(monkeypatch):
    of_rows = matrices.Rotation.of_rows

    def spoiled(self, rows, *arguments, **options):
        result = of_rows(self, rows, *arguments, **options)
        if rows.shape == (WORDS, WIDTH) and rows.flags.c_contiguous:
            result[417, 5] += 1
        return result

    monkeypatch.setattr(matrices.Rotation, "of_rows", spoiled)
    with pytest.raises(mo.MismatchError, match="values for every case"):
        quantized(deep_language_model(), None, verify_inputs={"ids": IDS % 400}, min_snr=0, no_verify=False)


def test_an_engine_is_rotated_too(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    flags = {"output_dir": tmp_path / "a.engine", "input": "ids[1..4,4..16]", "min_snr": 10, "precision": "fp16"}
    result = quantized(language_model(end="y = MatMul(n, tied)"), {"ids": IDS}, no_verify=False, **flags)
    assert len(RunTimeRotations.of(result._record.context)) == 5
    assert result.verification.status == "verified"


@pytest.mark.parametrize("mask", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_is_filled_in_after_the_stream_is_rotated_back(mask):
    end = """y = MatMul(n, head)  is_padding = Equal(ids, padding)  column = Unsqueeze(is_padding, last)
        masked = Where(column, mask, x3)  pooled = ReduceMax<axes=[1]>(masked)"""
    values = {"padding": np.array(IDS[0, 1]), "last": np.array([2]), "mask": np.array(mask, np.float32)}
    result = rotated(language_model(end=end, outputs="y, pooled", **values))
    assert "was rotated" in explanation(result)


def test_a_stream_that_is_rotated_back_for_an_output_is_not_taken_for_logits():
    source = language_model(end="y = MatMul(n, head)  states = Identity(n)", outputs="y, states")
    outputs = quantized(source, {"ids": IDS}).report["quantization"]["outputs"]
    assert outputs["y"]["kl_divergence"] > 0
    assert outputs["states"]["kl_divergence"] is None


@pytest.mark.parametrize(("second_gain", "is_rotated"), [("g0", True), ("g1", False)])
def test_shared_weights_are_not_copied_for_each_norm(second_gain, is_rotated):
    second = block(1, "x1").replace("wu1", "wu0").replace("wd1", "wd0").replace("g1", second_gain)
    body = f"x0 = Gather(table, ids) {block(0, 'x0')} {second} n = LayerNormalization(x2, g3) y = MatMul(n, head)"
    result = rotated(model(body))
    assert ("was rotated" in explanation(result)) == is_rotated
    assert len(large_constants(result)) == 4
