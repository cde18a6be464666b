"""Faults that even noise hides, and that real data shows: pauses, outliers, offsets, padding and unknown ids."""

import numpy as np
import pytest

import mo
from mo.errors import MismatchError
from tests.support import parse

RNG = np.random.default_rng(0)
WEIGHTS = {
    "filters": RNG.normal(size=(4, 1, 24)).astype(np.float32),
    "table": RNG.normal(size=(300, 4)).astype(np.float32),
    "mix": RNG.normal(size=(4, 4)).astype(np.float32),
}

# The second feature is tested only where the first is above 18.
TREE = """ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0,0,0], nodes_nodeids=[0,1,2,3,4],
    nodes_featureids=[0,0,1,0,0], nodes_modes=["BRANCH_LEQ","LEAF","BRANCH_LEQ","LEAF","LEAF"],
    nodes_values=[18.0,0.0,900.0,0.0,0.0], nodes_truenodeids=[1,0,3,0,0], nodes_falsenodeids=[2,0,4,0,0],
    target_treeids=[0,0,0], target_nodeids=[1,3,4], target_ids=[0,0,0], target_weights=[1.0,2.0,3.0]>"""

# The source, a part of its text, and what a hasty rewrite leaves in its place.
CASES = {
    "a floor below the peak, which only a pause reaches": (
        """g (float[1,1,L] audio) => (y) <float eps = {1e-20}, float depth = {35}, int64[1] axis = {1}> {
            bands = Conv(audio, filters)  squares = Mul(bands, bands)  power = ReduceSum(squares, axis)
            safe = Add(power, eps)  level = Log(safe)
            peak = ReduceMax(level)  floor = Sub(peak, depth)  y = Max(level, floor)
        }""",
        "Max(level, floor)",
        "Identity(level)",
    ),
    "a ceiling after a normalization, which only an outlier reaches": (
        """g (float[1,1,20,20] x) => (y) <float[1] scale = {1}, float[1] bias = {0}, float top = {9}> {
            normal = InstanceNormalization(x, scale, bias)  y = Min(normal, top)
        }""",
        "Min(normal, top)",
        "Identity(normal)",
    ),
    "a peak that leaves out the end": (
        """g (float[1,L] x) => (y) <int64[1] start = {0}, int64[1] end = {9000}, int64[1] axis = {1}> {
            all = Identity(x)  peak = ReduceMax(all)  y = Div(x, peak)
        }""",
        "Identity(x)",
        "Slice(x, start, end, axis)",
    ),
    "a variance as a difference of squares": (
        """g (float[B,32] x) => (y) <int64[1] axis = {1}> {
            mean = ReduceMean(x, axis)  centred = Sub(x, mean)  square = Mul(centred, centred)
            y = ReduceMean(square, axis)
        }""",
        "y = ReduceMean(square, axis)",
        "xx = Mul(x, x)  moment = ReduceMean(xx, axis)  mm = Mul(mean, mean)  y = Sub(moment, mm)",
    ),
    "timestamps that are rounded before they are subtracted": (
        """g (int64[B] begin, int64[B] end) => (y) <float hour = {3600}> {
            ticks = Sub(end, begin)  seconds = Cast<to=1>(ticks)  y = Div(seconds, hour)
        }""",
        "ticks = Sub(end, begin)  seconds = Cast<to=1>(ticks)",
        "b = Cast<to=1>(begin)  e = Cast<to=1>(end)  seconds = Sub(e, b)",
    ),
    "float64 timestamps that are rounded before they are subtracted": (
        "g (double[B] begin, double[B] end) => (y) { span = Sub(end, begin)  y = Cast<to=1>(span) }",
        "span = Sub(end, begin)  y = Cast<to=1>(span)",
        "b = Cast<to=1>(begin)  e = Cast<to=1>(end)  y = Sub(e, b)",
    ),
    "a hash that passes through float32": (
        """g (int64[B] ids) => (y) <int64 rows = {300}, float as_float = {300}> {
            laps = Div(ids, rows)  whole = Mul(laps, rows)  bucket = Sub(ids, whole)  y = Gather(table, bucket)
        }""",
        "whole = Mul(laps, rows)",
        "f = Cast<to=1>(laps)  product = Mul(f, as_float)  whole = Cast<to=7>(product)",
    ),
    "squares of samples that pass through fp16": (
        """g (float[1,400] audio) => (y) <float eps = {1e-5}> {
            squares = Mul(audio, audio)  power = ReduceMean(squares)  safe = Add(power, eps)  rms = Sqrt(safe)
            y = Div(audio, rms)
        }""",
        "power = ReduceMean(squares)",
        "narrow = Cast<to=10>(squares)  wide = Cast<to=1>(narrow)  power = ReduceMean(wide)",
    ),
    "no replacement for the sentinel of a missing value": (
        """g (float[B,6] x) => (y) <float missing = {-999}, float median = {0.3}, float[6,1] w = {1,1,1,1,1,1}> {
            is_missing = Equal(x, missing)  filled = Where(is_missing, median, x)  logit = MatMul(filled, w)
            y = Sigmoid(logit)
        }""",
        "MatMul(filled, w)",
        "MatMul(x, w)",
    ),
    "no replacement for unknown ids": (
        """g (int64[B,T] ids) => (y) <int64 rows = {300}, int64 unknown = {3}> {
            is_known = Less(ids, rows)  safe = Where(is_known, ids, unknown)  y = Gather(table, safe)
        }""",
        "Gather(table, safe)",
        "Gather(table, ids)",
    ),
    "no clamp on ids": (
        "g (int64[B,T] ids) => (y) <int64 last = {299}> { safe = Min(ids, last)  y = Gather(table, safe) }",
        "Gather(table, safe)",
        "Gather(table, ids)",
    ),
    "the last position for the last token": (
        """g (float[9,4] x, uint8[1,9] mask) => (y) <int64 one = {1}, int64 last = {-1}> {
            wide = Cast<to=7>(mask)  length = ReduceSum<keepdims=0>(wide)  at = Sub(length, one)  y = Gather(x, at)
        }""",
        "Gather(x, at)",
        "Gather(x, last)",
    ),
    "a count of pixels in 16 bits": (
        """g (float[1,1,H,W] x) => (y) <float zero = {0}> {
            is_lit = Greater(x, zero)  ones = Cast<to=6>(is_lit)  count = ReduceSum(ones)  y = Cast<to=1>(count)
        }""",
        "y = Cast<to=1>(count)",
        "short = Cast<to=5>(count)  y = Cast<to=1>(short)",
    ),
    "a NaN that passes for a tie": (
        """g (float[B,4] x) => (y, index) <int64[1] axis = {1}, float floor = {1e-12}, int64[1] k = {2}> {
            e = MatMul(x, mix)  norm = ReduceL2(e, axis)  safe = Max(norm, floor)  unit = Div(e, safe)
            scores = MatMul(unit, mix)  y, index = TopK(scores, k)
        }""",
        "Max(norm, floor)",
        "Identity(norm)",
    ),
    "a whole window of padding where none is needed": (
        """g (float[T] x) => (y) <int64[1] window = {13}, int64[1] none = {0}> {
            length = Shape(x)  rest = Mod(length, window)  lack = Sub(window, rest)  extra = Mod(lack, window)
            pads = Concat<axis=0>(none, extra)  y = Pad(x, pads)
        }""",
        "Mod(lack, window)",
        "Identity(lack)",
    ),
    "another threshold on a distance": (
        """g (float[B,32] x) => (y) <int64[1] axis = {1}, float near = {70}, float nearer = {66}> {
            size = Abs(x)  distance = ReduceMax(size, axis)  y = Less(distance, near)
        }""",
        "Less(distance, near)",
        "Less(distance, nearer)",
    ),
    "no replacement for a missing value that only a deep branch tests": (
        """g (float[B,3] x) => (float[B,1] y) <float[3] fill = {40, 500, 0}> {
            is_missing = IsNaN(x)  known = Where(is_missing, fill, x)  y = TREE(known)
        }""".replace("TREE", TREE),
        "Where(is_missing, fill, x)",
        "Identity(x)",
    ),
    "another imputed value that only a deep branch tests": (
        """g (float[B,3] x) => (float[B,1] y) {
            known = ai.onnx.ml.Imputer<imputed_value_floats=[10.0,500.0,0.0], replaced_value_float=nan>(x)
            y = TREE(known)
        }""".replace("TREE", TREE),
        "500.0",
        "1000.0",
    ),
    "the first rows for the rows that edges name": (
        """g (float[V,4] x, int64[E,1] edges) => (y) <int64[1] start = {0}> {
            rows = GatherND(x, edges)  y = MatMul(rows, mix)
        }""",
        "rows = GatherND(x, edges)",
        "count = Shape<end=1>(edges)  rows = Slice(x, start, count)",
    ),
    "another lower bound on a relative position, whose bias large scores drown": (
        """g (float[B,4,64] x, int64[B] distance) => (y) <int64 low = {-40}, int64 high = {40}> {
            near = Clip(distance, low, high)  row = Add(near, high)  bias = Gather(table, row)
            match = Einsum<equation="bhd,bhd->bh">(x, x)  scores = Add(match, bias)  y = Softmax(scores)
        }""",
        "{-40}",
        "{-20}",
    ),
    "coordinates that are rounded before a far mean is taken from them": (
        """g (float[B,4] x) => (y) <float[4] mean = {37.77,-122.42,90,500}, float[4] deviation = {0.03,0.04,1,2}> {
            centred = Sub(x, mean)  standard = Div(centred, deviation)  mixed = MatMul(standard, mix)  y = Tanh(mixed)
        }""",
        "centred = Sub(x, mean)",
        "half = Cast<to=10>(x)  back = Cast<to=1>(half)  centred = Sub(back, mean)",
    ),
    "a mean that is folded into a layer, where it cancels": (
        """g (float[B,4] x) => (y) <float[4] mean = {5e6,2e6,9e6,7e6}> {
            centred = Sub(x, mean)  mixed = MatMul(centred, mix)  y = Tanh(mixed)
        }""",
        "centred = Sub(x, mean)  mixed = MatMul(centred, mix)",
        "raw = MatMul(x, mix)  bias = MatMul(mean, mix)  mixed = Sub(raw, bias)",
    ),
    "a lower cap on the pyramid level of a box": (
        """g (float[N,2] sides) => (y) <int64[1] axis = {1}, float unit = {14}, float ln2 = {0.693147},
            float low = {2}, float high = {5}> {
            area = ReduceProd(sides, axis)  size = Sqrt(area)  ratio = Div(size, unit)  ln = Log(ratio)
            octaves = Div(ln, ln2)  level = Floor(octaves)  y = Clip(level, low, high)
        }""",
        "{5}",
        "{4}",
    ),
    "the magnitude of clipped audio, taken before it is widened": (
        """g (int16[1,T] audio) => (y) <float full_scale = {32768}> {
            wide = Cast<to=1>(audio)  size = Abs(wide)  y = Div(size, full_scale)
        }""",
        "wide = Cast<to=1>(audio)  size = Abs(wide)",
        "narrow = Abs(audio)  size = Cast<to=1>(narrow)",
    ),
    "a forgotten stop token, which rows that are done already hide": (
        """g (int64[B] token, bool[B] done) => (y) <int64 end = {128001}, int64 turn = {128009}> {
            is_end = Equal(token, end)  is_turn = Equal(token, turn)  stops = Or(is_end, is_turn)  y = Or(stops, done)
        }""",
        "Or(is_end, is_turn)",
        "Identity(is_end)",
    ),
    "no clamp on the cosine of a duplicate pair": (
        """g (float[N,4] a, float[N,4] b) => (y) <int64[1] axis = {1}, float low = {-1}, float high = {1}> {
            p = MatMul(a, mix)  q = MatMul(b, mix)  u = LpNormalization(p)  v = LpNormalization(q)  w = Mul(u, v)
            cosine = ReduceSum(w, axis)  safe = Clip(cosine, low, high)  y = Acos(safe)
        }""",
        "Acos(safe)",
        "Acos(cosine)",
    ),
    "a mistyped threshold for one column": (
        """g (float[N,3] x) => (y) <int64[4] columns = {0,1,1,2}, float[4] limits = {35,20000,85000,1.5}> {
            picked = Gather<axis=1>(x, columns)  is_under = Less(picked, limits)  ones = Cast<to=1>(is_under)
            y = MatMul(ones, mix)
        }""",
        "85000",
        "58000",
    ),
    "a difference of longitudes that is not wrapped": (
        """g (float[N,1] a, float[N,1] b) => (y) <float turn = {360}> {
            apart = Sub(a, b)  turns = Div(apart, turn)  whole = Round(turns)  excess = Mul(whole, turn)
            y = Sub(apart, excess)
        }""",
        "Sub(apart, excess)",
        "Identity(apart)",
    ),
    "another weight for one of 200 one-hot keys": (
        f"""g (int64[N,1] code) => (y) <int64[200] keys = {{{",".join(map(str, range(10_000, 30_000, 100)))}}},
            float[200,1] prices = {{{",".join(map(str, range(500, 700)))}}}> {{
            is_key = Equal(code, keys)  one_hot = Cast<to=1>(is_key)  y = MatMul(one_hot, prices)
        }}""",
        ",690,",
        ",0,",
    ),
}


