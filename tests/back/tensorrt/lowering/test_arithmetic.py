import numpy as np
import pytest

import mo
from tests.back.tensorrt.engines import evaluated, network_of
from tests.back.tensorrt.lowering.checks import assert_refused, lowered, run
from tests.support import parse


@pytest.mark.parametrize(("name", "fmod"), [("int32", 0), ("int64", 0), ("int32", 1), ("float", 1)])
def test_remainders_of_every_sign(name, fmod):
    kind = np.float32 if name == "float" else name
    feed = {"a": np.array([7, -7, 7, -7, 6, 0], kind), "b": np.array([3, 3, -3, -3, -3, 5], kind)}
    lowered(f"g ({name}[6] a, {name}[6] b) => (y) {{ y = Mod<fmod={fmod}>(a, b) }}", feeds=[feed])


@pytest.mark.parametrize(("op", "exact"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_small_arguments_keep_their_precision(op, exact):
    x = np.concatenate([np.geomspace(1e-30, 10, 200), -np.geomspace(1e-30, 0.99, 200)]).astype(np.float32)
    model = f"g (float[400] x) => (y) {{ y = {op}(x) }}"
    result = lowered(model, feeds=[{"x": x}], opset=29, oracle=lambda x: [exact(x)])
    np.testing.assert_allclose(run(result.proto, {"x": x})[0], exact(x), rtol=1e-6)


def test_batch_normalization_in_training():
    model = "g (float[N,3,4] x) => (y, m, v) { y, m, v = BatchNormalization<training_mode=1>(x, a, b, c, d) }"
    assert "BatchNormalization" not in lowered(model, dict.fromkeys("abcd", (3,))).op_types


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_of_a_row_of_zeros(p):
    feed = {"x": np.array([[0, 0], [-3, 4]], np.float32)}
    lowered(f"g (float[2,2] x) => (y) {{ y = LpNormalization<p={p}>(x) }}", feeds=[feed])


def test_dropout_that_drops_is_not_an_identity():
    assert_refused("g (float[4] x) => (y) <float r = {0.5}, bool t = {1}> { y = Dropout(x, r, t) }", "Dropout")


def test_integer_powers_are_exact():
    feed = {"a": np.array([3, -3, 7, 0, 0, -1, -1, 2, 5]), "b": np.array([39, 5, 0, 0, 70, 71, -2, -1, 1])}
    expected = np.array([3**39, -243, 1, 1, 0, -1, 1, 0, 5])
    lowered("g (int64[9] a, int64[9] b) => (y) { y = Pow(a, b) }", feeds=[feed], oracle=lambda a, b: [expected])


def test_a_float_power_of_integers_is_reported():
    feed = {"a": np.array([3, 2, 10]), "b": np.array([5, 0.5, 2], np.float32)}
    result = lowered("g (int64[3] a, float[3] b) => (y) { y = Pow(a, b) }", feeds=[feed])
    assert "in float32" in result.context.warnings[0]


def test_a_whole_power_of_integers_is_exact_though_the_exponent_is_a_float():
    feed = {"x": np.int32([3, -7, 46339, -1, 5, 9]), "p": np.float32([19, 11, 2, 1e20, -1, 0.5])}
    network = network_of("g (int32[6] x, float[6] p) => (y) { y = Pow(x, p) }")
    assert evaluated(network, feed)[0].tolist() == [3**19, (-7) ** 11, 46339**2, 1, 0, 3]


@pytest.mark.parametrize("keepdims", [0, 1])
def test_log_sum_exp_does_not_overflow_float32(keepdims):
    feed = {"x": np.array([[300, 299], [-300, -301], [-np.inf, -np.inf], [np.inf, 0]], np.float32)}
    model = f"g (float[N,2] x) => (y) <int64[1] axes = {{1}}> {{ y = ReduceLogSumExp<{keepdims=}>(x, axes) }}"
    result = lowered(model, feeds=[feed], oracle=lambda x: [np.logaddexp.reduce(x, 1, keepdims=bool(keepdims))])
    assert result.context.warnings == []


def test_a_norm_whose_square_overflows_float16():
    feed = {"x": np.array([300, 400], np.float16)}
    lowered("g (float16[2] x) => (y) { y = ReduceL2(x) }", feeds=[feed], oracle=lambda x: [np.array([500], x.dtype)])


def test_equal_truths():
    assert lowered("g (bool[8] a, bool[8] b) => (y) { y = Equal(a, b) }").op_types == ["Xor", "Not"]


def test_the_mask_of_an_old_dropout():
    model = "g (float[2,3] x) => (y, kept) { a = Abs(x) y, kept = Dropout<ratio=0.25>(a) }"
    assert lowered(model, opset=10).op_types == ["Abs"]


@pytest.mark.parametrize("divisor", [0.1, 6.2831855, -360.0, 3e-5, 0.25])
def test_the_remainder_by_a_constant_is_exact(divisor):
    rng, y = np.random.default_rng(0), np.float32(divisor)
    quotients = np.exp(rng.uniform(-3, np.log(1e35), 5000)) * rng.choice([-1, 1], 5000)
    x = np.float32(np.concatenate([quotients, np.round(quotients)]) * y)
    network = network_of("g (float[10000] x) => (r) { r = Mod<fmod=1>(x, y) }", weights={"y": np.array(y)})
    np.testing.assert_array_equal(evaluated(network, {"x": x})[0], np.fmod(x, y))


def test_the_remainder_by_a_variable_is_exact():
    rng = np.random.default_rng(0)
    quotients = np.exp(rng.uniform(-3, np.log(2**23), 500)) * rng.choice([-1, 1], 500)
    y = np.float32(np.exp(rng.uniform(-20, 20, 1000)) * rng.choice([-1, 1], 1000))
    x = np.float32(np.concatenate([quotients, np.round(quotients)]) * y)
    x[:4], y[:4] = [1, 1, np.inf, 3e38], [0.1, np.inf, 2, 2e38]
    network = network_of("g (float[1000] x, float[1000] y) => (r) { r = Mod<fmod=1>(x, y) }")
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(evaluated(network, {"x": x, "y": y})[0], np.fmod(x, y))


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("g (float[4] x, float z) => (y) { [step] y = Mod<fmod=1>(x, z) }", "quotients under 2^24"),
        ("g (int32[4] x, float z) => (y) { s = Sigmoid(z) a = Abs(x) [step] y = Pow(a, s) }", "only 7 digits"),
        ("g (int32[4] x, float[4] z) => (y) { s = Round(z) [step] y = Pow(x, s) }", "only 7 digits"),
    ],
)
def test_what_is_not_exact_on_every_input_is_only_partly_verified(model, limit):
    found = mo.convert_model(parse(model), backend="tensorrt").verification
    assert found.status == "partly verified"
    assert any(limit in note and "'step'" in note for note in found.notes)


def test_a_frozen_divisor_is_verified():
    model = parse("g (float[4] x, float z) => (y) { y = Mod<fmod=1>(x, z) }")
    assert mo.convert_model(model, backend="tensorrt", input="z->0.1").verification.status == "verified"
