import numpy as np
import pytest

from .applying import applied

RULES = {"use_packed_attention": "Attention", "use_multi_head_attention": "MultiHeadAttention"}
MODEL = """g (float[N,T,8] x, float[N,T,8] other, bool[N,1,1,T] visible) => (y)
    <float scale = {0.4}, float zero = {0}, int64 first = {0}, int64 second = {1}, int64 third = {2}> {
    %s
    products = MatMul(q, k) scores = Mul(products, scale)
    %s
    mixed = MatMul(weights, v) rows = Transpose<perm=[0,2,1,3]>(mixed) y = Reshape(rows, joined)
}"""
SEPARATE = """
    q1 = MatMul(x, wq) q2 = Add(bias, q1) q3 = Reshape(q2, heads) q = Transpose<perm=[0,2,1,3]>(q3)
    k1 = MatMul(x, wk) k2 = Reshape(k1, heads) k = Transpose<perm=[0,2,3,1]>(k2)
    v1 = MatMul(x, wv) v2 = Reshape(v1, heads) v = Transpose<perm=[0,2,1,3]>(v2)"""
PACKED = """
    p1 = MatMul(x, w) p2 = Add(p1, biases) p3 = Reshape(p2, thirds) p = Transpose<perm=[2,0,3,1,4]>(p3)
    q = Gather(p, first) k1 = Gather(p, second) v = Gather(p, third) k = Transpose<perm=[0,1,3,2]>(k1)"""
INTERLEAVED = """
    p1 = MatMul(x, w) p2 = Reshape(p1, wide_heads) p = Transpose<perm=[0,2,1,3]>(p2)
    q, k1, v = Split<axis=3>(p) k = Transpose<perm=[0,1,3,2]>(k1)"""
TOKENS_FIRST = """
    t = Transpose<perm=[1,0,2]>(x) r = Tanh(t) p1 = MatMul(r, w) p2 = Reshape(p1, wide_heads)
    p = Transpose<perm=[1,2,0,3]>(p2) q, k1, v = Split<axis=3>(p) k = Transpose<perm=[0,1,3,2]>(k1)"""
UNMASKED = "weights = Softmax(scores)"
MASKED = "mask = Where(visible, zero, lowest) masked = Add(scores, mask) weights = Softmax(masked)"
GUARDED = """mask = Where(visible, zero, infinite) masked = Add(scores, mask) s = Softmax(masked)
    is_nan = IsNaN(s) weights = Where(is_nan, zero, s)"""
WEIGHTS = {
    **dict.fromkeys(["wq", "wk", "wv"], (8, 8)),
    "w": (8, 24),
    "bias": (8,),
    "biases": (24,),
    "heads": [0, 0, 2, 4],
    "wide_heads": [0, 0, 2, 12],
    "thirds": [0, 0, 3, 2, 4],
    "joined": [0, 0, 8],
    "middle": [1, 2],
    "lowest": np.finfo(np.float32).min,
    "infinite": np.float32(-np.inf),
}


def tuned(rule, projections, softmax=UNMASKED, backend="onnxruntime"):
    """The second sample sees no key."""
    x, other = np.random.default_rng(0).normal(size=(2, 2, 3, 8)).astype(np.float32)
    feed = {"x": x, "other": other, "visible": np.array([[[[True, True, False]]], [[[False, False, False]]]])}
    return applied(rule, MODEL % (projections, softmax), WEIGHTS, feeds=[feed], backend=backend, dims="N=1..4,T=1..9")


@pytest.mark.parametrize("projections", [SEPARATE, PACKED, INTERLEAVED])
def test_projections_go_into_attention(projections):
    assert tuned("use_packed_attention", projections).op_types == ["Attention"]


def test_tokens_may_come_before_the_batch():
    assert "Attention" in tuned("use_packed_attention", TOKENS_FIRST).op_types


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("softmax", [UNMASKED, MASKED, GUARDED])
def test_masks_keep_their_meaning(rule, softmax):
    op_types = tuned(rule, SEPARATE, softmax).op_types
    assert RULES[rule] in op_types
    assert "Softmax" not in op_types


@pytest.mark.parametrize(
    "projections",
    [SEPARATE.replace("MatMul(x, wv)", "MatMul(other, wv)"), SEPARATE.replace("Add(bias, q1)", "Tanh(q1)")],
)
def test_only_multi_head_attention_takes_other_operands(projections):
    assert "MultiHeadAttention" in tuned(" ".join(RULES), projections).op_types


def test_heads_that_mix_tokens_are_no_projection():
    projections = SEPARATE.replace(
        "v2 = Reshape(v1, heads) v = Transpose<perm=[0,2,1,3]>(v2)", "v = Reshape(v1, mixing)"
    )
    model = (MODEL % (projections, UNMASKED)).replace("N,T,", "2,3,").replace("N,1,1,T", "2,1,1,3")
    result = applied("use_packed_attention", model, WEIGHTS | {"mixing": [2, 2, 3, 4]}, backend="onnxruntime")
    assert "Softmax" in result.op_types


@pytest.mark.parametrize("rule", RULES)
def test_capped_scores_and_standard_onnx_are_left(rule):
    assert "Softmax" in tuned(rule, SEPARATE, "capped = Tanh(scores) weights = Softmax(capped)").op_types
    assert "Softmax" in tuned(rule, SEPARATE, backend="onnx").op_types


@pytest.mark.parametrize("softmax", [UNMASKED, MASKED, GUARDED])
def test_only_packed_attention_takes_an_empty_batch_or_sequence(softmax):
    own_mask = "f = Gather<axis=2>(x, first) g = Greater(f, zero) shown = Unsqueeze(g, middle) "
    model = MODEL % (SEPARATE, own_mask + softmax.replace("visible", "shown"))
    sizes = [{"N": 0, "T": 3}, {"N": 2, "T": 0}, {"N": 2, "T": 3}]
    flags = {"sizes": sizes, "backend": "onnxruntime"}
    assert "Attention" in applied("use_packed_attention", model, WEIGHTS, **flags).op_types
    assert "Softmax" in applied("use_multi_head_attention", model, WEIGHTS, **flags).op_types
