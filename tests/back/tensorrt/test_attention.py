import logging

import numpy as np
import onnx
import pytest

from mo import convert_model
from mo.back.tensorrt.converters import attention as converter
from mo.back.tensorrt.editions import Edition
from tests.back.tensorrt.engines import all_of, built_and_compared, evaluated, layer_kinds, network_of, ranges_of
from tests.support import parse, random_feed, run

LOWEST = np.finfo(np.float32).min
SIZES = [{"N": 1, "S": 1, "P": 0, "T": 1}, {"N": 2, "S": 5, "P": 3, "T": 8}]


def feeds_for(model, opset=23, sizes=SIZES, **values):
    """`values` replace the start of an input in the last feed."""
    feeds = [random_feed(parse(model, opset), each, seed) for seed, each in enumerate(sizes)]
    for name, rows in values.items():
        for index, row in enumerate(rows):
            feeds[-1][name][..., index, :] = row
    return feeds


def compared(model, opset=23, feeds=None, build=False, **flags):
    flags = {"trust_dim_names": True} | flags
    return layer_kinds(built_and_compared(model, opset, feeds=feeds or feeds_for(model, opset), build=build, **flags))


@pytest.fixture(autouse=True)
def no_copy_is_cheap(monkeypatch):
    """So that small caches go the way of real ones."""
    monkeypatch.setattr(converter, "_CHEAP_COPY", 0)


@pytest.fixture
def fused(caplog):
    """Builds a model, compares it, and says whether TensorRT's log names its attention kernel."""

    def check(model, opset=23, feeds=None, **flags):
        with caplog.at_level(logging.DEBUG, "mo.tensorrt"):
            compared(model, opset, feeds, build=True, tolerance=3e-2, **flags)
        return "_mha_v" in caplog.text

    return check


@pytest.fixture
def without_layers(monkeypatch):
    """As in the releases of TensorRT 10 that lack them."""

    def remove(*kinds):
        has_layer = Edition.has_layer
        monkeypatch.setattr(Edition, "has_layer", lambda self, kind: kind not in kinds and has_layer(self, kind))

    return remove


def attention(attributes="", mask="", key_heads=2, dtype="float", sizes=(16, 16)):
    inputs = (
        f"{dtype}[N,4,S,{sizes[0]}] q, {dtype}[N,{key_heads},T,{sizes[0]}] k, {dtype}[N,{key_heads},T,{sizes[1]}] v"
    )
    return all_of(inputs + (mask and f", {mask} m"), f"Attention{attributes}(q, k, v{mask and ', m'})")


def decoder(attributes="", mask="", dtype="float"):
    inputs = f"{dtype}[N,S,64] q, {dtype}[N,S,32] k, {dtype}[N,S,32] v, {dtype}[N,2,P,16] a, {dtype}[N,2,P,16] b"
    inputs, operand = (f"{inputs}, {mask} m", "m") if mask else (inputs, '""')
    return f"""g ({inputs}) => (y, keys, values) {{
        y, keys, values = Attention<q_num_heads=4, kv_num_heads=2{attributes}>(q, k, v, {operand}, a, b) }}"""


@pytest.mark.parametrize("attributes", ["", "<scale=0.3, is_causal=1>"])
@pytest.mark.parametrize("mask", ["", "bool[S,T]", "bool[N,1,S,T]", "float[N,4,S,T]"])
@pytest.mark.parametrize("key_heads", [1, 2])
def test_grouped_heads_take_the_layer(attributes, mask, key_heads):
    kinds = compared(attention(attributes, mask, key_heads))
    assert (kinds["ATTENTION_INPUT"], kinds["SOFTMAX"]) == (1, 0)


@pytest.mark.parametrize("attributes", ["", ", is_causal=1"])
@pytest.mark.parametrize("mask", ["", "bool[N,1,S,T]"])
def test_a_cache_and_packed_heads_take_the_layer(attributes, mask, fused):
    model = decoder(attributes, mask)
    assert compared(model)["ATTENTION_INPUT"] == 1
    assert fused(model, precision="fp16")


def test_causal_attention_over_a_cache_needs_no_mask():
    assert not compared(decoder(", is_causal=1")).keys() & {"FILL", "SELECT"}


def test_the_first_version_of_the_layer_gets_a_mask_for_a_cache(without_layers):
    without_layers("attention_v2")
    kinds = compared(decoder(", is_causal=1"))
    assert kinds["ATTENTION_INPUT"] == 1
    assert kinds["SELECT"]


@pytest.mark.parametrize("mask", ["", "bool[N,1,S,T]", "float[N,1,S,T]"])
def test_without_the_layer_it_is_still_fused(mask, without_layers, fused):
    without_layers("attention", "attention_v2")
    model = decoder(", is_causal=1", mask)
    assert compared(model)["SOFTMAX"] == 1
    assert fused(model, precision="fp16")


