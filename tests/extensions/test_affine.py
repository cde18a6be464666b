import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

NORM = dict.fromkeys(("gamma", "beta", "mean", "variance"), (4,))
IMAGE = {"w": (4, 4, 3, 3), "grouped": (4, 2, 3, 3), "b": (4,), "s": (4, 1, 1), "t": (4, 1, 1), "row": (4,), **NORM}


def op_types(body, x="float[n,4,6,6]", weights=IMAGE, **settings):
    return compiled_and_compared(f"g ({x} x) => (y) {{ {body} }}", weights=weights, **settings).op_types


@pytest.mark.parametrize(
    "layer",
    ["Conv(x, w)", "Conv<group=2, pads=[1,1,1,1]>(x, grouped, b)", "ConvTranspose(x, w, b)", "ConvTranspose<group=2>(x, grouped)"],  # noqa: E501
)  # fmt: skip
@pytest.mark.parametrize(
    "after",
    [
        "y = BatchNormalization<epsilon=0.1>(c, gamma, beta, mean, variance)",
        "m = Mul(s, c) y = Add(m, t)",
        "m = Sub(t, c) y = Div(m, s)",
    ],
)
def test_channel_affine_ops_go_into_the_convolution_before(layer, after):
    assert op_types(f"c = {layer} {after}") == [layer.split("(")[0].split("<")[0]]


@pytest.mark.parametrize("after", ["y = Mul(c, row)", "y = Div(s, c)", "m = Mul(c, s) y = Max(m, c)"])
def test_other_ops_after_a_convolution_stay(after):
    assert op_types(f"c = Conv(x, w) {after}")[1] in ("Mul", "Div")


def test_a_large_shared_weight_is_not_copied():
    weights = {"w": (40, 40, 1, 1), "s": (40, 1, 1)}
    found = op_types("c = Conv(x, w) m = Mul(c, s) r = Tanh(m) y = Conv(r, w)", "float[1,40,2,2]", weights)
    assert found == ["Conv", "Mul", "Tanh", "Conv"]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ("Conv(a, w, b)", ["Conv"]),
        ("Conv<group=2>(a, grouped)", ["Conv"]),
        ("Conv<pads=[1,1,1,1]>(a, w)", ["Add", "Conv"]),
        ('Conv<auto_pad="SAME_UPPER">(a, w)', ["Add", "Conv"]),
        ("ConvTranspose<group=2>(a, grouped)", ["Add", "ConvTranspose"]),
    ],
)
def test_a_shift_goes_into_the_layer_after_only_without_padding(layer, expected):
    assert op_types(f"m = Mul(x, s) a = Add(m, t) y = {layer}") == expected


@pytest.mark.parametrize("layer", ["Gemm<alpha=0.5, beta=2.0, transB=1>(a, w, b)", "Gemm(a, w)", "MatMul(a, w)"])
def test_affine_ops_on_both_sides_go_into_a_dense_layer(layer):
    body = f"m = Mul(x, b) a = Sub(m, b) c = {layer} y = BatchNormalization(c, gamma, beta, mean, variance)"
    assert op_types(body, "float[n,4]", {"w": (4, 4), "b": (4,), **NORM}) == ["Gemm"]


def test_a_scale_goes_through_the_bias_of_a_matmul():
    body = "p = MatMul(x, w) a = Add(p, b) y = Mul(a, b)"
    assert op_types(body, "float[n,2,4]", {"w": (4, 4), "b": (4,)}) == ["MatMul", "Add"]


@pytest.mark.parametrize(("bias", "expected"), [((1, 5), ["Gemm"]), ((2, 1, 5), ["MatMul", "Add"])])
def test_matmul_and_add_are_a_gemm_if_the_sum_is_a_matrix(bias, expected):
    assert op_types("p = MatMul(x, w) y = Add(b, p)", "float[n,4]", {"w": (4, 5), "b": bias}) == expected


@pytest.mark.parametrize(("scale", "expected"), [("s", []), ("row", ["Mul"])])
def test_a_channel_scale_goes_into_the_normalization_before(scale, expected):
    found = op_types(f"c = InstanceNormalization(x, gamma, beta) y = Mul(c, {scale})", "float[n,4,3,4]")
    assert found == ["InstanceNormalization", *expected]


def test_a_chain_is_one_mul_and_one_add():
    assert op_types("a = Add(x, t) m = Div(a, s) g = Neg(m) d = Sub(t, g) y = Mul(d, t)") == ["Mul", "Add"]


def test_integer_division_is_not_regrouped():
    assert op_types("d = Div(x, c) y = Mul(d, c)", "int64[n]", {"c": np.array(2)}) == ["Div", "Mul"]


def test_adding_and_subtracting_a_huge_number_still_rounds():
    weights = {"c": np.array(1.5 * 2**23, np.float32)}
    assert op_types("a = Add(x, c) y = Sub(a, c)", weights=weights) == ["Add", "Sub"]


def test_scales_whose_product_overflows_float16_stay_apart():
    feeds = [{"x": np.full(2, 1e-3, np.float16)}]
    weights = {"c": np.array(1000, np.float16)}
    assert op_types("a = Mul(x, c) y = Mul(a, c)", "float16[2]", weights, feeds=feeds) == ["Mul", "Mul"]


