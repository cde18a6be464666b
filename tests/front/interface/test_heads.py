"""--nms refuses a reading that the model contradicts, and says which one it took."""

import numpy as np
import onnx
import pytest

import mo
from mo.cli.summary import summary
from tests.support import compiled, parse, run

NAMES = str(dict(enumerate("abc")))


def model_of(outputs, body, metadata=None, **weights):
    """`raw` is [1,64,4] and `logits` is [1,64,3], both straight from a linear layer."""
    random = np.random.default_rng(0)
    for name, size in {"w": (8, 3, 2, 2), "to_boxes": (8, 4), "to_classes": (8, 3)}.items():
        weights[name] = random.standard_normal(size).astype(np.float32) / 3
    text = f"""g (float[1,3,16,16] x) => ({outputs}) <int64[3] flat = {{1, 8, 64}}, float side = {{16}}> {{
        c = Conv<strides=[2,2]>(x, w)  r = Reshape(c, flat)  t = Transpose<perm=[0,2,1]>(r)
        raw = MatMul(t, to_boxes)  logits = MatMul(t, to_classes)
        fractions = Sigmoid(raw)  pixels = Mul(fractions, side)  scores = Sigmoid(logits)  {body}
    }}"""
    model = parse(text, weights=weights)
    onnx.helper.set_model_props(model, metadata or {})
    return model


def head(**metadata):
    return model_of("y", "y = Concat<axis=2>(pixels, scores)", metadata)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"end2end": "True"}, "final detections"),
        ({"args": "{'nms': True}"}, "final detections"),
        ({"task": "pose"}, "keypoints"),
        ({"names": str(dict(enumerate("abcdefgh")))}, "metadata names 8"),
    ],
)
def test_metadata_contradicts_the_reading(metadata, message):
    with pytest.raises(mo.UsageError, match=message):
        compiled(head(**metadata), nms=True)


def test_a_cut_before_the_final_detections_is_read():
    result = mo.convert_model(head(end2end="True", names=NAMES), output="pixels,scores", nms="boxes=centers")
    assert (result.report["nms"]["classes"], result.verification.status) == (3, "verified")


@pytest.mark.parametrize(
    ("metadata", "reading"),
    [({}, "objectness and 2 class score(s)"), ({"names": NAMES, "end2end": "False"}, "3 class score(s)")],
)
def test_the_names_of_the_classes_settle_the_reading_and_the_summary_shows_it(metadata, reading):
    report = mo.convert_model(head(**metadata), nms=True).report
    assert f"--nms reads 'y' as centre and size, then {reading}" in summary(report)


@pytest.mark.parametrize(
    "body",
    [
        "y = Concat<axis=2>(pixels, scores, raw)",
        "label = ArgMax<axis=2>(scores)  n = Cast<to=1>(label)  y = Concat<axis=2>(pixels, scores, n)",
        "y = Concat<axis=2>(pixels, scores, pixels)",
    ],
    ids=["mask_coefficients", "class_number", "keypoints"],
)
def test_a_channel_that_is_no_score_is_refused_without_running(body):
    with pytest.raises(mo.UsageError, match="channel 7 of 'y'"):
        mo.convert_model(model_of("y", body), nms=True, no_verify=True)


@pytest.mark.parametrize(
    ("outputs", "body", "given", "message", "remedy"),
    [
        ("pixels, logits", "", "boxes=centers", "are logits", "activation=sigmoid"),
        ("pixels, logits", "", "boxes=centers", "are logits", "activation=none"),
        ("pixels, y", "y = Neg(logits)", "boxes=centers", "not probabilities", "activation=sigmoid"),
        ("fractions, scores", "", "top=5", "from 0 to 1", "boxes=centers"),
        ("pixels, scores", "", "top=5", "negative size", "boxes=centers"),
        ("y, scores", "y = Abs(fractions)", "boxes=centers", "not look like pixels", "units=fractions"),
    ],
)
def test_values_contradict_the_reading_and_the_remedy_works(outputs, body, given, message, remedy):
    model = model_of(outputs, body)
    with pytest.raises(mo.UsageError, match=f"(?s){message}.*{remedy}"):
        mo.convert_model(model, nms=given, resize="linear")
    assert mo.convert_model(model, nms=f"{given},{remedy}", resize="linear").verification.status == "verified"


def test_probabilities_that_were_quantized_along_with_pixels_are_read():
    body = "both = Concat<axis=2>(pixels, scores)  q = QuantizeLinear(both, step)  y = DequantizeLinear(q, step)"
    model = model_of("y", body, step=np.array(1.3, np.float32))
    assert mo.convert_model(model, nms="classes=3").verification.status == "verified"


def test_offsets_from_anchors_are_refused_however_they_are_read():
    with pytest.raises(mo.UsageError, match="offsets from anchors"):
        mo.convert_model(model_of("raw, scores", ""), nms="boxes=centers")


def test_a_second_sigmoid_is_refused():
    with pytest.raises(mo.UsageError, match="already has scores"):
        compiled(head(), nms="activation=sigmoid")


def test_logits_and_fractions_give_the_boxes_of_probabilities_and_pixels():
    feed = {"x": np.random.default_rng(1).standard_normal((1, 3, 20, 48)).astype(np.float32)}
    plain = compiled(model_of("pixels, scores", ""), nms="boxes=centers", resize="letterbox,fill=114")
    detr = compiled(
        model_of("logits, fractions", ""), nms="boxes=centers,activation=sigmoid", resize="letterbox,fill=114"
    )
    for got, wanted in zip(run(detr.proto, feed), run(plain.proto, feed), strict=True):
        assert wanted.any()
        np.testing.assert_allclose(got, wanted, atol=1e-4)
