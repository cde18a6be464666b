import re

import numpy as np
import pytest

from mo import convert_model
from mo.errors import MismatchError, MoError, UsageError
from tests.deploying import SPEECH, declared, op_types, verified
from tests.support import assert_same, compiled, parse, random_feed, run

WEIGHTS = {"token": (1, 1, 4), "table": (2, 3, 4), "m": (4, 4), "k": (1, 8, 4), "r": (1, 8, 2), "h": (1, 1, 2)}


def model(body, shape="1,6,4"):
    """Lists in braces become int64 constants."""
    lists = dict.fromkeys(re.findall(r"\{[-\d,]+\}", body))
    for at, listed in enumerate(lists):
        body = f"c{at} = Constant<value_ints=[{listed[1:-1]}]>() {body.replace(listed, f'c{at}')}"
    return parse(f"g (float[{shape}] x) => (y) {{ {body} }}", 17, {k: v for k, v in WEIGHTS.items() if k in body})


def assert_sample_by_sample(source, result, count, sizes=(6, 4)):
    x = np.random.default_rng(0).normal(size=(count, *sizes)).astype(np.float32)
    wanted = np.concatenate([run(source, {"x": sample[None]})[0] for sample in x])
    assert_same(run(result, {"x": x})[0], wanted)


REBATCHED = {
    "reshape": "y = Reshape(x, {1,24})",
    "reshape with -1": "y = Reshape(x, {1,-1,2})",
    "merged rows": "a = Reshape(x, {6,4}) b = Gemm(a, m) y = Reshape(b, {1,6,4})",
    "class token": "y = Concat<axis=1>(token, x)",
    "expanded token": "t = Expand(token, {1,2,4}) y = Concat<axis=1>(t, x)",
    "zeros": "z = ConstantOfShape({1,2,4}) y = Concat<axis=1>(x, z)",
    "tile": "y = Tile(x, {1,2,1})",
    "expand": "a = Reshape(x, {6,1,4}) b = Expand(a, {6,2,4}) y = Reshape(b, {1,48})",
    "table for each head": "a = Reshape(x, {2,3,4}) b = Add(a, table) y = Reshape(b, {1,24})",
    "resize": "y = Resize(x, , , {1,6,8})",
    "slice": "y = Slice(x, {0,1}, {1,4})",
    "squeeze all": "a = ReduceMax<axes=[2]>(x) b = Squeeze(a) c = Sin(b) y = Unsqueeze(c, {0})",
    "flatten all": "y = Flatten<axis=0>(x)",
    "size": "n = Size(x) f = Cast<to=1>(n) y = Div(x, f)",
    "computed target": "s = Shape(x) a = Reshape(x, {1,24}) b = Softmax(a) y = Reshape(b, s)",
    "recurrent state": "t = Transpose<perm=[1,0,2]>(x) o, l = LSTM<hidden_size=2>(t, k, r, , , h, h) "
    "y = Reshape(l, {1,2})",
    "transpose written as reshape": "t = Reshape(x, {6,1,4}) o, l = LSTM<hidden_size=2>(t, k, r) y = Squeeze(l, {0})",
    "sequence first": "t = Transpose<perm=[1,0,2]>(x) a = Reshape(t, {6,4}) b = Gemm(a, m) c = Reshape(b, {6,2,2}) "
    "d = Softmax<axis=0>(c) e = Reshape(d, {6,1,4}) y = Transpose<perm=[1,0,2]>(e)",
    "unit axes that disagree": "a = Unsqueeze(x, {0}) b = Unsqueeze(x, {1}) c = Sin(a) y = Mul(b, c)",
    "sample 0": "i = Constant<value_int=0>() a = Gather(x, i) b = Gemm(a, m) y = Unsqueeze(b, {0})",
    "slice assignment": "i = Reshape({0,1,0,4}, {1,2,2}) a = Slice(x, {2}, {4}, {1}) u = Sin(a) y = ScatterND(x, i, u)",
    "slice filled": "i = Reshape({0,2}, {1,2}) u = Reshape(token, {1,4}) y = ScatterND(x, i, u)",
    "slice added to": 'i = Reshape({0,2,0,2}, {2,2}) u = Gather(m, {0,1}) y = ScatterND<reduction="add">(x, i, u)',
    "buffer": "z = ConstantOfShape({1,3,4}) i = Reshape({0,2}, {1,2}) u = ReduceMax<axes=[1], keepdims=0>(x) "
    "y = ScatterND(z, i, u)",
    "assignment with the batch second": "t = Transpose<perm=[1,0,2]>(x) i = Reshape({5}, {1,1}) "
    "u = Slice(t, {0}, {1}) s = ScatterND(t, i, u) y = Transpose<perm=[1,0,2]>(s)",
    "einsum": 'y = Einsum<equation="bic,bjc->bij">(x, x)',
}


