"""Faults that only particular sizes or values show, and what the verdict says of those that were not tried."""

import dataclasses

import numpy as np
import onnx
import pytest

import mo
from mo.cli.summary import verification_lines
from mo.errors import MismatchError
from tests.support import parse

RNG = np.random.default_rng(0)


def normal(*shape):
    return (RNG.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def changed(array, index, value=0):
    copy = array.copy()
    copy[index] = value
    return copy


def renamed(model):
    """As another exporter would name it: no inner tensor keeps its name."""
    ports = {info.name for info in (*model.graph.input, *model.graph.output)} | {""}
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in ports else f"other_{name}" for name in names]
    for tensor in model.graph.initializer:
        tensor.name = f"other_{tensor.name}"
    return model


def with_ml(model):
    if all(opset.domain != "ai.onnx.ml" for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model


# Its last layers make it too costly to run whole on long inputs.
ENCODER = """g (int64[B,T] ids) => (float[B,T,8] y) <int64 zero = {0}, int64 one = {1}> {
    shape = Shape(ids)
    length = Gather(shape, one)
    positions = Range(zero, length, one)
    words = Gather(vocabulary, ids)
    places = Gather(position_table, positions)
    sum = Add(words, places)
    wide = MatMul(sum, up)
    mixed = MatMul(wide, square)
    bent = Tanh(mixed)
    y = MatMul(bent, down)
}"""
WEIGHTS = {
    "vocabulary": normal(9000, 8) * 90,
    "position_table": normal(2000, 8) * 40,
    "up": normal(8, 768),
    "square": normal(768, 768),
    "down": normal(768, 8),
}
WINDOW = """g (float[T,4] x) => (float[T,4] y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
    shape = Shape(x)
    length = Gather(shape, zero)
    keys = Range(zero, length, one)
    queries = Unsqueeze(keys, last)
    oldest = Sub(queries, window)
    recent = %s(keys, oldest)
    mask = Cast<to=1>(recent)
    y = MatMul(mask, x)
}"""
GUARD = "g (float[B,8] x) => (float[B,4] y) { %s y = MatMul(clean, w) }"
GUARD_WEIGHTS = {"w": normal(8, 4), "fill": np.array(0.5, np.float32)}
TREE = """g (float[1,2] x) => (float[1,1] y) {
    y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0,0,0], nodes_nodeids=[0,1,2,3,4],
        nodes_featureids=[0,0,1,0,0], nodes_values=[0.5,0.0,-1800.25,0.0,0.0], nodes_truenodeids=[1,0,3,0,0],
        nodes_modes=["BRANCH_LEQ","LEAF","%s","LEAF","LEAF"], nodes_falsenodeids=[2,0,4,0,0],
        target_treeids=[0,0,0], target_nodeids=[1,3,4], target_ids=[0,0,0], target_weights=[1.0,2.0,3.0]>(x)
}"""
LABELS = """g (string[B] x) => (int64[B] y) {
    y = ai.onnx.ml.LabelEncoder<keys_strings=["the", "oak", "elm"], values_int64s=[1, 2, %d]>(x)
}"""
SUPPRESSION = """g (float[1,400,4] boxes, float[1,1,400] scores) => (int64[K,3] y)
    <int64[1] cap = {%d}, float[1] overlap = {0.001}, float[1] least = {0.5}> {
    y = NonMaxSuppression(boxes, scores, cap, overlap, least)
}"""
FLOOR = "g (float[B,32] x) => (float[B,8] y) { a = MatMul(x, w) b = Mul(a, a) c = ReduceSum(b) %s y = Add(a, log) }"
FLOOR_WEIGHTS = {"w": normal(32, 8), "floor": np.array(1e-20, np.float32)}
CACHE = """g (float[T,1] x) => (float[1,1] y) <int64[1] end = {9223372036854775807}, int64[1] axis = {0}> {
    kept = Slice(x, start, end, axis)
    y = ReduceSum(kept)
}"""
CELLS = "g (float[B,4] x) => (float[B,4] y) <float stride = {0.03125}, float half = {0.5}> { a = Mul(x, stride) %s }"
SIMILARITY = "g (float[B,32] x) => (float[B,10] y) { unit = LpNormalization(x) logits = MatMul(unit, w) %s }"
PROTOTYPES = {"w": normal(32, 10) * 100, "last": np.array([1])}
REGRESSION = "g (float[B,4] x) => (float[B,1] y) { logit = MatMul(x, w) y = Sigmoid(logit) }"
COEFFICIENTS = np.float32([[0.03], [2e-5], [-0.4], [0.2]])
DECODING = """g (float[1,8] first) => (int64[T,1] tokens) <int64 most = {12}, bool yes = {1}, int64 end = {%d}> {
    last, tokens = Loop(most, yes, first) <body = step (int64 i, bool go, float[1,8] h)
        => (bool more, float[1,8] next, int64[1] token) {
        next = Tanh(h)
        logits = MatMul(next, w)
        token = ArgMax<axis=1, keepdims=0>(logits)
        one = Squeeze(token)
        done = Equal(one, end)
        more = %s
    }>
}"""

# The source and the damaged model, each as text and weights.
DAMAGED = {
    "late positions": (
        (ENCODER, WEIGHTS),
        (ENCODER, WEIGHTS | {"position_table": changed(WEIGHTS["position_table"], 1999)}),
    ),
    "a shortened position table": (
        (ENCODER, WEIGHTS),
        (ENCODER, WEIGHTS | {"position_table": WEIGHTS["position_table"][:1500]}),
    ),
    "one row of a table": ((ENCODER, WEIGHTS), (ENCODER, WEIGHTS | {"vocabulary": changed(WEIGHTS["vocabulary"], 77)})),
    "a window that is one too long": (
        (WINDOW % "Greater", {"window": np.array(1500)}),
        (WINDOW % "GreaterOrEqual", {"window": np.array(1500)}),
    ),
    "a shortened cache": ((CACHE, {"start": np.array([-8192])}), (CACHE, {"start": np.array([-4096])})),
    "no guard for NaN": (
        (GUARD % "bad = IsNaN(x) clean = Where(bad, fill, x)", GUARD_WEIGHTS),
        (GUARD % "clean = Identity(x)", GUARD_WEIGHTS),
    ),
    "a guard for one infinity": (
        (GUARD % "bad = IsInf(x) clean = Where(bad, fill, x)", GUARD_WEIGHTS),
        (GUARD % "bad = IsInf<detect_negative=0>(x) clean = Where(bad, fill, x)", GUARD_WEIGHTS),
    ),
    "a tie in a tree": ((TREE % "BRANCH_LEQ", None), (TREE % "BRANCH_LT", None)),
    "one key": ((LABELS % 3, None), (LABELS % 4, None)),
    "a lower cap": ((SUPPRESSION % 390, None), (SUPPRESSION % 380, None)),
    "no floor under a Log": (
        (FLOOR % "d = Max(c, floor) log = Log(d)", FLOOR_WEIGHTS),
        (FLOOR % "log = Log(c)", FLOOR_WEIGHTS),
    ),
    "halves rounded up": ((CELLS % "y = Round(a)", None), (CELLS % "b = Add(a, half) y = Floor(b)", None)),
    "a Softmax that overflows": (
        (SIMILARITY % "y = Softmax(logits)", PROTOTYPES),
        (SIMILARITY % "e = Exp(logits) sum = ReduceSum(e, last) y = Div(e, sum)", PROTOTYPES),
    ),
    "no tiny weight for a large feature": (
        (REGRESSION, {"w": COEFFICIENTS}),
        (REGRESSION, {"w": changed(COEFFICIENTS, 1)}),
    ),
}


def built(text, weights):
    return with_ml(parse(text, 17, weights))


@pytest.mark.parametrize("case", DAMAGED)
def test_damage_that_ordinary_inputs_miss_is_a_fault(case):
    source, damaged = DAMAGED[case]
    with pytest.raises(MismatchError):
        mo.compare(built(*source), renamed(built(*damaged)))


@pytest.mark.parametrize("case", DAMAGED)
def test_the_undamaged_model_is_verified(case):
    source, _ = DAMAGED[case]
    found = mo.compare(built(*source), renamed(built(*source)))
    assert (found.status, found.notes) == ("verified", ())


@pytest.mark.parametrize(
    ("first", "source", "result"),
    [
        ("Round", "y = Round(a)", "y = Identity(a)"),
        ("Tanh", "y = Softmax(a)", "e = Exp(a) s = ReduceSum(e, last) y = Div(e, s)"),
    ],
)
def test_an_edge_case_that_the_op_before_rules_out_is_not_tried(first, source, result):
    text = f"g (float[B,4] x) => (float[B,4] y) <int64[1] last = {{1}}> {{ a = {first}(x) %s }}"
    assert mo.compare(built(text % source, None), built(text % result, None)).status == "verified"


def test_a_softmax_that_is_written_out_rightly_is_verified():
    stable = "top = ReduceMax<axes=[1]>(logits) d = Sub(logits, top) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)"
    source = built(SIMILARITY % "y = Softmax(logits)", PROTOTYPES)
    assert mo.compare(source, built(SIMILARITY % stable, PROTOTYPES)).status == "verified"


@pytest.mark.parametrize(("end", "condition"), [(2, "Identity(go)"), (3, "Not(done)")])
def test_a_changed_exit_of_a_loop_that_no_input_takes_leaves_a_doubt(end, condition):
    weights = {"w": changed(normal(8, 100), np.s_[:, 2:4])}  # so these two tokens never win
    source = built(DECODING % (2, "Not(done)"), weights)
    found = mo.compare(source, built(DECODING % (end, condition), weights))
    assert found.status == "partly verified"
    assert "the exit of a Loop at Equal 'done'" in found.notes[0]
    assert mo.convert_model(source).verification.status == "verified"


def test_a_table_that_is_rewritten_rightly_is_verified():
    halved = ENCODER.replace(
        "words = Gather(vocabulary, ids)", "half = Gather(vocabulary, ids) words = Add(half, half)"
    )
    other = parse(halved, 17, WEIGHTS | {"vocabulary": WEIGHTS["vocabulary"] / 2})
    assert mo.compare(parse(ENCODER, 17, WEIGHTS), other).status == "verified"


def test_a_rule_that_narrows_the_range_of_an_input_does_not_narrow_its_test():
    table = np.sin(np.arange(5000, dtype=np.float32))
    rule = mo.rule("Sin", name="tabulate")(lambda op, build: build.Gather(table, op.graph.inputs[0]))
    model = parse("g (int64[B,T] at) => (float[B,T] y) { real = Cast<to=1>(at) y = Sin(real) }", 17)
    with pytest.raises(MismatchError, match="tabulate"):
        mo.convert_model(model, extensions=rule)


def window_and_its_rewrite(length):
    weights = {"window": np.array(length)}
    mirrored = WINDOW.replace("%s(keys, oldest)", "Less(oldest, keys)")
    return parse(WINDOW % "Greater", 17, weights), parse(mirrored, 17, weights)


def test_a_limit_that_is_too_costly_to_reach_leaves_a_doubt_that_a_range_removes():
    found = mo.compare(*window_and_its_rewrite(100_000))
    assert found.status == "partly verified"
    assert "axis 0 of 'x' reaches at 100002" in found.notes[0]
    assert mo.compare(*window_and_its_rewrite(100_000), input="x[1..300,4]").status == "verified"


def test_a_piece_that_is_the_same_in_both_models_needs_no_run():
    source, _ = window_and_its_rewrite(100_000)
    assert mo.compare(source, source).status == "verified"


REPHRASED = ENCODER.replace(
    "positions = Range(zero, length, one)", "all = Range(zero, length, one) positions = Abs(all)"
)


def test_the_end_of_a_range_that_the_source_refuses_leaves_a_doubt():
    small = WEIGHTS | {"up": normal(8, 8), "square": normal(8, 8), "down": normal(8, 8)}
    found = mo.compare(parse(ENCODER, 17, small), parse(REPHRASED, 17, small), input="ids[1,1..2100]")
    assert found.status == "partly verified"
    assert "was tried up to 2000, and its range goes to 2100" in found.notes[0]


def test_the_summary_states_the_largest_sizes():
    found = mo.compare(parse(ENCODER, 17, WEIGHTS), parse(REPHRASED, 17, WEIGHTS))
    batch, length = found.largest_sizes["ids"]
    assert length < 2000
    lines = list(verification_lines(dataclasses.asdict(found)))
    assert f"  largest sizes tried: ids[{batch},{length}]" in lines
    assert "  the pieces that depend on sizes were covered up to: ids[1,2000]" in lines


def test_the_scales_of_a_feature_pyramid_get_sizes_that_fit():
    text = """g (float[N,2,H,W] fine, float[N,2,h,w] coarse) => (y) <float[4] twice = {1, 1, 2, 2}> {
        larger = Resize<mode="nearest">(coarse, , twice)
        y = Concat<axis=1>(larger, fine)
    }"""
    assert mo.convert_model(parse(text, 17)).verification.status == "verified"
