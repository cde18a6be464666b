"""Token ids alone serve as data."""

import numpy as np
import pytest

import mo
from mo.driver.compilation import compile_model
from mo.errors import UsageError
from mo.measure.dataset import CalibrationDataset
from mo.measure.sample import Sample
from mo.measure.samples.reading import read_samples
from mo.options import Options
from tests.measure.text.exports import VOCABULARY, decoder, encoder, token_ids
from tests.support import session_for

CACHE = "past_key_values.0.decoder.key"


def samples_for(model, data, **flags):
    context = compile_model(model, Options.parse(verify_inputs=data, **flags))
    return list(read_samples(context.options.verify_inputs, context.model.graph))


def runs_of(samples):
    """The cached and the new tokens of each."""
    return [(each.feed[CACHE].shape[2], each.feed["input_ids"].shape[1]) for each in samples]


def logits_of_whole(ids):
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.indices(ids.shape)[1]}
    return session_for(decoder("first")).run(["logits"], feed)[0]


@pytest.mark.parametrize("form", ["with_past", "merged"])
def test_a_prefill_and_steps_give_the_logits_of_the_whole_text(form):
    model, ids = decoder(form), token_ids(1, 10)
    samples = samples_for(model, {"input_ids": ids})
    assert runs_of(samples) == [(0, 8), (8, 1), (9, 1)]
    pieces = [session_for(model).run(["logits"], each.feed)[0] for each in samples]
    np.testing.assert_allclose(np.concatenate(pieces, 1), logits_of_whole(ids), atol=1e-3)


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ({"dims": "sequence_length=1,past_sequence_length=1.."}, [(n, 1) for n in range(1, 8)]),
        ({"dims": "sequence_length=1,past_sequence_length=2..4"}, [(2, 1), (3, 1), (4, 1)]),
        ({"dims": "sequence_length=1..5,past_sequence_length=0"}, [(0, 5)]),
        ({"dims": "sequence_length=1..4,past_sequence_length=0..5"}, [(0, 4), (4, 1), (5, 1)]),
        ({"dims": "sequence_length=4,past_sequence_length=?"}, [(0, 4), (4, 4)]),
        ({"output": "logits[:,-1:]"}, [(0, 6), (6, 1), (7, 1)]),
    ],
)
def test_the_runs_are_those_that_the_result_takes(flags, runs):
    model, ids = decoder(), token_ids(1, 8)
    samples = samples_for(model, ids, **flags)
    assert runs_of(samples) == runs
    past, new = runs[-1]
    got = session_for(model).run(["logits"], samples[-1].feed)[0]
    np.testing.assert_allclose(got, logits_of_whole(ids)[:, past : past + new], atol=1e-3)


@pytest.mark.parametrize(("value", "runs"), [(True, [(1, 1), (2, 1), (3, 1)]), (False, [(0, 4)])])
def test_a_frozen_switch_leaves_one_phase(value, runs):
    samples = samples_for(
        decoder("merged"), token_ids(1, 4), freeze_placeholder_with_value=f"use_cache_branch->{value}"
    )
    assert [(each.feed["position_ids"][0, 0], each.feed["input_ids"].shape[1]) for each in samples] == runs


def test_a_fixed_batch_is_filled_with_texts():
    ids = token_ids(3, 6)
    samples = samples_for(decoder(), ids, dims="batch_size=2")
    prefills = [each.feed["input_ids"].tolist() for each in samples if not each.is_continuation]
    assert prefills == [ids[[0, 1], :4].tolist(), ids[[2, 2], :4].tolist()]
    got = session_for(decoder()).run(["logits"], samples[2].feed)[0]
    np.testing.assert_allclose(got, logits_of_whole(ids[:2])[:, -1:], atol=1e-3)


def test_padding_takes_up_no_positions_and_gets_no_steps():
    ids, mask = token_ids(1, 9), np.array([[0, 0, 1, 1, 1, 1, 1, 0, 0]])
    samples = samples_for(decoder(), {"input_ids": ids, "attention_mask": mask})
    assert [each.feed["position_ids"].tolist() for each in samples] == [[[0, 0, 0, 1, 2]], [[3]], [[4]]]
    got = session_for(decoder()).run(["logits"], samples[-1].feed)[0]
    np.testing.assert_allclose(got, logits_of_whole(ids[:, 2:7])[:, -1:], atol=1e-3)


def test_caches_with_other_names_are_paired_in_order():
    model = decoder()
    for number, output in enumerate(model.graph.output[1:]):
        model.graph.node.add(op_type="Identity", input=[output.name], output=[f"result{number}"])
        output.name = f"result{number}"
    ids = token_ids(1, 5)
    got = session_for(model).run(["logits"], samples_for(model, ids)[-1].feed)[0]
    np.testing.assert_allclose(got, logits_of_whole(ids)[:, -1:], atol=1e-3)