@pytest.mark.parametrize(("attributes", "layers"), [("", 0), ("<is_causal=1>", 1)])
def test_heads_that_share_nothing_take_the_layer_only_to_spare_a_mask(attributes, layers, fused):
    model = attention(attributes, key_heads=4)
    assert compared(model)["ATTENTION_INPUT"] == layers
    assert fused(model, precision="fp16")


@pytest.mark.parametrize(("tokens", "keys", "layers"), [(1, 70, 1), (5, 5, 0), (64, 70, 0)])
def test_grouped_heads_take_the_layer_only_to_spare_more_than_their_mask(tokens, keys, layers, fused):
    model = attention(mask="bool[N,1,S,T]", dtype="float16")
    feeds = feeds_for(model, sizes=[{"N": 2, "S": tokens, "T": keys}])
    assert compared(model, feeds=feeds)["ATTENTION_INPUT"] == layers
    assert fused(model, feeds=feeds)


def test_one_head_of_keys_for_all_is_fused_when_written_out(fused):
    model = attention(key_heads=1, dtype="float16").replace(",T,", ",S,")
    assert compared(model)["ATTENTION_INPUT"] == 0
    assert fused(model)


def test_dims_that_are_not_known_to_be_equal_take_the_layer(fused):
    assert fused(attention(mask="bool[N,1,S,T]", key_heads=4, dtype="float16"), trust_dim_names=False)


@pytest.mark.parametrize("key_heads", [2, 4])
def test_capped_scores_are_written_out(key_heads):
    assert compared(attention("<softcap=1.5>", "bool[S,T]", key_heads))["ATTENTION_INPUT"] == 0


@pytest.mark.parametrize("key_heads", [2, 4])
@pytest.mark.parametrize("sizes", [(8, 8), (24, 16), (16, 32)])
def test_small_and_unequal_heads_are_filled_with_zeros(key_heads, sizes, fused):
    assert fused(attention(key_heads=key_heads, dtype="float16", sizes=sizes))


def test_heads_in_float32_are_not_filled():
    assert compared(attention(key_heads=4, sizes=(8, 4)))["SLICE"] == 0


@pytest.mark.parametrize("key_heads", [2, 4])
def test_lengths_of_samples_become_a_mask(key_heads):
    inputs = f"float[2,4,3,16] q, float[2,{key_heads},6,16] k, int64[2] n"
    model = all_of(inputs, *(f'Attention<is_causal={causal}>(q, k, k, "", "", "", n)' for causal in (0, 1)))
    feed = feeds_for(model, 24)[0] | {"n": np.array([5, 3])}
    assert compared(model, 24, [feed])["ATTENTION_INPUT"] == (2 if key_heads == 2 else 0)


@pytest.mark.parametrize("key_heads", [2, 4])
@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("is_boolean", [True, False])
def test_a_query_that_sees_no_key_gives_zeros(key_heads, dtype, is_boolean):
    model = attention("", f"{'bool' if is_boolean else dtype}[N,1,S,T]", key_heads, dtype)
    lowest = LOWEST if dtype == "float" else np.finfo(np.float16).min
    feeds = feeds_for(model, m=[False, False] if is_boolean else [-np.inf, lowest])
    assert not run(parse(model, 23), feeds[-1])[0][:, :, :2].any()
    compared(model, feeds=feeds)


@pytest.mark.parametrize("key_heads", [2, 4])
def test_fp16_keeps_what_every_kind_of_masked_row_gives(key_heads, fused):
    inputs = f"float[N,4,S,16] q, float[N,{key_heads},T,16] k, float[N,1,S,T] m"
    model = all_of(inputs, "wide = Mul(m, huge); Attention(q, k, k, wide)", constants="float huge = {-1e9}")
    hidden = [np.inf, 1, 1e-5, [1, 2, 1, 2, 2, 2, np.inf, 2], [0, 1, 0, 0, np.inf, 1, 1, 0]]
    feeds = feeds_for(model, m=hidden)
    feeds[0]["m"][:] = 0
    assert fused(model, feeds=feeds, precision="fp16")


@pytest.mark.parametrize("key_heads", [2, 4])
def test_a_window_that_leaves_queries_no_key_is_verified_in_fp16(key_heads):
    model = parse(attention("<is_causal=1, left_window_size=3>", key_heads=key_heads), 25)
    result = convert_model(model, backend="tensorrt", precision="fp16", dims="N=1,S=12,T=8")
    assert result.verification.status == "verified"


def test_scores_that_are_read_stay_float32_with_their_mask():
    model = """g (float[N,2,S,16] q, float[N,2,T,16] k, bool[N,1,S,T] m) => (y, weights)
        <float zero = {0}, float huge = {-1e9}> {
        wide = Where(m, zero, huge)  y, "", "", weights = Attention<qk_matmul_output_mode=3>(q, k, k, wide) }"""
    compared(model, feeds=feeds_for(model, m=[False]), precision="fp16", tolerance=3e-2, build=True)


