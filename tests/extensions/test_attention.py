import numpy as np
import pytest

from mo.driver.compilation import compile_model
from mo.options import Options
from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared, random_feed

HEADS = "float[2,4,5,8] q, float[2,4,6,8] k, float[2,4,6,8] v"
SCORES = "q @ Transpose(k, perm=[0,1,3,2])"
LOWEST = float(np.finfo(np.float32).min)


def result_of(formula, inputs=HEADS, opset=23, **weights):
    return compiled_and_compared(spelled(inputs, formula, opset, **weights))


@pytest.mark.parametrize(
    "scores", [SCORES, f"{SCORES} / 2.8", "(q * 0.6) @ (Transpose(k, perm=[0,1,3,2]) * 0.6)", f"m + {SCORES} * 0.3"]
)
def test_a_spelling_is_fused(scores):
    assert result_of(f"y = Softmax({scores}) @ v", m=(4, 5, 6)).op_types == ["Attention"]


def test_a_target_without_the_op_is_left_alone():
    assert not result_of(f"y = Softmax({SCORES}) @ v", opset=22).fired("fuse_attention")


@pytest.mark.parametrize(
    "weights",
    [
        f"Softmax({SCORES}, axis=2)",
        f"Softmax({SCORES} * w)",
        f"Softmax(Max({SCORES} + w, -1))",
        f"Softmax(Tanh({SCORES} + w))",
        f"Transpose(Softmax(Transpose({SCORES}, perm=[0,1,3,2])), perm=[0,1,3,2])",
        f"Where(c, Softmax({SCORES}), 0)",
        f"Softmax(Cast(c, to=1) * ({SCORES}) + Cast(c, to=1) * -1e9)",
        f"Softmax({SCORES} + m)",
        f"Softmax(Where(c, {SCORES}, -3))",
    ],
)
def test_a_look_alike_is_left(weights):
    result = result_of(f"y = {weights} @ v", f"{HEADS}, bool[5,6] c", m=(3, 1, 1, 5, 6), w=(5, 6))
    assert "Attention" not in result.op_types


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    ("fill", "weights"), [(LOWEST, "p"), (-1e4, "p"), (-np.inf, "p"), (-np.inf, "Where(IsNaN(p), 0, p)")]
)
def test_a_query_that_may_see_no_key_gives_what_it_gave(rows, fill, weights):
    model = spelled(f"{HEADS}, float[2,1,{rows},6] m", f"p = Softmax({SCORES} * 0.3 + m); y = {weights} @ v", 23)
    feed = random_feed(model, 1)
    feed["m"][0, 0, 0] = feed["m"][1, 0, 0, :3] = fill
    assert "Attention" in compiled_and_compared(model, feeds=[feed], tolerance=1e-2).op_types


@pytest.mark.parametrize("fill", [LOWEST, -1e9, "-1e999"])
@pytest.mark.parametrize("masked", ["s + Where(c, 0, FILL)", "Where(c, s, FILL)", "Where(Not(c), FILL, s)"])
def test_a_mask_from_booleans(masked, fill):
    formula = f"q = x @ a; k = z @ b; v = z @ d; s = {SCORES}; y = Softmax({masked.replace('FILL', str(fill))}) @ v"
    model = spelled("float[2,4,5,3] x, float[2,4,6,3] z, bool[5,6] c", formula, 23, a=(3, 8), b=(3, 8), d=(3, 8))
    feed = random_feed(model, 1)
    feed["c"][0] = False
    with_nan = feed | {"z": feed["z"].copy()}
    with_nan["z"][0, 0, 2] = np.nan
    assert "Attention" in compiled_and_compared(model, feeds=[feed, with_nan]).op_types


@pytest.mark.parametrize(
    "weights",
    [
        "p = Softmax(s + Where(c, 0, -1e999)); w = Where(IsNaN(p), 0, p)",
        "a = Cast(c, to=1); b = Cast(Not(c), to=1); w = a * Softmax(a * s + -1e9 * b) + 0 * b",
    ],
)
def test_hidden_rows_of_zeros_take_the_boolean_mask_itself(weights):
    model = spelled(f"{HEADS}, bool[5,6] c", f"s = {SCORES}; {weights}; y = w @ v", 23)
    feed = random_feed(model, 1)
    feed["c"][0] = False
    assert compiled_and_compared(model, feeds=[feed]).op_types == ["Attention"]