@pytest.mark.parametrize(
    "body",
    [
        "g = Gemm(x, w, column) y = Mul(g, row)",
        "a = Add(x, row) y = Gemm(a, w, column)",
        "a = Mul(x, k) b = Add(a, k) y = Mul(b, w)",
        "a = Mul(x, w) b = Mul(a, k) c = Sin(b) y = Mul(c, w)",
    ],
)
def test_folding_does_not_grow_the_file(body):
    weights = {"w": (64, 64), "column": (64, 1), "row": (64,), "k": ()}
    result = compiled_and_compared(f"g (float[64,64] x) => (y) {{ {body} }}", weights=weights)
    assert result.proto.ByteSize() < result.source.ByteSize() + 4096


@pytest.mark.parametrize(("factor", "outputs", "stays"), [("0.3", "y", False), ("0.3", "y, h", True), ("s", "y", True)])
def test_one_number_goes_through_moves_into_the_weights(factor, outputs, stays):
    formula = f"h = Reshape(x @ w + b, [0,0,2,3]); y = Transpose(h, perm=[0,2,1,3]) * {factor}"
    model = spelled("float[N,T,4] x", formula, outputs=outputs, w=(4, 6), b=(6,), s=(3,))
    assert ("Mul" in compiled_and_compared(model).op_types) == stays


def test_a_large_mean_is_still_taken_away_first_in_float16():
    weights = {"mean": np.array(1000, np.float16), "w": np.full((4, 3), 0.37, np.float16)}
    feeds = [{"x": np.array([[1000.5, 999, 1001, 1000]], np.float16)}]
    assert op_types("c = Sub(x, mean) y = MatMul(c, w)", "float16[1,4]", weights, feeds=feeds) == ["Sub", "MatMul"]


@pytest.mark.parametrize("formula", ["(x - 2000) * 1000.1", "((x - 2000) * 1000.1) @ w", "(x @ w - 2000) * 1000.1"])
def test_small_steps_do_not_merge_into_a_large_shift(formula):
    model = spelled("float[1,4] x", f"y = Sin({formula} + 1)", w=np.eye(4, dtype=np.float32))
    compiled_and_compared(model, feeds=[{"x": np.float32([[2000, 2000.001, 1999.999, 2000.002]])}], tolerance=1e-3)


def test_a_small_shift_does_not_become_a_large_bias():
    weights = {"w": np.full((4, 3), 300.7, np.float16)}
    feeds = [{"x": np.array([[15.01, 15, 15, 15]], np.float16)}]
    result = compiled_and_compared(spelled("float16[1,4] x", "y = (x - 15) @ w", **weights), feeds=feeds)
    assert result.op_types == ["Sub", "MatMul"]


@pytest.mark.parametrize(("dtype", "tiny", "huge"), [("float16", 3e-4, 6e4), ("float", 3e-22, 3e38)])
def test_scales_whose_product_loses_its_digits_stay_apart(dtype, tiny, huge):
    kind = np.float16 if dtype == "float16" else np.float32
    model = spelled(f"{dtype}[2] x", "y = x * s * s", s=np.array([1.5, tiny], kind))
    assert compiled_and_compared(model, feeds=[{"x": np.array([1e-3, huge], kind)}]).op_types == ["Mul", "Mul"]


def test_the_weights_of_one_input_do_not_vanish_in_float16():
    weights = {"s": np.float16([1, 1e-4]), "w": np.float16([[1, 1], [1e-3, 2e-4]])}
    model = spelled("float16[1,2] x", "y = (x * s) @ w", **weights)
    assert compiled_and_compared(model, feeds=[{"x": np.float16([[0, 6e4]])}]).op_types == ["Mul", "MatMul"]


@pytest.mark.parametrize(("shift", "expected"), [((3, 1, 1), ["Conv"]), ((4, 4), ["Conv", "Add"])])
def test_a_shift_is_the_bias_of_run_time_weights(shift, expected):
    model = "g (float[n,2,5,5] x, float[3,2,2,2] k) => (y) { c = Conv(x, k) y = Add(c, b) }"
    assert compiled_and_compared(model, weights={"b": shift}).op_types == expected


@pytest.mark.parametrize(("second_gain", "norms"), [("g", 0), ("h", 2)])
def test_twins_that_share_large_weights_fold_into_one_copy(second_gain, norms):
    model = f"""g (float[n,16,5,5] x, float[n,16,5,5] z) => (y) {{
        c = Conv(x, w) p = BatchNormalization(c, g, b, m, v)
        d = Conv(z, w) q = BatchNormalization(d, {second_gain}, b, m, v) y = Max(p, q) }}"""
    weights = {"w": (16, 16, 3, 3), "v": np.ones(16, np.float32)} | dict.fromkeys("ghbm", (16,))
    result = compiled_and_compared(model, weights=weights)
    assert result.op_types.count("BatchNormalization") == norms
    assert [len(x.dims) for x in result.proto.graph.initializer].count(4) == 1
