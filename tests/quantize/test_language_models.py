import numpy as np
import pytest

from mo.testing import parse
from tests.quantize.networks import forms, normal, quantized, weights

WIDTH, HIDDEN, WORDS = 256, 512, 300
IDS = np.random.default_rng(0).integers(0, WORDS, (16, 12))


def predictor(output="logits", sharpness=1, outlier=1):
    text = f"""g (int64[N,T] ids) => ({output}) {{
        x = Gather(table, ids)  n = LayerNormalization(x, gain)
        [up] u = MatMul(n, wu)  h = Relu(u)  [down] d = MatMul(h, wd)  s = Add(x, d)
        m = LayerNormalization(s, gain)  [head] {output} = MatMul(m, head)
    }}"""
    constants = {"table": normal(WORDS, WIDTH), "gain": 1 + normal(WIDTH) / 8, "wu": weights(WIDTH, HIDDEN)}
    constants["gain"][:4] *= outlier
    constants["wu"][:, :4] *= outlier
    constants["wu"][:4] /= outlier
    return parse(text, 17, constants | {"wd": weights(HIDDEN, WIDTH), "head": weights(WIDTH, WORDS) * sharpness})


@pytest.mark.parametrize("flag", ["calibration_data", "verify_inputs"])
def test_ranges_are_found_at_run_time_and_by_token_before_down_projections(flag):
    found = forms(quantized(predictor(), None, **{flag: {"ids": IDS}}))
    assert found["down"] == "int8, range per token"
    assert found["up"] == found["head"] == "int8, run-time range"


@pytest.mark.parametrize(("disabled", "is_smoothed"), [([], False), (["rotate_residual_stream"], True)])
def test_only_a_language_model_that_is_not_rotated_is_smoothed(disabled, is_smoothed):
    def graph_without(names):
        return quantized(predictor(outlier=50), {"ids": IDS}, min_snr=0, disable=names).to_proto().graph

    assert (graph_without(disabled) != graph_without([*disabled, "migrate_outliers"])) == is_smoothed


def test_a_model_that_predicts_no_tokens_is_not_started_so():
    assert forms(quantized(predictor("features"), {"ids": IDS}, min_snr=0))["down"] != "int8, range per token"


@pytest.mark.parametrize(("sharpness", "is_searched"), [(0.2, False), (8, True)])
def test_better_forms_are_looked_for_only_while_the_divergence_is_high(sharpness, is_searched):
    report = quantized(predictor(sharpness=sharpness), {"ids": IDS}, quantize="int4").report["quantization"]
    assert report["outputs"]["logits"]["strict_decibels"] < 20
    assert bool(report["curve"]) == is_searched


@pytest.mark.parametrize(("kind", "sharpness", "most"), [("int4", 60, 0.5), ("int8", 300, 0.1)])
def test_a_high_sqnr_does_not_excuse_a_high_divergence(kind, sharpness, most):
    def logits(**flags):
        result = quantized(predictor(sharpness=sharpness), {"ids": IDS}, quantize=kind, **flags)
        return result.report["quantization"]["outputs"]["logits"]

    by_sqnr_alone = logits(min_snr=0)
    assert by_sqnr_alone["strict_decibels"] > 15
    assert logits()["kl_divergence"] <= most < by_sqnr_alone["kl_divergence"]