def test_weights_zeroed_by_another_condition_are_left():
    formula = f"a = Cast(c, to=1); y = (Cast(d, to=1) * Softmax(a * ({SCORES}) + -1e9 * Cast(Not(c), to=1))) @ v"
    assert "Attention" not in result_of(formula, f"{HEADS}, bool[5,6] c, bool[5,6] d").op_types


@pytest.mark.parametrize(
    "formula",
    [
        f"y = Softmax(Tanh({SCORES} / 3) * 2 + m) @ v",
        f"y = Softmax(({SCORES} + m) * 0.5 - m) @ v",
        f"y = Softmax({SCORES} * -1) @ v",
        f"y = Softmax(Max({SCORES} + m * {LOWEST}, {LOWEST})) @ v",
        f"y = Softmax({SCORES} * heat + m) @ v",
        "y = Softmax(Transpose(k @ Transpose(q, perm=[0,1,3,2]), perm=[0,1,3,2]) + m) @ v",
        "y = Transpose(Softmax(k @ Transpose(q, perm=[0,1,3,2]) + n, axis=2), perm=[0,1,3,2]) @ v",
        "y = Einsum(Softmax(Einsum(k, q, equation='bhjd,bhid->bhij')), v, equation='bhij,bhje->bihe')",
        "s = Reshape(q, [8,5,8]) @ Transpose(Reshape(k, [8,6,8]), perm=[0,2,1]);"
        "y = Softmax(Reshape(Reshape(s + each, [2,4,5,6]) + m, [8,5,6])) @ Reshape(v, [8,6,8])",
        f"y = Reshape(Softmax(Reshape({SCORES}, [2,2,2,5,6]) + window), [2,4,5,6]) @ v",
        "y = Softmax(Reshape(q, [2,2,2,5,8]) @ Transpose(ReduceMax(Reshape(k, [2,2,2,6,8]), [2]), perm=[0,1,2,4,3]))"
        " @ ReduceMax(Reshape(v, [2,2,2,6,8]), [2])",
        "y = Softmax(probes @ Transpose(k, perm=[0,1,3,2])) @ v",
        f"a = Cast(c, to=1); y = Softmax(a * ({SCORES}) + Cast(Not(c), to=1) * -2e38) @ v",
        f"s = {SCORES}; y = Softmax(s + Expand(m, Shape(s))) @ v",
    ],
)
def test_another_form_is_fused(formula):
    weights = {"m": (2, 1, 5, 6), "n": (6, 5), "heat": (4, 1, 1), "each": (8, 1, 6), "window": (2, 1, 5, 6)}
    op_types = result_of(formula, f"{HEADS}, bool[5,6] c", probes=(1, 4, 5, 8), **weights).op_types
    assert "Attention" in op_types and not {"Softmax", "MatMul", "Einsum"}.intersection(op_types)


def test_one_head_needs_no_axis():
    result = result_of("y = Softmax(q @ Transpose(k, perm=[0,2,1])) @ k", "float[2,5,8] q, float[2,6,8] k")
    assert result.op_types == ["Attention"]


@pytest.mark.parametrize(("diagonal", "is_causal"), [(0, True), (1, False), (-1, False)])
def test_a_triangle_is_a_causal_mask(diagonal, is_causal):
    m = np.where(np.tri(5, k=diagonal), 0, LOWEST).astype(np.float32)
    result = result_of("y = Softmax(q @ Transpose(q, perm=[0,1,3,2]) + m) @ q", "float[2,4,5,8] q", m=m)
    assert result.op("Attention")["is_causal"] == is_causal


@pytest.mark.parametrize(("test", "is_causal"), [("LessOrEqual(r, c)", True), ("LessOrEqual(c, r)", False)])
def test_compared_positions_are_a_causal_mask(test, is_causal):
    formula = f"""r = Range(Squeeze([0], axes), Squeeze(Shape(q, start=2, end=3)), one); c = Unsqueeze(r, [1])
                  y = Softmax(q @ Transpose(q, perm=[0,1,3,2]) + Where({test}, 0, {LOWEST})) @ q"""
    model = spelled("float[2,4,S,8] q", formula, 23, one=np.array(1), axes=np.array([0]))
    assert compiled_and_compared(model, dims="S=1..9").op("Attention")["is_causal"] == is_causal