@pytest.mark.parametrize("body", REBATCHED.values(), ids=REBATCHED)
@pytest.mark.parametrize("batch", [3, -1])
def test_each_sample_is_as_if_it_ran_alone(body, batch):
    source = model(body)
    result = verified(source, batch=batch)
    for count in (3,) if batch == 3 else (1, 2):
        assert_sample_by_sample(source, result, count)


def test_other_sizes_may_be_open():
    source = model("n = Shape<start=1, end=2>(x) s = Concat<axis=0>({1}, n, {2,2}) y = Reshape(x, s)", "1,n,4")
    assert_sample_by_sample(source, verified(source, batch=-1), 3, (5, 4))


def test_a_declared_batch_that_the_ops_ignore_is_rebatched():
    source = model("y = Reshape(x, {1,-1,2})", "n,6,4")
    assert_sample_by_sample(source, verified(source, batch=3), 3)


def test_the_number_of_samples_stays_out_of_their_values():
    source = model("n = Size(x) f = Cast<to=1>(n) y = Div(x, f)", "n,6,4")
    assert_sample_by_sample(source, verified(source, batch=3), 3)


def test_an_open_batch_is_only_set():
    result = verified(SPEECH, batch=4)
    assert (declared(result.graph.input)["audio"], op_types(result)) == ([4, "length"], ["Equal", "If"])


@pytest.mark.parametrize("shape", ["1,6,4", "n,6,4"])
@pytest.mark.parametrize(
    "body",
    [
        "[guilty] y = ReduceMean(x)",
        "[guilty] y = Softmax<axis=0>(x)",
        '[guilty] y = Einsum<equation="bic,bjc->ij">(x, x)',
        "[guilty] q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    ],
)
def test_what_mixes_samples_is_named(body, shape):
    with pytest.raises(MoError, match="'guilty' mixes the samples"):
        compiled(model(body, shape), batch=2)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("[guilty] y = Concat<axis=0>(x, x)", "'guilty' mixes"),
        ("[guilty] y = Gather(x, {0})", "'guilty' mixes"),
        ("i = Constant<value_int=0>() [guilty] y = Gather(x, i)", "'guilty' takes only the first sample"),
        ("i = Constant<value_int=0>() a = Gather(x, i) [guilty] y = Softmax<axis=0>(a)", "'guilty' mixes"),
        (
            "a = Cast<to=7>(x) i = Slice(a, {0}, {3}, {2}) u = ReduceMax<axes=[2], keepdims=0>(x) "
            "[guilty] y = ScatterND(x, i, u)",
            "'guilty' reads the samples",
        ),
        ("[guilty] y = NonZero(x)", "'guilty' reads the samples"),
        ("[guilty] y = Expand(x, {2,6,4})", "'guilty' stretches"),
        ("a = ReduceMax<axes=[1]>(x) [guilty] y = Add(a, table)", "'guilty' pairs the samples"),
        ("t = Transpose<perm=[1,0,2]>(x) y = Reshape(t, {6,4})", "output 'y' would hold the samples interleaved"),
    ],
)
def test_what_cannot_be_followed_is_named(body, said):
    with pytest.raises(MoError, match=said):
        compiled(model(body), batch=2)


def test_the_layout_says_where_the_batch_is():
    source = "g (float[2,1,4] state, float[1,4] x, float[4] gain) => (y) { a = Add(state, x) y = Mul(a, gain) }"
    with pytest.raises(UsageError, match="first axis may not be the batch"):
        compiled(source, batch=3)
    result = verified(source, batch=3, layout="state(?nc),gain(c)")
    assert declared(result.graph.input) == {"state": [2, 3, 4], "x": [3, 4], "gain": [4]}


def test_taking_sample_zero_and_putting_the_axis_back_leaves_nothing():
    source = model("i = Constant<value_int=0>() a = Gather(x, i) b = Relu(a) y = Unsqueeze(b, {0})")
    assert op_types(verified(source, batch=3)) == ["Relu"]


@pytest.mark.parametrize(("shape", "flags"), [("1,6,4", {"input": "x[3,6,4]"}), ("n,6,4", {"batch": 3})])
@pytest.mark.parametrize("name", ["slice assignment", "slice filled"])
def test_fixed_indices_hold_for_each_sample(name, shape, flags):
    result = verified(source := model(REBATCHED[name], shape), **flags)
    assert op_types(result).count("ScatterND") == 1
    assert_sample_by_sample(source, result, 3)