def test_the_steps_of_a_text_are_held_out_with_it():
    samples = samples_for(decoder(), token_ids(12, 6))
    dataset = CalibrationDataset.split(lambda: samples, reference=None)
    assert sorted(dataset.held_out) == [9, 10, 11, 21, 22, 23, 27]


def test_every_held_out_text_keeps_some_steps_where_those_are_many():
    samples = [Sample("", {"ids": text}, is_continuation=step > 0) for text in range(32) for step in range(12)]
    dataset = CalibrationDataset.split(lambda: samples, reference=None)
    assert len(dataset.held_out) <= 64
    assert {index // 12 for index in dataset.held_out} == set(range(3, 32, 4))
    assert {index // 12 % 4 for index in dataset.calibration} == {0, 1, 2}


def test_an_encoder_gets_a_mask_and_token_types_for_texts_of_any_length():
    feeds = [each.feed for each in samples_for(encoder(), [[5, 6, 7], [8, 9]])]
    assert [{name: x.tolist() for name, x in feed.items()} for feed in feeds] == [
        {"input_ids": [[5, 6, 7]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]},
        {"input_ids": [[8, 9]], "attention_mask": [[1, 1]], "token_type_ids": [[0, 0]]},
    ]


def test_complete_feeds_are_left_as_they_are():
    ids = token_ids(3, 5)
    [sample] = samples_for(encoder(), {"input_ids": ids, "attention_mask": ids % 2, "token_type_ids": ids % 2})
    np.testing.assert_array_equal(sample.feed["token_type_ids"], ids % 2)


PADDED = np.pad(token_ids(4, 5), [(0, 0), (0, 3)])


@pytest.mark.parametrize(
    ("model", "data", "flags", "message"),
    [
        (encoder, PADDED, {}, "4 of 4 row.* a run of 0, which looks like padding\n  Save 'attention_mask' too"),
        (encoder, {"input_ids": PADDED, "attention_masks": PADDED}, {}, "Did you mean 'attention_mask'"),
        (
            encoder,
            token_ids(1, 9),
            {"dims": "encoder_sequence_length=1..8"},
            "9 tokens, but the result takes 8 at most",
        ),
        (lambda: encoder("key_padding_mask"), {"input_ids": PADDED}, {}, "no array for the input 'key_padding_mask'"),
        (decoder, np.array([[3, VOCABULARY]]), {}, "holds 160, but the model's ids are 0..159"),
        (decoder, np.array([[3, 0.5]]), {}, "holds 0.5"),
        (decoder, {"input_ids": PADDED, "attention_mask": PADDED[:, :2]}, {}, r"'attention_mask' is \[4,2\]"),
        (decoder, token_ids(1, 400), {}, "fills in the other inputs failed.*\n  Give shorter texts"),
        (decoder, token_ids(1, 3), {"dims": "sequence_length=8.."}, "has 3 token.*needs 8 or more"),
    ],
)
def test_refusals(model, data, flags, message):
    with pytest.raises(UsageError, match=message):
        samples_for(model(), data, **flags)


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_a_decoder_is_calibrated_and_verified_on_ids(kind, tmp_path):
    np.savez(tmp_path / "ids.npz", input_ids=token_ids(16, 24).astype(np.int32))
    flags = {"calibration_data": tmp_path / "ids.npz", "verify_inputs": token_ids(2, 9), "no_generated_inputs": True}
    result = mo.convert_model(decoder(), quantize=kind, **flags)
    record = result.report["quantization"]
    assert (record["calibration_samples"], record["held_out_samples"], record["is_sampled"]) == (24, 8, False)
    assert result.verification.status == "verified"


def test_a_cache_that_a_step_hardly_changes_is_no_cause_for_doubt():
    result = mo.convert_model(decoder(), quantize="int4", verify_inputs=token_ids(2, 300), no_generated_inputs=True)
    assert (result.verification.status, result.verification.notes) == ("verified", ())


def test_two_decoders_are_compared_on_ids():
    flags = {"verify_inputs": token_ids(1, 9), "no_generated_inputs": True}
    assert mo.compare(decoder(), decoder(), **flags).inputs[-1].endswith("after 8 token(s)")
    with pytest.raises(mo.MismatchError):
        mo.compare(decoder(), decoder(is_causal=False), **flags)


def test_the_recorded_first_step_of_a_merged_decoder_may_have_empty_caches():
    first = samples_for(decoder("merged"), token_ids(1, 5))[0].feed
    flags = {"dims": "past_sequence_length=1.."}
    assert runs_of(samples_for(decoder("merged"), first, **flags)) == [(0, 3)]
    with pytest.raises(UsageError, match=r"is a float32\[1,2,0,64\], but the input takes"):
        samples_for(decoder("merged"), first | {"use_cache_branch": np.array([True])}, **flags)