@pytest.mark.parametrize("softmax", ["Softmax(s)", "Cast(Softmax(Cast(s, to=1)), to=10)"])
def test_half_precision_is_fused(softmax):
    inputs = f"{HEADS}, float[2,1,5,6] m".replace("float", "float16")
    model = spelled(inputs, f"s = {SCORES} * 0.3 + m; y = {softmax} @ v", 23)
    feed = random_feed(model, 1)
    feed["m"][0, 0, 0] = feed["m"][1, 0, 0, :3] = -65504
    result = compiled_and_compared(model, feeds=[feed])
    assert result.op_types[-1] == "Attention" and "Cast" not in result.op_types


def test_scores_that_are_masked_in_float32_stay_so():
    formula = f"y = Cast(Softmax(Cast({SCORES}, to=1) + m), to=10) @ v"
    result = result_of(formula, HEADS.replace("float", "float16"), m=(5, 6))
    assert result.op("Attention").output.dtype.name == "float"


CACHED = """q = {q}; k = Concat(pk, {k}, axis=2); v = Concat(pv, {v}, axis=2); s = {scores}
            y = Reshape(Transpose(Softmax({masked}) @ v, perm=[0,2,1,3]), [0,0,16])"""
LENGTHS = [{"B": 2, "S": 3, "P": 0}, {"B": 1, "S": 1, "P": 4}]


def decoder(masked="s * 0.01", outputs="y, k, v", **weights):
    formula = CACHED.format(q=in_heads("a", 2), k=in_heads("b", 2), v=in_heads("c", 2), scores=SCORES, masked=masked)
    inputs = "float[B,S,3] x, float[B,2,P,8] pk, float[B,2,P,8] pv"
    return spelled(inputs, formula, 23, outputs, a=(3, 16), b=(3, 16), c=(3, 16), **weights)


@pytest.mark.parametrize(("outputs", "is_cache"), [("y, k, v", True), ("y", False)])
def test_a_cache_is_extended_by_the_op(outputs, is_cache):
    result = compiled_and_compared(decoder(outputs=outputs), sizes=LENGTHS, dims="B=1..4,S=1..8,P=0..8")
    assert (result.op_types == ["MatMul"] * 3 + ["Attention"]) == is_cache


@pytest.mark.parametrize(
    ("attribute", "is_fused"),
    [("softcap=2.0", True), ("is_causal=1", False), ("left_window_size=2", False), ("right_window_size=0", False)],
)
def test_a_cache_stays_apart_where_a_past_would_move_the_visible_keys(attribute, is_fused):
    model = f"""g (float[1,2,3,8] q, float[1,2,3,8] k, float[1,2,3,8] v, float[1,2,5,8] pk, float[1,2,5,8] pv)
        => (y, keys, values) {{
        keys = Concat<axis=2>(pk, k)  values = Concat<axis=2>(pv, v)  y = Attention<{attribute}>(q, keys, values) }}"""
    assert (compiled_and_compared(model, 25).op_types == ["Attention"]) == is_fused


@pytest.mark.parametrize(("window", "is_fused"), [(16, True), (2, False)])
def test_a_mask_that_selects_is_fused_if_it_hides_nothing_of_the_cache(window, is_fused):
    past, total = "Shape(pk, start=2, end=3)", "Shape(k, start=2, end=3)"
    allowed = f"Slice(Slice(triangle, {past}, {total}, [0]), [0], {total}, [1])"
    triangle = np.tri(16, dtype=bool) & ~np.tri(16, k=-window, dtype=bool)
    model = decoder(f"Where({allowed}, s * 0.01, {LOWEST})", triangle=triangle)
    feeds = [random_feed(model, sizes) for sizes in (*LENGTHS, LENGTHS[1])]
    feeds[-1]["pk"][:, :, 0] = np.nan
    result = compiled_and_compared(model, feeds=feeds, dims="B=1..4,S=1..8,P=0..8")
    assert ("Attention" in result.op_types) == is_fused


def test_an_engine_gets_attention_but_extends_its_cache_apart():
    pytest.importorskip("tensorrt_rtx")
    result = compile_model(decoder(), Options.parse(backend="tensorrt", dims="B=1..4,S=1..8,P=0..8"))
    assert result.tallies["fuse_attention"].changes == 1 and "fuse_cache" not in result.tallies


