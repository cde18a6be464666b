"""The checks of --quantize, --nms and approximating rules: behind choices, in every profile, and at whose tolerance."""

import numpy as np
import pytest

import mo
from tests.quantize.networks import WIDTH, normal, perceptron, quantized, rows, weights
from tests.support import parse

DETECTOR = parse(
    """g (float[1,64,6,6] x) => (y) <int64[3] flat = {1,7,36}, int64[2] parts = {4,3}, float size = {20}> {
        a = Conv<pads=[1,1,1,1]>(x, u)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, v)  d = Relu(c)  e = Conv(d, w)
        f = Reshape(e, flat)  s = Sigmoid(f)  boxes, scores = Split<axis=1>(s, parts)  pixels = Mul(boxes, size)
        y = Concat<axis=1>(pixels, scores) }""",
    17,
    {"u": weights(64, 64, 3, 3), "v": weights(64, 64, 3, 3, seed=2), "w": weights(7, 64, 1, 1)},
)
PICTURES = [{"x": normal(1, 64, 6, 6, seed=seed)} for seed in range(8)]
TWO_PROFILES = {"dims": "N=1", "profile": ["T=20..24", "T=90"]}


@pytest.fixture
def engine():
    pytest.importorskip("tensorrt_rtx")
    return {"backend": "tensorrt"}


@pytest.fixture(params=["onnx", "ir", "tensorrt"])
def target(request):
    return request.getfixturevalue("engine") if request.param == "tensorrt" else {"backend": request.param}


def cosine_after_quantizing(op_type):
    @mo.rule(op_type, phase="back", after="quantize")
    def to_cosine(op, build):
        return build.Cos(op.inputs[0]) if build.context.options.quantize else None

    return [to_cosine]


def after_a_layer(tail):
    text = f"g (float[16,24,{WIDTH}] x) => (y) <int64[1] k = {{8}}> {{ a = MatMul(x, w)  s = Sigmoid(a)  {tail} }}"
    return parse(text, 17, {"w": weights(WIDTH, WIDTH)})


def verdict(model, data, **flags):
    return quantized(model, data, no_verify=False, **flags).verification


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_scores_of_a_quantized_detector_are_measured(target, precision):
    flags = {"nms": True, "precision": precision, **target}
    found = verdict(DETECTOR, PICTURES, **flags)
    assert found.status == "partly verified"
    assert "was measured on the scores" in found.notes[0]
    assert "the quantizer's own" not in found.notes[0]
    with pytest.raises(mo.MismatchError, match=r"quantizing alone left.*\n  No fault was found without --quant"):
        verdict(DETECTOR, PICTURES, extensions=cosine_after_quantizing("Sigmoid"), **flags)


@pytest.mark.parametrize(
    ("tail", "spoiled"),
    [
        ("y = ArgMax<axis=2>(s)", "Sigmoid"),
        ("top, i = TopK(s, k)  g = GatherElements<axis=2>(x, i)  y = Tanh(g)", "Tanh"),
        ("r = RandomNormalLike(s)  n = Add(s, r)  y = Tanh(n)", "Tanh"),
    ],
)
def test_a_fault_before_or_after_a_choice_is_found(tail, spoiled):
    data = [{"x": rows(seed)} for seed in range(4)]
    assert "with --quantize, the result" in verdict(after_a_layer(tail), data).detail
    with pytest.raises(mo.MismatchError, match="where quantizing alone left"):
        verdict(after_a_layer(tail), data, extensions=cosine_after_quantizing(spoiled))


def test_the_quantizers_figure_is_not_stated_as_the_results():
    @mo.graph_transform(phase="back", after="quantize")
    def rename(graph, context):
        for op in graph.ops:
            if op.type == "Sigmoid":
                op.output.name = "renamed"

    data = [{"x": rows(seed)} for seed in range(4)]
    found = verdict(after_a_layer("y = ArgMax<axis=2>(s)"), data, extensions=[rename])
    assert "with --quantize, the quantized graph keeps" in found.detail
    assert "are the quantizer's own" in found.notes[0]


def test_a_profile_that_no_sample_fits_is_a_doubt(engine):
    def samples(*lengths):
        return [{"x": normal(1, length, WIDTH, seed=seed)} for length in lengths for seed in range(8)]

    found = verdict(perceptron(), samples(24, 24), **engine, **TWO_PROFILES)
    assert found.status == "partly verified"
    assert found.notes[0].startswith("profile 1: no held-out sample fits it")
    assert verdict(perceptron(), samples(24, 90), **engine, **TWO_PROFILES).status == "verified"


def test_an_approximation_is_measured_in_every_profile(engine):
    @mo.rule("Relu", approximates=True)
    def fails_when_long(op, build):
        length = build.Cast(build.Gather(build.Shape(op.inputs[0]), 1), to=1)
        return build.Add(build.Max(op.inputs[0], 0.0), build.Sqrt(build.Sub(np.float32(50), length)))

    with pytest.raises(mo.MismatchError, match=r"(?s)x\[1,90,64\].*NaN.*No fault was found without fails_when_long"):
        mo.convert_model(perceptron(), extensions=[fails_when_long], **engine, **TWO_PROFILES)


def test_a_result_that_lowers_its_own_precision_gets_no_allowance_for_that():
    @mo.rule("Tanh", phase="back", after="quantize")
    def louder_in_bf16(op, build):
        if not build.context.options.quantize:
            return None
        tanh = build.Sub(build.Mul(build.Sigmoid(build.Mul(op.inputs[0], 2.0)), 2.0), 1.0)
        return build.Cast(build.Cast(build.Mul(tanh, 1.07), to=16), to=1)

    data = [{"x": rows(seed)} for seed in range(4)]
    found = verdict(after_a_layer("y = Tanh(a)"), data, extensions=[louder_in_bf16])
    assert "where quantizing alone left" in found.notes[0]


def test_a_second_check_that_does_not_run_is_a_doubt():
    @mo.graph_transform(phase="front")
    def needs_a_snapshot(graph, context):
        if context.options.backend == "onnx":
            raise mo.MoError("it needs a snapshot")

    model = parse("g (float[1,8] x) => (y) { y = Sin(x) }")
    found = mo.convert_model(model, backend="ir", batch=2, extensions=[needs_a_snapshot]).verification
    [note] = [note for note in found.notes if note.startswith("inner tensors were not compared")]
    assert "it needs a snapshot" in note
    assert found.status == "partly verified"


def test_boxes_are_checked_in_every_profile(engine):
    @mo.rule("Abs", phase="back")
    def smaller_in_a_batch(op, build):
        if build.context.options.nms is None:
            return None
        batch = build.Cast(build.Gather(build.Shape(op.inputs[0]), 0), to=1)
        return build.Div(build.Max(op.inputs[0], build.Neg(op.inputs[0])), batch)

    model = parse("g (float[N,7,36] x) => (y) { a = Abs(x)  y = Tanh(a) }")
    flags = {"nms": True, "profile": ["N=1", "N=2"], **engine}
    assert mo.convert_model(model, **flags).verification.detail.count("of 2 profiles") == 2
    with pytest.raises(mo.MismatchError, match=r"(?s)x\[2,7,36\].*No fault was found without --nms"):
        mo.convert_model(model, extensions=[smaller_in_a_batch], **flags)