REBATCHED_FROM_FOUR = {
    "merged rows": "a = Reshape(x, {24,4}) b = Gemm(a, m) y = Reshape(b, {4,6,4})",
    "reshape with -1": "y = Reshape(x, {4,-1})",
    "expanded token": "t = Expand(token, {4,1,4}) y = Concat<axis=1>(t, x)",
    "large expanded token": "t = Expand(token, {4,900,4}) s = Sin(t) y = Concat<axis=1>(s, x)",
    "zeros": "z = ConstantOfShape({4,900,4}) y = Concat<axis=1>(x, z)",
    "table for each head": "a = Reshape(x, {8,3,4}) t = Tile(table, {4,1,1}) b = Add(a, t) y = Reshape(b, {4,24})",
    "expand": "a = Reshape(x, {24,1,4}) b = Expand(a, {24,2,4}) y = Reshape(b, {4,48})",
    "resize": "y = Resize(x, , , {4,6,8})",
    "slice": "y = Slice(x, {0,1}, {4,4})",
    "squeeze all": "a = ReduceMax<axes=[2]>(x) y = Squeeze(a)",
    "computed target": "s = Shape(x) a = Reshape(x, {4,24}) b = Softmax(a) y = Reshape(b, s)",
    "sequence first": "t = Transpose<perm=[1,0,2]>(x) a = Reshape(t, {24,4}) b = Gemm(a, m) c = Reshape(b, {6,4,4}) "
    "y = Transpose<perm=[1,0,2]>(c)",
    "steps": "a = Reshape(x, {24,4}) b = Gemm(a, m) c = Floor(b) y = Reshape(c, {4,24})",
}


@pytest.mark.parametrize("body", REBATCHED_FROM_FOUR.values(), ids=REBATCHED_FROM_FOUR)
@pytest.mark.parametrize("batch", [1, 3, -1])
def test_a_batch_of_four_is_rebatched(body, batch):
    result = verified(source := model(body, "4,6,4"), batch=batch)
    x = np.random.default_rng(0).normal(size=(4, 6, 4)).astype(np.float32)
    for count in (1, 2, 4) if batch == -1 else (batch,):
        assert_same(run(result, {"x": x[:count]})[0], run(source, {"x": x})[0][:count])


def test_a_rebatched_batch_of_four_adds_no_ops():
    result = verified(model("a = Softmax(x) y = Reshape(a, {4,24})", "4,6,4"), batch=-1)
    assert (declared(result.graph.output), op_types(result)) == ({"y": ["batch", 24]}, ["Softmax", "Reshape"])


@pytest.mark.parametrize("layout", [{}, {"layout": "n??"}])
@pytest.mark.parametrize(
    "body",
    [
        "[guilty] y = Reshape(x, {2,48})",
        "[guilty] y = Reshape(x, {6,4,4})",
        "a = Reshape(x, {4,1,24}) [guilty] y = Softmax<axis=0>(a)",
        "a = Reshape(m, {4,1,4}) [guilty] y = Add(x, a)",
        "a = Reshape(m, {4,1,4}) b = Expand(a, {4,900,4}) [guilty] y = Concat<axis=1>(x, b)",
        "i = Reshape({0,2}, {1,2}) u = Reshape(token, {1,4}) [guilty] y = ScatterND(x, i, u)",
    ],
)
def test_four_samples_that_are_not_apart_and_alike_are_refused(body, layout):
    with pytest.raises(MoError, match=r"the batch cannot change: .* 'guilty'"):
        compiled(model(body, "4,6,4"), batch=8, **layout)


@pytest.mark.parametrize(
    "body",
    [
        "[guilty] y = Softmax<axis=0>(x)",
        "[guilty] y = Slice(x, {-1}, {-9}, {0}, {-1})",
        "i = Constant<value_int=0>() [guilty] a = Gather(x, i) y = Add(x, a)",
    ],
)
def test_samples_may_mix_only_in_a_batch_that_is_named_and_needs_no_rebatching(body):
    with pytest.raises(MoError, match=r"the batch cannot change: .* 'guilty'"):
        compiled(model(body, "4,6,4"), batch=8)
    result = convert_model(model(body, "4,6,4"), batch=8, layout="n??")
    assert "'guilty' does not keep samples apart" in result.report["warnings"][0]
    feed = random_feed(wanted := model(body, "8,6,4"), 8)
    assert_same(run(result.to_proto(), feed), run(wanted, feed))


def test_the_verifier_sees_that_four_samples_were_not_alike(monkeypatch):
    monkeypatch.setattr("mo.front.interface.batch.tracking.has_equal_blocks", lambda *_: True)
    with pytest.raises(MismatchError):
        verified(model("a = Reshape(m, {4,1,4}) y = Add(x, a)", "4,6,4"), batch=2)


