import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared, random_feed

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
        f"Softmax({SCORES} * -1)",
        f"Softmax({SCORES} + m)",
        f"Softmax(Where(c, {SCORES}, -3))",
    ],
)
def test_a_look_alike_is_left(weights):
    assert "Attention" not in result_of(f"y = {weights} @ v", m=(3, 1, 1, 5, 6), c=np.eye(5, 6, dtype=bool)).op_types


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    ("fill", "weights"), [(LOWEST, "p"), (-1e4, "p"), (-np.inf, "p"), (-np.inf, "Where(IsNaN(p), 0, p)")]
)
def test_a_query_that_may_see_no_key_gives_what_it_gave(rows, fill, weights):
    model = spelled(f"{HEADS}, float[2,1,{rows},6] m", f"p = Softmax({SCORES} * 0.3 + m); y = {weights} @ v", 23)
    feed = random_feed(model, 1)
    feed["m"][0, 0, 0] = feed["m"][1, 0, 0, :3] = fill
    assert "Attention" in compiled_and_compared(model, feeds=[feed], tolerance=1e-2).op_types


@pytest.mark.parametrize(("fill", "is_fused"), [(LOWEST, True), ("-1e999", False)])
@pytest.mark.parametrize("masked", ["s + Where(c, 0, FILL)", "Where(c, s, FILL)"])
def test_a_mask_from_booleans(masked, fill, is_fused):
    formula = f"q = x @ a; k = x @ b; v = x @ d; s = {SCORES}; y = Softmax({masked.replace('FILL', str(fill))}) @ v"
    model = spelled("float[2,4,5,3] x, bool[5,5] c", formula, 23, a=(3, 8), b=(3, 8), d=(3, 8))
    feed = random_feed(model, 1)
    feed["c"][0] = False
    with_nan = feed | {"x": feed["x"].copy()}
    with_nan["x"][0, 0, 2] = np.nan
    assert (compiled_and_compared(model, feeds=[feed, with_nan]).op_types[3:] == ["Where", "Attention"]) == is_fused


@pytest.mark.parametrize("keys", ["k", "k @ w"])
def test_a_mask_that_selects_still_hides_a_key_of_nan(keys):
    formula = f"s = (q @ w) @ Transpose({keys}, perm=[0,1,3,2]); y = Softmax(Where(c, s, -1e30)) @ (v @ w)"
    model = spelled(f"{HEADS}, bool[5,6] c", formula, 23, w=(8, 8))
    feed = random_feed(model, 1)
    feed["c"][:, 0], feed["c"][:, -1], feed["k"][:, :, -1] = True, False, np.nan
    assert "Attention" not in compiled_and_compared(model, feeds=[feed]).op_types


def test_scales_whose_product_vanishes_in_float32_are_not_merged():
    scores = "(q * 1e-25) @ (Transpose(k, perm=[0,1,3,2]) * 1e-25)"
    assert result_of(f"y = Softmax({scores}) @ v").op_types == ["Mul", "Attention"]


def test_a_model_that_accepts_an_empty_batch_still_does():
    model = spelled(HEADS.replace("[2,", "[N,"), f"y = Softmax({SCORES}) @ v", 23)
    assert "ranges" in compiled_and_compared(model, sizes=(0, 2), trust_dim_names=True).context.warnings[0]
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


SLICED = "low = Slice(x, [0], [4], [3]); high = Slice(x, [4], [8], [-1]);"
TURNED = "y = x * cos + Concat(-high, low, axis=-1) * sin"
ANGLES = np.arange(20, dtype=np.float32).reshape(5, 4)
TWICE = np.tile(ANGLES, 2)


@pytest.mark.parametrize(
    ("formula", "angles", "is_fused"),
    [
        (SLICED + TURNED, TWICE, True),
        ("low, high = Split(x, [4,4], axis=3);" + TURNED, TWICE, True),
        (SLICED + TURNED, ANGLES.repeat(2, axis=1), False),
        (SLICED + TURNED.replace("-high, low", "-low, high"), TWICE, False),
    ],
)
def test_rotary_embedding(formula, angles, is_fused):
    result = result_of(formula, "float[2,3,5,8] x", cos=np.cos(angles), sin=np.sin(angles))
    assert (result.op_types == ["RotaryEmbedding"]) == is_fused
