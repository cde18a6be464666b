import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import assert_refused, lowered


@pytest.mark.parametrize(
    "model",
    [
        "g (float[2,N,5] x) => (y) { y = Trilu(x) }",
        "g (float[N,5] x) => (y) <int64 k = {-1}> { y = Trilu<upper=0>(x, k) }",
        "g (float[N,8] x) => (y) { y = EyeLike<k=1, dtype=6>(x) }",
        "g (float[N,3,4] x) => (y) { y = Hardmax<axis=1>(x) }",
        "g (int32[N,9] x) => (y) { y = ArgMax<axis=1, select_last_index=1>(x) }",
        "g (int32[N,9] x) => (y) { y = ArgMin<keepdims=0>(x) }",
    ],
)
def test_choices_by_position(model):
    lowered(model)


def test_one_hot_of_negative_and_stray_indices():
    model = "g (int64[6] x, float[2] v) => (y) <int64 depth = {4}> { y = OneHot<axis=0>(x, depth, v) }"
    lowered(model, feeds=[{"x": np.array([0, 3, -1, -4, 4, -5]), "v": np.array([-1, 7], np.float32)}])


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("exclusive", [0, 1])
def test_running_product(reverse, exclusive):
    def expected(x):
        x = x[:, ::-1] if reverse else x
        y = np.cumprod(np.pad(x, [(0, 0), (1, 0)], constant_values=1)[:, :-1] if exclusive else x, 1)
        return [y[:, ::-1] if reverse else y]

    model = f"g (float[N,5] x) => (y) <int64 a = {{1}}> {{ y = CumProd<{reverse=}, {exclusive=}>(x, a) }}"
    lowered(model, opset=26, oracle=expected)


def test_a_running_product_over_a_range_of_lengths():
    model = "g (float[N] x) => (y) <int64 a = {0}> { y = CumProd(x, a) }"
    assert "Scan" not in lowered(model, opset=26, oracle=lambda x: [np.cumprod(x)]).op_types


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize(
    ("op", "operands", "indices"),
    [
        ("ScatterElements", "float[4,3] x, int64[3,2] i, float[3,2] u", [[1, 0], [-3, 3], [1, -1]]),
        ("ScatterND", "float[4,3,2] x, int64[3,2] i, float[3,2] u", [[1, 2], [-3, -1], [0, 0]]),
    ],
)
def test_scatter_takes_in_every_update_of_a_place(op, operands, indices, reduction):
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(4, 3, 2)).astype(np.float32), rng.normal(size=(3, 2)).astype(np.float32)
    feed = {"x": x if op == "ScatterND" else x[..., 0].copy(), "i": np.array(indices), "u": u}
    result = lowered(f'g ({operands}) => (y) {{ y = {op}<reduction="{reduction}">(x, i, u) }}', feeds=[feed])
    assert op not in result.op_types


def test_a_scatter_that_overwrites_stays():
    model = "g (float[4] x, float[2] u) => (y) <int64[2] i = {3,1}> { y = ScatterElements(x, i, u) }"
    assert lowered(model).op_types == ["ScatterElements"]


def test_running_log_sum_exp_neither_overflows_nor_loses_infinities():
    feed = {"x": np.array([[-np.inf, -np.inf, 1, 900, 899], [-900, 0, np.inf, np.inf, 2]], np.float32)}
    model = "g (float[2,5] x) => (y) { y = LogCumSumExp<axis=1>(x) }"
    lowered(model, feeds=[feed], opset=29, oracle=lambda x: [np.logaddexp.accumulate(x, 1)])


def test_a_depth_that_is_fed_as_a_float_is_refused():
    assert_refused("g (int64[6] x, float depth, float[2] v) => (y) { y = OneHot(x, depth, v) }", "Range")


def test_a_range_whose_end_is_fed_as_a_float_is_refused():
    assert_refused("g (float end) => (y) <float one = {1}> { y = Range(one, end, one) }", "Range")


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_beyond_the_layers_limit(largest):
    x = np.random.default_rng(0).permutation(8000).astype(np.float32).reshape(2, 4000)
    x[:, :150], x[:, -150:] = -np.inf, np.inf
    model = f"g (float[2,4000] x) => (v, i) <int64[1] k = {{3990}}> {{ v, i = TopK<largest={largest}>(x, k) }}"
    assert lowered(model, feeds=[{"x": x}], build=bool(largest)).op_types.count("TopK") == 2


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("name", "kind"), [("float", np.float32), ("float16", np.float16)])
def test_top_k_in_rounds_tells_infinity_from_the_last_finite_number(name, kind, largest):
    x = np.ones(4000, kind)
    x[:100], x[100:200] = -np.inf, np.finfo(kind).min
    model = f"g ({name}[4000] x) => (v) <int64[1] k = {{3950}}> {{ v, i = TopK<largest={largest}>(x, k) }}"
    lowered(model, feeds=[{"x": x if largest else -x}])


@pytest.mark.parametrize("name", ["uint8", "int8", "int32"])
def test_top_k_in_rounds_of_integers(name):
    x = np.repeat([0, 1, 2, 3], 1000).astype(name)
    lowered(f"g ({name}[4000] x) => (v) <int64[1] k = {{3950}}> {{ v, i = TopK(x, k) }}", feeds=[{"x": x}])