NOISE = "[guilty] n = RandomNormal<shape=[1,6,4]>() s = Sin(n) y = Add(x, s)"
FILL = "i = Reshape({0,0,0,0}, {1,1,4}) [guilty] y = ScatterElements(x, i, token)"


@pytest.mark.parametrize("flags", [{"batch": 3}, {"input": "x[3,6,4]"}, {"input_shape": "[1..3,6,4]"}])
@pytest.mark.parametrize("body", [NOISE, FILL], ids=["noise", "fill"])
def test_what_would_serve_one_sample_is_named(body, flags):
    with pytest.raises(MoError, match=r"the batch cannot change: .* 'guilty'"):
        compiled(model(body), **flags)


def test_an_axis_that_is_no_batch_may_share_a_draw():
    with pytest.raises(MoError, match=re.escape('add --layout "x(...)"')):
        compiled(model(NOISE), input="x[3,6,4]")
    assert compiled(model(NOISE), input="x[3,6,4]", layout="x(...)").op("Add").output.shape == (3, 6, 4)


@pytest.mark.parametrize("flags", [{"batch": 3}, {"input": "x[3,6,4]"}])
def test_noise_in_the_shape_of_the_samples_is_drawn_for_each(flags):
    result = compiled(model("n = RandomNormalLike(x) y = Add(x, n)"), **flags)
    assert len(np.unique(run(result.proto, {"x": np.zeros((3, 6, 4), np.float32)})[0], axis=0)) == 3


def test_indices_that_are_fed_may_name_any_sample():
    source = "g (float[1,6] x, int64[k,2] at, float[k] new) => (y) { y = ScatterND(x, at, new) }"
    assert compiled(source, input="x[3,6],at,new").op("ScatterND").output.shape == (3, 6)


@pytest.mark.parametrize(("shape", "flags"), [("1,6,4", {"input": "x[3,6,4]"}), ("n,6,4", {"batch": 3})])
@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose<perm=[1,0,2]>(x) o, l = LSTM<hidden_size=2>(t, k, r, , , h, h) y = Squeeze(l, {0})",
        "y = ReverseSequence<batch_axis=0, time_axis=1>(x, {3})",
    ],
    ids=["state", "lengths"],
)
def test_a_constant_for_one_sample_is_repeated_though_no_shape_objects(body, shape, flags):
    source = model(body, shape)
    assert_sample_by_sample(source, verified(source, **flags), 3)


def test_a_batch_above_one_that_needs_no_rebatching_is_read_anew():
    result = verified(model("y = Shape(x)", "4,6,4"), batch=2, layout="n??")
    assert run(result, {"x": np.zeros((2, 6, 4), np.float32)})[0].tolist() == [2, 6, 4]


def test_a_scatter_serves_a_named_batch_that_does_not_grow():
    source = model("i = Reshape({0,2}, {1,2}) u = Reshape(token, {1,4}) y = ScatterND(x, i, u)", "2,6,4")
    x = np.ones((2, 6, 4), np.float32)
    assert_same(run(verified(source, batch="1..2", layout="n??"), {"x": x}), run(source, {"x": x}))


def test_the_first_step_of_a_longer_sequence_is_still_the_first():
    result = convert_model(model("i = Constant<value_int=0>() y = Gather(x, i)", "1,1,4"), input_shape="[3,1,4]")
    assert "takes only the first sample" in result.report["warnings"][0]
    x = np.arange(12, dtype=np.float32).reshape(3, 1, 4)
    assert_same(run(result.to_proto(), {"x": x})[0], x[0])


def test_a_model_that_computes_with_its_batch_of_four_must_name_it():
    with pytest.raises(UsageError, match="may not be the batch"):
        compiled(source := model(REBATCHED["size"], "4,6,4"), batch=2)
    [y] = run(verified(source, batch=2, layout="n??"), {"x": np.ones((2, 6, 4), np.float32)})
    assert_same(y, np.full((2, 6, 4), 1 / 48, np.float32))


@pytest.mark.parametrize("use", ["Relu(first)", "Add(x, first)"])
def test_an_open_batch_of_which_one_sample_is_taken_is_explained_with_advice_that_works(use, caplog):
    model = parse(f"g (float[N,3] x) => (y) <int64 zero = {{0}}> {{ first = Gather(x, zero)  y = {use} }}")
    with pytest.raises(MoError, match="other results in a batch than alone"):
        convert_model(model, batch=4)
    assert "takes one sample of the batch" in caplog.text
    assert convert_model(model, input="x[4,3]").verification.status == "verified"
