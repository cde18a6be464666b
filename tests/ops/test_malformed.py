"""Ops with random operands and attributes, which seldom fit: only the stated kinds of error may come of them."""

import dataclasses

import numpy as np
import pytest
from onnx import AttributeProto

import mo
from mo.graph import Model, Tensor, dtypes, schemas
from mo.graph.graph import constant
from mo.ops.evaluation import evaluate
from mo.ops.inference import infer_op
from mo.ops.record import BUILT_IN
from tests.support import compiled

TRIES = 40
WITHOUT_BODIES = [name for name in BUILT_IN if schemas.schema(name) and name not in ("If", "Loop", "Scan")]
PREFERRED = (dtypes.FLOAT32, dtypes.INT64, dtypes.UINT8, dtypes.INT32, dtypes.BOOL)


def random_op(op_type, rng):
    schema, model = schemas.schema(op_type), Model()
    model.opsets = {"": 21}
    types = {
        name: rng.choice([x for x in PREFERRED if f"tensor({x})" in allowed][:2] or [None])
        for name, allowed in schema.allowed.items()
    }
    usual_rank, inputs = rng.integers(5), []
    for index in range(rng.integers(schema.min_inputs, min(schema.max_inputs, schema.min_inputs + 3) + 1)):
        if (dtype := types[schema.input_variable(index)]) is None:
            return None
        rank = rng.choice([usual_rank, usual_rank, 0, 1, 1, 2]) if index else usual_rank
        values = rng.choice([0, 1, 1, 2, 2, 3, -1, -4, 5], rng.choice([0, *[1, 2, 2, 3, 4] * 4], rank))
        inputs.append(constant(Tensor.of(values.astype(dtype.numpy))))
    attributes = {}
    for name, kind in schema.attribute_types.items():
        if name in ("to", "dtype", "output_dtype", "stash_type", "output_datatype"):
            attributes[name] = dtypes.FLOAT32.code
        elif name == "equation":
            attributes[name] = str(rng.choice(["ij,jk->ik", "...i->i", "ii", "i...,i->...", "ij->k"]))
        elif name in schema.required or rng.random() < 0.3:
            numbers = rng.choice([0, 1, 1, 2, 2, -1, 5], rng.integers(1, 5)).tolist()
            attributes[name] = {AttributeProto.INT: numbers[0], AttributeProto.INTS: numbers}.get(kind)
    if any(attributes[name] is None for name in schema.required):
        return None
    outputs = rng.integers(max(schema.native.min_output, 1), min(schema.native.max_output, 3) + 1)
    return model.graph.add_op(op_type, inputs, attributes, name="op", sources=("op",), outputs=int(outputs))


def outcome(op):
    try:
        infer_op(op)
        evaluate(op, [data.tensor for data in op.inputs])
    except mo.MoError as error:
        return "refused" if str(op) in str(error) else "refused without its name"
    except mo.Unknown:
        return "left"
    return "folded"


def test_a_malformed_op_is_refused_by_name_or_left_to_run_time():
    rng = np.random.default_rng(0)
    ops = filter(None, (random_op(op_type, rng) for op_type in WITHOUT_BODIES for _ in range(TRIES)))
    assert set(map(outcome, ops)) == {"refused", "left", "folded"}


@pytest.mark.parametrize("part", ["shape", "evaluate", "symbolic"])
@pytest.mark.parametrize("error", [TypeError, ValueError, IndexError, KeyError])
def test_a_bug_in_a_record_is_not_put_down_to_the_model(monkeypatch, part, error):
    def faulty(*arguments):
        raise error("a bug of ours")

    monkeypatch.setitem(BUILT_IN, "Sin", dataclasses.replace(BUILT_IN["Sin"], **{part: faulty}))
    with pytest.raises(error, match="a bug of ours"):
        compiled("g (float[2] x) => (y) <float[2] w = {1, 2}> { s = Sin(w)  y = Add(x, s) }")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('g (float[3,8,8] x) => (y) <float[4] s = {1,1,2,2}> { y = Resize(x, "", s) }', "4 scales for 3 axes"),
        ("g (float[N,3] x) => (y) <int64 a = {0}, int64 d = {1}> { s = Shape(x)  y = Range(a, s, d) }", "one number"),
        ("g (int64[3] x) => (y) <int64[2] d = {2,3}, float[2] v = {0,1}> { y = OneHot(x, d, v) }", "one number"),
    ],
)
def test_an_argument_of_the_wrong_length_is_named(text, message):
    with pytest.raises(mo.MoError, match=message):
        compiled(text)


@pytest.mark.parametrize("node", ["Softmax(w)", "ArgMax<axis=1>(w)", "LayerNormalization(w, s)"])
def test_an_empty_result_folds(node):
    weights = {"w": np.zeros((0, 3), np.float32), "s": (3,)}
    assert compiled(f"g () => (y) {{ y = {node} }}", weights=weights).op_types == []


def test_a_reduction_that_the_evaluator_lacks_is_left():
    weights = {"w": (3,), "i": np.array([0, 0]), "u": (2,)}
    text = 'g () => (y) { y = ScatterElements<reduction="mean">(w, i, u) }'
    assert compiled(text, schemas.NEWEST_OPSET, weights).op_types == ["ScatterElements"]
