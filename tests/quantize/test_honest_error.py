"""The stated SQNR holds for each part of an output, for what varies in it, and for nine in ten samples."""

import numpy as np
import pytest

from mo.cli.summary import summary
from mo.measure.error_stats import ErrorStats, output_scales
from mo.testing import parse
from tests.quantize.networks import WIDTH, forms, normal, perceptron, quantized, rows, session, weights


def measured(wanted, errors, **keywords):
    stats = ErrorStats(output_scales(({"y": each} for each in wanted), is_centred=True, seams={})["y"], **keywords)
    for each, error in zip(wanted, errors, strict=True):
        stats.add(each + error, each)
    return stats


def sqnr(noise):
    return -10 * np.log10(noise)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_small_columns_are_measured_apart_from_large_ones():
    wanted = normal(32, 50, 20) * np.float32([300] * 4 + [1] * 16)
    stats = measured(wanted, 0.1 * normal(32, 50, 20, seed=1))
    assert list(stats.noise_by_part) == ["0:4 of axis 1", "4:20 of axis 1"]
    assert sqnr(stats.noise) == pytest.approx(20, abs=1)
    assert sqnr(stats.pooled_noise) > 55


@pytest.mark.parametrize(
    "wanted",
    [
        sigmoid(normal(16, 8, 20) - np.float32([0] * 4 + [12] * 16)),  # rare classes
        np.maximum(normal(16, 8, 20) - np.float32([0] * 10 + [2.5] * 10), 0),  # channels that seldom fire
        normal(16, 8, 100) * np.float32([1] * 99 + [1e-4]),  # one nearly dead channel
        normal(2, 1, 10),  # deviations that differ by chance
    ],
)
def test_look_alikes_are_one_part(wanted):
    assert measured(wanted, np.zeros_like(wanted)).noise_by_part == {}


@pytest.mark.parametrize("lengths", [[40] * 16, range(30, 46)])
def test_an_offset_that_all_samples_share_is_no_signal(lengths):
    offset = 1000 * normal(8)
    wanted = [normal(length, 8, seed=seed) + offset for seed, length in enumerate(lengths)]
    errors = [0.1 * normal(*each.shape, seed=99) for each in wanted]
    assert sqnr(measured(wanted, errors).noise) == pytest.approx(20, abs=1)


def test_an_output_of_millions_of_values_is_centred_too():
    wanted = normal(2, 2, 2_200_000) + np.float32([[1000], [-1000]])
    assert sqnr(measured(wanted, [np.float32([[0.1], [0.1]])] * 2).noise) == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(("quiet", "expected"), [(1, 59), (4, 20)])
def test_the_figure_is_what_nine_in_ten_samples_keep(quiet, expected):
    wanted = normal(20, 1000)
    wanted[:quiet] /= 100
    assert sqnr(measured(wanted, 1e-3 * normal(20, 1000, seed=1)).noise) == pytest.approx(expected, abs=1.5)


def test_a_single_value_that_happens_to_be_near_zero_is_no_quiet_sample():
    assert sqnr(measured(normal(64, 1), np.full((64, 1), 0.01, np.float32)).noise) == pytest.approx(40, abs=1.5)


@pytest.mark.parametrize("form", [np.log, np.asarray])
def test_kl_divergence_of_logits_and_of_probabilities(form):
    stats = ErrorStats(is_class_scores=True)
    stats.add(form(np.float32([[0.25, 0.75]])), form(np.float32([[0.5, 0.5]])))
    assert stats.kl_divergence == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3), rel=1e-5)


@pytest.mark.parametrize("side", [640, 1])
def test_min_snr_holds_for_the_scores_beside_the_boxes(side):
    text = f"""g (float[N,T,{WIDTH}] x) => (y) {{
        [boxes] a = MatMul(x, u)  b = Sigmoid(a)  boxes = Mul(b, side)
        t = Tanh(x)  [scores] c = MatMul(t, v)  d = Sin(c)  e = Sub(d, five)  scores = Sigmoid(e)
        joined = Concat<axis=-1>(boxes, scores)  y = Transpose<perm=[0,2,1]>(joined)
    }}"""
    constants = {
        "u": weights(WIDTH, 64),
        "v": 20 * weights(WIDTH, 80),
        "side": np.float32([side]),
        "five": np.float32([5]),
    }
    result = quantized(parse(text, 17, constants), rows(), min_snr=28)
    assert forms(result)["boxes"].startswith("int8")
    assert forms(result)["scores"] == "float, stored as fp16"
    assert list(result.report["quantization"]["outputs"]["y"]["parts"]) == ["0:64 of axis 1", "64:144 of axis 1"]


