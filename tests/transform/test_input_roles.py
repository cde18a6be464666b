"""The roles of inputs follow from how the graph uses them, whatever they are called."""

import numpy as np
import pytest

import mo
from mo.front.onnx.loader import load_onnx
from mo.measure.inputs import BoundaryValues, InputRanges, InputSearch
from mo.measure.runtime import CannotRun
from mo.ops.inference import infer_graph
from mo.transform.input_roles import AxisRole, InputRole, InputRoles
from tests.support import compiled, parse, session_for

DECODER = """g (int64[ROWS,NEW] IDS, int64[ROWS,BOTH] MASK, float[ROWS,OLD,4] KEYS) => (y, keys)
    <float one = {1}, float lowest = {-10000}, int64[1] middle = {1}> {
    x = Gather(table, IDS)
    keys = Concat<axis=1>(KEYS, x)
    turned = Transpose<perm=[0,2,1]>(keys)
    scores = MatMul(x, turned)
    kept = Cast<to=1>(MASK)
    hidden = Sub(one, kept)
    bias = Mul(hidden, lowest)
    rows = Unsqueeze(bias, middle)
    masked = Add(scores, rows)
    weights = Softmax(masked)
    y = MatMul(weights, keys)
}"""
PLACEHOLDERS = ("IDS", "MASK", "KEYS", "ROWS", "NEW", "OLD", "BOTH")
NAMINGS = {
    "usual": ("input_ids", "attention_mask", "past_key", "batch", "length", "past_length", "total_length"),
    "meaningless": ("a", "b", "c", "d0", "d1", "d2", "d3"),
    "misleading": ("masked_ids", "past", "mask", "total", "past_length", "batch", "cache"),
}


def decoder(names):
    text = DECODER
    for placeholder, name in zip(PLACEHOLDERS, names, strict=True):
        text = text.replace(placeholder, name)
    return parse(text, 18, {"table": np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)})


def roles_of(source):
    graph = load_onnx(source).graph
    infer_graph(graph)
    return InputRoles(graph)


@pytest.mark.parametrize("names", NAMINGS.values(), ids=NAMINGS)
def test_a_decoder_has_the_same_roles_under_any_names(names):
    roles = roles_of(decoder(names))
    ids, mask, keys = names[:3]
    for ask in (roles.role, roles.likely_role):
        assert [ask(name) for name in (ids, mask, keys)] == [InputRole.INDEX, InputRole.MASK, InputRole.CACHE]
    assert {roles.axis_role(name, 0) for name in (ids, mask, keys)} == {AxisRole.BATCH}
    lengths = [roles.axis_role(name, 1) for name in (ids, mask, keys)]
    assert lengths == [AxisRole.SEQUENCE, AxisRole.TOTAL, AxisRole.CACHE]


@pytest.mark.parametrize(
    ("declared", "body", "role"),
    [
        ("bool[2,3]", "s = Where(v, x, low) y = Softmax(s)", InputRole.MASK),
        ("int64[2,3]", "e = Equal(v, zero) s = Where(e, low, x) y = Softmax(s)", InputRole.MASK),
        ("int64[2,3]", "e = Equal(v, nine) s = Where(e, low, x) y = Softmax(s)", InputRole.OTHER),
        ("int64[2,3]", "c = Cast<to=1>(v) s = Add(c, x) y = Softmax(s)", InputRole.OTHER),
        ("bool[2,3]", "y = Where(v, x, low)", InputRole.OTHER),
        ("int64[2,3]", "c = Cast<to=1>(v) angles = Mul(c, x) y = Cos(angles)", InputRole.POSITION),
        (
            "int64[2,3]",
            "e = Equal(v, zero) g = GatherElements(x, v) s = Where(e, low, g) y = Softmax(s)",
            InputRole.INDEX,
        ),
    ],
)
def test_the_use_of_an_input_gives_its_role(declared, body, role):
    constants = "<float low = {-1e9}, int64 zero = {0}, int64 nine = {9}>"
    assert roles_of(parse(f"g (float[2,3] x, {declared} v) => (y) {constants} {{ {body} }}", 18)).role("v") is role


def test_a_name_counts_only_as_a_likely_role_and_where_the_graph_shows_nothing():
    roles = roles_of(parse("g (float[N,past_length] mask) => (y) { y = Relu(mask) }", 18))
    assert (roles.role("mask"), roles.likely_role("mask")) == (InputRole.OTHER, InputRole.MASK)
    assert (roles.axis_role("mask", 1), roles.likely_axis_role("mask", 1)) == (AxisRole.SEQUENCE, AxisRole.CACHE)


def generated_feeds(names):
    feeds = []
    model = compiled(decoder(names)).context.model
    session = session_for(decoder(names))

    def run(feed):
        try:
            outputs = session.run(None, feed)
        except Exception as error:
            raise CannotRun(str(error)) from None
        feeds.append([value.tolist() for value in feed.values()])
        return dict(enumerate(outputs))

    list(InputSearch(run, lambda feed: {}, model, InputRanges(), False, BoundaryValues()).planned())
    return feeds


@pytest.mark.parametrize("naming", ["meaningless", "misleading"])
def test_generated_inputs_are_the_same_under_any_names(naming):
    feeds = generated_feeds(NAMINGS[naming])
    assert feeds == generated_feeds(NAMINGS["usual"])
    assert all(np.isin(mask, (0, 1)).all() for _, mask, _ in feeds)
    assert any(np.size(keys) == 0 for _, _, keys in feeds)


@mo.rule("Gather")
def read_only_two_rows(op, build):
    if op.inputs[1].made_by("Min"):
        return None
    return build.Gather(op.inputs[0], build.Min(op.inputs[1], 1))


@mo.rule("Sub")
def drop_the_mask(op, build):
    return build.Mul(op.inputs[1], 0.0)


@pytest.mark.parametrize("names", NAMINGS.values(), ids=NAMINGS)
def test_verdicts_are_the_same_under_any_names(names):
    assert mo.convert_model(decoder(names)).verification.status == "verified"
    for wrong in (read_only_two_rows, drop_the_mask):
        with pytest.raises(mo.MismatchError):
            mo.convert_model(decoder(names), extensions=[wrong])