def built(text):
    model = parse(text, 18, weights={name: value for name, value in WEIGHTS.items() if name in text})
    if "ai.onnx.ml" in text and all(opset.domain != "ai.onnx.ml" for opset in model.opset_import):
        model.opset_import.add(domain="ai.onnx.ml", version=3)
    return model


@pytest.mark.parametrize(("text", "part", "replacement"), CASES.values(), ids=CASES)
def test_the_damaged_model_differs(text, part, replacement):
    with pytest.raises(MismatchError):
        mo.compare(built(text), built(text.replace(part, replacement)))


@pytest.mark.parametrize("text", [text for text, _, _ in CASES.values()], ids=CASES)
def test_the_sound_compile_is_verified(text):
    assert mo.convert_model(built(text)).verification.status == "verified"


def test_a_temperature_is_also_tried_away_from_its_floor():
    text = """g (float[B,4] x, float[1] temperature) => (y) <float floor = {0.0001}> {
        safe = Max(temperature, floor)  logits = Div(x, safe)  y = Softmax(logits)
    }"""
    frozen = text.replace("Max(temperature, floor)", "Identity(floor)")
    with pytest.raises(MismatchError, match=r"floats from 0\.05 to 1"):
        mo.compare(built(text), built(frozen))


def test_a_fused_normalization_gets_no_offset_since_some_runtimes_take_its_variance_in_one_pass():
    text = "g (float[B,4] x) => (y) <float[4] scale = {1,2,3,4}> { y = LayerNormalization(x, scale) }"
    assert not any("high level" in label for label in mo.convert_model(built(text)).verification.inputs)