@pytest.mark.parametrize(
    ("sides", "fill", "casts"), [("zero, fill", -1e30, 3), ("fill, zero", -1e9, 3), ("zero, fill", -1e5, 5)]
)
def test_only_a_mask_that_swamps_the_scores_selects_them_in_fp16(sides, fill, casts, fused):
    inputs, constants = (
        "float[N,4,S,16] q, float[N,4,T,16] k, bool[N,1,S,T] m",
        f"float zero = {{0}}, float fill = {{{fill}}}",
    )
    model = all_of(inputs, f"wide = Where(m, {sides}); Attention(q, k, k, wide)", constants=constants)
    feeds = feeds_for(model, m=[False, True])
    assert compared(model, feeds=feeds, precision="fp16", tolerance=5e-2)["CAST"] == casts
    assert fused(model, precision="fp16")


def written_out(steps, dtype="float16", mask="float16[N,1,S,T]", size=16, batches="NNN"):
    q, k, v = batches
    inputs = f"{dtype}[{q},2,S,{size}] q, {dtype}[{k},2,{size},T] k, {dtype}[{v},2,T,{size}] v, {mask} m"
    constants = "float zero = {0}, float16 nought = {0}, float lowest = {-3.4028234663852886e38}"
    return all_of(inputs, f"s = MatMul(q, k); {steps}; MatMul(w, v)", constants=constants)


AS_WRITTEN = {"disable": "fuse_attention", "opset": 19}
WIDE = "f = Cast<to=1>(s); a = Add(f, m); p = Softmax(a)"


@pytest.mark.parametrize(
    "guard",
    [
        "n = IsNaN(p); g = Where(n, zero, p); w = Cast<to=10>(g)",
        "h = Cast<to=10>(p); n = IsNaN(h); w = Where(n, nought, h)",
    ],
)
def test_a_guard_beside_a_cast_does_not_stop_fusion(guard, fused):
    model = written_out(f"{WIDE}; {guard}", mask="float[N,1,S,T]")
    assert fused(model, feeds=feeds_for(model, m=[-np.inf, LOWEST]), **AS_WRITTEN)


def test_a_guard_goes_if_the_mask_is_finite(fused):
    steps = "c = Where(m, zero, lowest); a = Add(s, c); p = Softmax(a); n = IsNaN(p); w = Where(n, zero, p)"
    model = written_out(steps, "float", "bool[N,1,S,T]")
    feeds = feeds_for(model, m=[False])
    assert fused(model, feeds=feeds, precision="fp16", **AS_WRITTEN)
    assert compared(model, feeds=feeds, precision="fp16", tolerance=3e-2, **AS_WRITTEN)["UNARY"] == 0


def test_another_number_for_nan_is_no_guard():
    model = written_out(f"{WIDE}; n = IsNaN(p); g = Where(n, m, p); w = Cast<to=10>(g)", mask="float[N,1,S,T]")
    feeds = feeds_for(model)
    feeds[-1]["q"][0, 0, 0] = np.nan
    compared(model, feeds=feeds, **AS_WRITTEN)


def test_weights_that_are_read_elsewhere_leave_the_block_alone():
    model = written_out("w = Softmax(s)", size=8).replace("=> (y0)", "=> (y0, w)")
    assert compared(model, **AS_WRITTEN)["SLICE"] == 0


def test_small_heads_that_are_written_out_are_fused(fused):
    assert fused(written_out("a = Add(s, m); w = Softmax(a)", size=8), **AS_WRITTEN)


def test_batches_that_may_broadcast_are_fused_and_still_broadcast(fused):
    model = written_out("a = Add(s, m); w = Softmax(a)", batches="ABC")
    batches = [(1, 1, 1, 1), (3, 3, 3, 3), (1, 3, 1, 1), (1, 1, 1, 3), (1, 1, 3, 1)]
    sizes = [{"S": 4, "T": 5} | dict(zip("ABCN", each, strict=True)) for each in batches]
    assert fused(model, feeds=feeds_for(model, sizes=sizes), **AS_WRITTEN)


def test_a_mask_whose_batch_turns_out_to_be_one_is_spread_for_the_layer():
    model = attention(mask="float[B,1,S,T]")
    feeds = feeds_for(model, sizes=[{"N": 3, "S": 2, "T": 4, "B": batch} for batch in (1, 3)])
    assert compared(model, feeds=feeds)["SLICE"] == 1