@pytest.mark.parametrize(
    ("formula", "flags", "reason"),
    [
        (f"y = Softmax({SCORES}) @ v", {"opset": 22}, "give --opset 23"),
        (f"y = Softmax({SCORES}) @ v", {}, "not known to be the same; --dims"),
        (f"y = Softmax({SCORES}) @ v", {"trust_dim_names": True}, "refuses the empty batch"),
        (f"p = Softmax({SCORES}); y = p @ v + ReduceMax(p)", {"dims": "N=1..4"}, "needs its scores or weights too"),
    ],
)
def test_the_reason_for_declining_is_explained(formula, flags, reason):
    result = compiled(spelled(HEADS.replace("[2,", "[N,"), formula, 23), explain="fuse_attention", **flags)
    assert reason in result.context.explanations["fuse_attention"][1]


@pytest.mark.parametrize("keys", ["k", "k @ w"])
def test_a_mask_that_selects_still_hides_a_key_of_nan(keys):
    formula = f"s = (q @ w) @ Transpose({keys}, perm=[0,1,3,2]); y = Softmax(Where(c, s, -1e30)) @ (v @ w)"
    model = spelled(f"{HEADS}, bool[5,6] c", formula, 23, w=(8, 8))
    feed = random_feed(model, 1)
    feed["c"][:, 0], feed["c"][:, -1], feed["k"][:, :, -1] = True, False, np.nan
    assert "Attention" not in compiled_and_compared(model, feeds=[feed]).op_types


def test_scales_whose_product_vanishes_in_float32_are_not_merged():
    scores = "(q * 1e-25) @ (Transpose(k, perm=[0,1,3,2]) * 1e-25)"
    assert result_of(f"y = Softmax({scores}) @ v").op("Attention")["scale"] > 0


def test_a_model_that_accepts_an_empty_batch_still_does():
    model = spelled(HEADS.replace("[2,", "[N,"), f"y = Softmax({SCORES}) @ v", 23)
    assert "Attention" not in compiled_and_compared(model, sizes=(0, 2), trust_dim_names=True).op_types
    ranges = "q[1..4,4,5,8],k[1..4,4,6,8],v[1..4,4,6,8]"
    assert compiled_and_compared(model, sizes=(1, 2), trust_dim_names=True, input=ranges).op_types == ["Attention"]


def test_layers_share_the_cost_of_their_mask():
    layer = "Softmax({0} @ Transpose({0}, perm=[0,1,3,2]) * 0.3 + m) @ {0}"
    formula = f"a = x + Transpose(m, perm=[0,1,3,2]); b = {layer.format('a')}; y = {layer.format('b')}"
    model = spelled("float[2,4,S,8] x, float[2,1,1,T] m", formula, 23)
    assert compiled_and_compared(model, input="x[2,4,1..9,8],m[2,1,1,1..9]").op_types.count("Attention") == 2


def in_heads(name, heads):
    return f"Transpose(Reshape(x @ {name}, [0,0,{heads},8]), perm=[0,2,1,3])"


@pytest.mark.parametrize(("order", "is_grouped"), [("[0,0,1,1]", True), ("[0,1,0,1]", False)])
def test_heads_are_split_and_shared_by_the_op(order, is_grouped):
    formula = f"""q = {in_heads("a", 4)}
                  k = Gather({in_heads("b", 2)}, {order}, axis=1); v = Gather({in_heads("c", 2)}, {order}, axis=1)
                  y = Reshape(Transpose(Softmax({SCORES} * 0.01) @ v, perm=[0,2,1,3]), [0,0,32])"""
    result = result_of(formula, "float[2,5,3] x", a=(3, 32), b=(3, 16), c=(3, 16))
    assert (result.op_types == ["MatMul"] * 3 + ["Attention"]) == is_grouped


@pytest.mark.parametrize("is_grouped", [True, False])
def test_heads_repeated_by_tiling_are_shared(is_grouped):
    axis, tiles = ("[2]", "[1,1,2,1,1]") if is_grouped else ("[1]", "[1,2,1,1,1]")
    k, v = (f"Reshape(Tile(Unsqueeze({name}, {axis}), {tiles}), [2,4,6,8])" for name in "ab")
    result = result_of(f"k = {k}; y = Softmax({SCORES}) @ {v}", "float[2,4,5,8] q, float[2,2,6,8] a, float[2,2,6,8] b")
    assert (result.op_types == ["Attention"]) == is_grouped


def test_scores_without_a_batch_are_declined_for_that():
    formula = "y = MatMul(Softmax(MatMul(q, Transpose(k)), axis=-1), v)"
    result = compiled(spelled("float[4,8] q, float[4,8] k, float[4,8] v", formula, 23), explain="fuse_attention")
    assert "no axis for a batch" in str(result.context.explanations["fuse_attention"])