def test_logits_are_listed_before_a_worse_cache():
    text = f"""g (float[N,T,{WIDTH}] x) => (cache, y) {{
        a = MatMul(x, u)  cache = Sin(a)  b = MatMul(x, v)  y = Add(b, c)
    }}"""
    model = parse(text, 17, {"u": 5 * weights(WIDTH, WIDTH), "v": weights(WIDTH, WIDTH, seed=2), "c": normal(WIDTH)})
    report = quantized(model, rows(), min_snr=10).report
    logits, cache = (line for line in summary(report) if line.startswith(("  y: ", "  cache: ")))
    assert logits.startswith("  y: ")
    assert "KL divergence" in logits
    assert "KL divergence" not in cache


def test_a_branch_that_no_sample_takes_stays_in_float():
    text = f"""g (float[N,T,{WIDTH}] x, bool is_first) => (y) {{
        y = If(is_first) <then_branch = t () => (a) {{ [taken] a = MatMul(x, u) }}, else_branch = e () => (b) {{
            [untaken] b = MatMul(x, v)
        }}>
    }}"""
    model = parse(text, 17, {"u": weights(WIDTH, WIDTH), "v": weights(WIDTH, WIDTH, seed=2)})
    feeds = [{"x": row[None], "is_first": np.array(True)} for row in rows()]
    assert forms(quantized(model, feeds)) == {"taken": "int8, run-time range", "untaken": "float"}
    feeds[7]["is_first"] = np.array(False)
    assert "float" not in forms(quantized(model, feeds)).values()


def test_the_minimum_holds_without_data():
    text = f"g (float[N,T,{WIDTH}] x) => (y) {{ a = MatMul(x, u)  b = Sin(a)  y = MatMul(b, v) }}"
    model = parse(text, 21, {"u": 10 * weights(WIDTH, WIDTH), "v": weights(WIDTH, WIDTH)})
    result = quantized(model, None, quantize="int4", no_verify=False)
    [wanted], [got] = (session(each).run(None, {"x": rows()}) for each in (model, result.to_proto()))
    assert sqnr(np.square(got - wanted).sum() / np.square(wanted).sum()) > 8
    assert "dB on generated inputs" in result.verification.detail


def notes(data, **flags):
    verification = quantized(perceptron(c=np.zeros(128, np.float32)), data, no_verify=False, **flags).verification
    return verification.notes[0] if verification.status == "partly verified" else None


def test_few_held_out_samples_leave_a_doubt():
    assert "measured on 2 sample(s) only" in notes(rows(count=8))


@pytest.mark.parametrize("sizes", ["12..512", "1..24"])
def test_sizes_far_from_every_sample_leave_a_doubt(sizes):
    assert f"axis 1 of 'x' may be {sizes}" in notes(rows(), dims=f"N=1..64,T={sizes}")


def test_sizes_near_the_samples_and_any_batch_leave_none():
    assert notes(rows(), dims="N=1..64,T=12..48") is None


def test_a_sample_far_worse_than_the_others_leaves_a_doubt():
    data = rows(count=64)
    data[3] /= 100
    assert "disagree widely" in notes(data, disable="clip_ranges")


@pytest.mark.parametrize(("width", "expected"), [(400, 29.7), (2, 11.9)], ids=["large output", "small output"])
def test_one_ruined_sample_does_not_decide_the_knee_unless_the_output_is_small(width, expected):
    wanted = np.float32([[1, -1] * (width // 2), [-1, 1] * (width // 2)] * 8)
    errors = wanted * np.float32(10**-1.5)
    errors[5] = wanted[5]
    stats = measured(wanted, errors)
    assert sqnr(stats.mean_noise) == pytest.approx(11.9, abs=0.2)
    assert sqnr(stats.winsorized_noise) == pytest.approx(expected, abs=0.2)


def test_an_output_with_no_axes_is_centred():
    wanted = [np.asarray(each + 100) for each in normal(64)]
    stats = ErrorStats(output_scales(({"y": each} for each in wanted), is_centred=True, seams={})["y"])
    for each in wanted:
        stats.add(np.asarray(each + np.float32(0.1)), each)
    assert sqnr(stats.noise) == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize(("count", "expected"), [(16, 17), (64, 38)])
def test_a_small_output_on_few_samples_goes_by_the_worst_with_a_margin(count, expected):
    wanted = np.float32([[1, -1], [-1, 1]] * (count // 2))
    errors = np.zeros_like(wanted)
    errors[0] = wanted[0] / 10
    assert sqnr(measured(wanted, errors).noise) == pytest.approx(expected, abs=0.5)
