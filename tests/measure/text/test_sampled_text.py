"""With no data, a decoder is measured on its own text."""

import numpy as np
import onnx
import pytest

import mo
from mo.cli.main import main
from mo.driver.compilation import compile_model
from mo.measure.text.language_model import LanguageModel
from mo.options import Options
from tests.measure.text.exports import decoder, encoder
from tests.support import session_for


def sampled(model, **flags):
    """The feeds, or None. The data is there only so that the compile looks for a language model."""
    context = compile_model(model, Options.parse(verify_inputs=[], **flags))
    read = context.results.get(LanguageModel).sampled_text(context.model.graph)
    return read and [sample.feed for sample in read()]


@pytest.mark.parametrize(("form", "length"), [("with_past", 46), ("merged", 46), ("first", 24)])
def test_the_text_is_likely_under_the_model(form, length):
    prefills = [feed for feed in sampled(decoder(form)) if feed["input_ids"].shape[1] > 1]
    assert len({feed["input_ids"].tobytes() for feed in prefills}) == 4
    for feed in prefills:
        [ids], [logits] = feed["input_ids"], session_for(decoder(form)).run(["logits"], feed)[0]
        ranks = (logits[:-1] > logits[np.arange(length - 1), ids[1:], None]).sum(-1)
        assert 0 < ranks.max() < 50
        assert np.median(ranks) < 5


def test_flags_that_narrow_the_result_do_not_change_the_text():
    whole = sampled(decoder())[0]["input_ids"]
    steps = sampled(decoder(), dims="batch_size=1,sequence_length=1,past_sequence_length=1..40")[:12]
    assert all(feed["input_ids"] == whole[0, feed["position_ids"][0]] for feed in steps)


def test_a_text_ends_with_the_table_of_positions():
    model = decoder()
    [table] = [each for each in model.graph.initializer if each.name == "positions"]
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table)[:20], "positions"))
    assert max(feed["position_ids"].max() for feed in sampled(model)) == 19


@pytest.mark.parametrize("model", [encoder, lambda: decoder("first", is_causal=False), lambda: decoder("merged", True)])
def test_other_models_sample_nothing(model):
    assert sampled(model()) is None


def test_the_summary_says_what_was_measured_and_the_bytes_repeat(tmp_path, capsys):
    onnx.save(decoder(), tmp_path / "model.onnx")
    flags = ["--quantize", "int8", "--min_snr", "20", "--start_ids", "1,2"]
    assert main([str(tmp_path / "model.onnx"), "-o", str(tmp_path / "one.onnx"), *flags]) == 0
    said = "".join(capsys.readouterr())
    assert "12 sample(s) of text that the float model wrote itself" in said
    assert "\nverified in" in said
    again = mo.convert_model(tmp_path / "model.onnx", quantize="int8", min_snr=20, start_ids=[1, 2], no_verify=True)
    again.save(tmp_path / "two.onnx")
    assert (tmp_path / "one.onnx").read_bytes() == (tmp_path / "two.onnx").read_bytes()
    record = again.report["quantization"]
    assert (record["is_sampled"], record["is_made_up"]) == (True, False)
    assert record["outputs"]["logits"]["strict_decibels"] >= 20


def test_the_verdict_quotes_the_logits_before_a_cache_that_keeps_less():
    model = decoder()
    model.graph.node[-1].name = "head"
    verification = mo.convert_model(model, quantize="int4", keep_precision="head,Gather", min_snr=0).verification
    logits = verification.errors["logits"].decibels
    cache = min(error.decibels for name, error in verification.errors.items() if name != "logits")
    assert cache < logits
    assert f"keeps {logits} dB (its caches {cache} dB)" in verification.detail