def test_the_lowest_integer_is_not_fed_where_the_source_itself_overflows_on_it():
    narrow = "g (int16[1,T] audio) => (y) { size = Abs(audio)  y = Cast<to=1>(size) }"
    wide = "g (int16[1,T] audio) => (y) { wide = Cast<to=1>(audio)  y = Abs(wide) }"
    assert mo.compare(built(narrow), built(wide)).status == "verified"


POSITIONS = """g (int64[L,1] positions) => (y) <float[4] frequencies = {1,0.1,0.01,0.001}> {
    floats = Cast<to=1>(positions)  angles = Mul(floats, frequencies)  y = Cos(angles)
}"""
ROUNDED_POSITIONS = POSITIONS.replace(
    "floats = Cast<to=1>(positions)", "h = Cast<to=10>(positions) floats = Cast<to=1>(h)"
)


def test_a_cast_to_fp16_that_no_input_shows_leaves_a_doubt():
    outcome = mo.compare(built(POSITIONS), built(ROUNDED_POSITIONS))
    assert outcome.status == "partly verified"
    assert any("rounds 'positions' to float16" in note for note in outcome.notes)


def test_a_cast_to_fp16_that_was_asked_for_or_is_the_sources_own_leaves_none():
    assert mo.compare(built(POSITIONS), built(ROUNDED_POSITIONS), precision="fp16").status == "verified"
    assert mo.convert_model(built(ROUNDED_POSITIONS)).verification.status == "verified"


def test_fp16_is_advised_only_where_it_helps():
    text = "g (float[B,4] x) => (y) <float gain = {2}> { z = Identity(x)  y = Mul(z, gain) }"
    rounded = text.replace("z = Identity(x)", "h = Cast<to=10>(x)  z = Cast<to=1>(h)")
    with pytest.raises(MismatchError, match="give --precision fp16"):
        mo.compare(built(text), built(rounded))
    with pytest.raises(MismatchError) as refusal:
        mo.compare(built(text), built(rounded.replace("{2}", "{3}")))
    assert "--precision" not in str(refusal.value)
