import numpy as np
import pytest

from mo.testing import parse
from tests.quantize.networks import forms, normal, op_types, quantized, weights

WIDTH, HIDDEN, WORDS = 256, 512, 300
IDS = np.random.default_rng(0).integers(0, WORDS, (16, 12))


def predictor(output="logits", sharpness=1, outlier=1):
    text = f"""g (int64[N,T] ids) => ({output}) {{
        x = Gather(table, ids)  n = LayerNormalization(x, gain)
        [up] u = MatMul(n, wu)  h = Relu(u)  [down] d = MatMul(h, wd)  s = Add(x, d)
        m = LayerNormalization(s, gain)  [head] {output} = MatMul(m, head)
    }}"""
    constants = {"table": normal(WORDS, WIDTH), "gain": 1 + normal(WIDTH) / 8, "wu": weights(WIDTH, HIDDEN)}
    constants["wu"][:, :4] *= outlier
    return parse(text, 17, constants | {"wd": weights(HIDDEN, WIDTH), "head": weights(WIDTH, WORDS) * sharpness})


@pytest.mark.parametrize("flag", ["calibration_data", "verify_inputs"])
def test_ranges_are_found_at_run_time_and_by_token_before_down_projections(flag):
    found = forms(quantized(predictor(), None, **{flag: {"ids": IDS}}))
    assert found["down"] == "int8, range per token"
    assert found["up"] == found["head"] == "int8, run-time range"


def test_a_rotated_language_model_is_not_smoothed():
    def multiplications(**flags):
        return op_types(quantized(predictor(outlier=50), {"ids": IDS}, min_snr=0, **flags)).count("Mul")

    assert multiplications() == multiplications(disable="migrate_outliers")
    unrotated = multiplications(disable="rotate_residual_stream")
    assert unrotated > multiplications(disable="rotate_residual_stream,migrate_outliers")


def test_a_model_that_predicts_no_tokens_is_not_started_so():
    assert forms(quantized(predictor("features"), {"ids": IDS}, min_snr=0))["down"] != "int8, range per token"


@pytest.mark.parametrize(("sharpness", "is_searched"), [(0.2, False), (8, True)])
def test_better_forms_are_looked_for_only_while_the_divergence_is_high(sharpness, is_searched):
    report = quantized(predictor(sharpness=sharpness), {"ids": IDS}, quantize="int4").report["quantization"]
    assert report["outputs"]["logits"]["strict_decibels"] < 20
    assert bool(report["curve"]) == is_searched