@pytest.mark.parametrize("attributes", ["interleaved=0", "interleaved=1", "rotary_embedding_dim=8"])
@pytest.mark.parametrize("heads", ["N,2,S,16", "N,S,32"])
def test_rotary_embedding_is_one_layer(attributes, heads):
    half = 4 if "dim" in attributes else 8
    inputs = f"float[{heads}] x, float[N,S,{half}] c, float[N,S,{half}] s, float[9,{half}] t, int64[N,S] at"
    lines = (f"RotaryEmbedding<num_heads=2, {attributes}>(x, {tables})" for tables in ("c, s", "t, t, at"))
    assert compared(all_of(inputs, *lines), build=True)["ROTARY_EMBEDDING"] == 2


def test_rotary_embedding_whose_angles_may_broadcast_is_written_out():
    model = all_of("float[N,2,S,16] x, float[1,S,8] c", "RotaryEmbedding(x, c, c)")
    feed = feeds_for(model)[-1]
    (got,) = evaluated(network := network_of(model, 23, input=ranges_of([feed])), feed)
    spread = parse(model.replace("[1,S,8]", "[N,S,8]"), 23)
    assert layer_kinds(network)["ROTARY_EMBEDDING"] == 0
    np.testing.assert_allclose(got, run(spread, feed | {"c": feed["c"].repeat(2, 0)})[0], atol=1e-5)


def test_rotary_embedding_without_the_layer(without_layers):
    without_layers("rotary_embedding")
    model = all_of("float[N,2,S,16] x, float[N,S,8] c", "RotaryEmbedding(x, c, c)")
    assert compared(model)["ROTARY_EMBEDDING"] == 0


@pytest.mark.parametrize(("cache", "layers"), [(64, 0), (8192, 1)])
def test_a_short_cache_is_copied_rather_than_a_kernel_added(cache, layers, monkeypatch):
    monkeypatch.undo()
    network = network_of(attention(mask="bool[S,T]"), 23, dims=f"N=1,S=1..4,T=1..{cache}")
    assert (layer_kinds(network)["SOFTMAX"] == 0) == layers


def test_flex_attention_runs_its_modifiers():
    model = onnx.parser.parse_model("""<ir_version: 13, opset_import: ["": 26, "ai.onnx.preview": 1]>
        g (float[1,4,3,8] q, float[1,2,5,8] k) => (float[1,4,3,8] y) { y = ai.onnx.preview.FlexAttention(q, k, k) <
            score_mod = a (float[B,H,L,S] s) => (float[B,H,L,S] capped) { capped = Tanh(s) },
            prob_mod = b (float[B,H,L,S] p) => (float[B,H,L,S] root) { root = Sqrt(p) }> }""")
    feed = random_feed(model, 1)
    keys = feed["k"].repeat(2, axis=1)
    weights = np.exp(np.tanh(feed["q"] @ keys.swapaxes(2, 3) / np.sqrt(8)))
    wanted = np.sqrt(weights / weights.sum(-1, keepdims=True)) @ keys
    np.testing.assert_allclose(evaluated(network_of(model), feed)[0], wanted, atol=1e-5)


def one_head_over_pixels(dtype):
    """The block in the middle of a diffusion model's VAE."""
    text = f"""g ({dtype}[N,16,H,W] x) => (y) <int64[3] flat = {{0,0,-1}}, int64[1] heads = {{1}}> {{
        pixels = Reshape(x, flat)  tokens = Transpose<perm=[0,2,1]>(pixels)
        a = MatMul(tokens, wq)  b = MatMul(tokens, wk)  c = MatMul(tokens, wv)
        q = Unsqueeze(a, heads)  k = Unsqueeze(b, heads)  v = Unsqueeze(c, heads)
        attended = Attention(q, k, v)  joined = Squeeze(attended, heads)  projected = MatMul(joined, wo)
        planes = Transpose<perm=[0,2,1]>(projected)  size = Shape(x)  image = Reshape(planes, size)
        y = Add(image, x) }}"""
    rng, kind = np.random.default_rng(0), np.float16 if dtype == "float16" else np.float32
    return parse(text, 23, {name: rng.normal(0, 0.2, (16, 16)).astype(kind) for name in ("wq", "wk", "wv", "wo")})


IMAGES = [{"N": 1, "H": 4, "W": 4}, {"N": 2, "H": 8, "W": 6}]


def test_a_single_head_of_dynamic_shape_is_fused(fused):
    model = one_head_over_pixels("float16")
    assert fused(model, feeds=feeds_for(model, sizes=IMAGES))


@pytest.mark.parametrize(("dtype", "sizes"), [("float", IMAGES), ("float16", IMAGES[1:])])
def test_a_single_head_is_written_out_where_the_layer_gains_nothing(dtype, sizes):
    model = one_head_over_pixels(dtype)
    assert compared(model, feeds=feeds_for(model, sizes=sizes), tolerance=3e-2)["SOFTMAX"] == 1
