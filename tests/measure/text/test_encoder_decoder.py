"""A decoder gets its data from its encoder's inputs."""

from pathlib import Path

import numpy as np
import pytest

from mo.cli.main import main
from mo.errors import UsageError
from tests.measure.text.exports import save_export, token_ids
from tests.measure.text.test_token_ids import samples_for
from tests.support import session_for

FIRST, LATER, MERGED = map(Path, ["decoder_model.onnx", "decoder_with_past_model.onnx", "decoder_model_merged.onnx"])
ENCODER = "encoder_model.onnx"
SOURCE = {"input_ids": token_ids(1, 6), "attention_mask": np.array([[1, 1, 1, 1, 0, 0]])}


@pytest.fixture(autouse=True)
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_export(tmp_path)


def greedy_decoding(start=(7,)):
    """The 32 ids after `start`, and the logits of the whole text, with no cache."""
    [states] = session_for(ENCODER).run(None, SOURCE | {"token_type_ids": np.zeros((1, 6), np.int64)})
    session, ids = session_for(FIRST), np.array([start])
    while True:
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.indices(ids.shape)[1]}
        feed |= {"encoder_hidden_states": states, "encoder_attention_mask": SOURCE["attention_mask"]}
        [logits] = session.run(["logits"], feed)
        if ids.size == len(start) + 32:
            return ids[0], logits[0]
        ids = np.append(ids, logits[:, -1:].argmax(-1), 1)


def assert_follow_greedy_decoding(part, samples, start=(7,)):
    ids, logits = greedy_decoding(start)
    for feed in (sample.feed for sample in samples):
        [positions] = feed["position_ids"]
        np.testing.assert_array_equal(feed["input_ids"][0], ids[positions])
        np.testing.assert_allclose(session_for(part).run(["logits"], feed)[0][0], logits[positions], atol=1e-3)


@pytest.mark.parametrize(("part", "count"), [(FIRST, 1), (LATER, 12), (MERGED, 3)])
def test_each_part_gets_the_feeds_of_greedy_decoding(part, count):
    samples = samples_for(part, SOURCE, encoder=ENCODER)
    assert len(samples) == count
    assert_follow_greedy_decoding(part, samples)


@pytest.mark.parametrize(("sizes", "length"), [("1..", 4), ("5..", 5), ("6", 6)])
def test_the_encoders_padding_is_cut_as_far_as_the_result_allows(sizes, length):
    samples = samples_for(MERGED, SOURCE, encoder=ENCODER, dims=f"encoder_sequence_length={sizes}")
    assert {each.feed["past_key_values.0.encoder.key"].shape[2] for each in samples} == {length}
    assert_follow_greedy_decoding(MERGED, samples)


def test_the_first_decoder_can_do_without_the_other():
    LATER.unlink()
    assert_follow_greedy_decoding(FIRST, samples_for(FIRST, SOURCE, encoder=ENCODER))


def test_the_advice_for_a_bare_export_works():
    FIRST.rename("start.onnx")
    config = Path("generation_config.json").rename("elsewhere.json")
    flags = {}
    for advice, flag in (
        ("Add --encoder encoder_model.onnx, and give", {"encoder": ENCODER}),
        ("cannot run the first step.*\n.* --other_decoder decoder_model.onnx", {"other_decoder": MERGED}),
        ("Give the model's decoder_start_token_id in --start_ids", {"start_ids": "[3, 4]"}),
    ):
        with pytest.raises(UsageError, match=advice):
            samples_for(LATER, SOURCE, **flags)
        flags |= flag
    config.rename("config.json")
    samples = samples_for(LATER, SOURCE, **flags)
    FIRST.hardlink_to("start.onnx")
    assert_follow_greedy_decoding(LATER, samples, start=(3, 4))


def test_texts_that_are_decoded_in_a_batch_end_where_they_do_alone():
    Path("config.json").write_text(f'{{"eos_token_id": {list(range(0, 160, 8))}}}')
    rows = token_ids(5, 6)
    together = [each.feed["input_ids"].tolist() for each in samples_for(FIRST, rows, encoder=ENCODER)]
    assert together == [samples_for(FIRST, row, encoder=ENCODER)[0].feed["input_ids"].tolist() for row in rows]
    assert len({len(ids) for [ids] in together}) > 1


def test_decoding_stops_at_the_end_of_the_text():
    ids, _ = greedy_decoding()
    Path("config.json").write_text(f'{{"eos_token_id": [{ids[5]}]}}')
    [sample] = samples_for(FIRST, SOURCE, encoder=ENCODER)
    assert sample.feed["input_ids"].tolist() == [ids[: ids.tolist().index(ids[5], 1) + 1].tolist()]


@pytest.mark.parametrize(
    ("part", "data", "flags", "message"),
    [
        (Path(ENCODER), SOURCE, {"encoder": ENCODER}, "--encoder is for a decoder"),
        (FIRST, SOURCE, {"encoder": "absent.onnx"}, "--encoder: .*absent.onnx"),
        (FIRST, {"audio": np.ones(3)}, {"encoder": ENCODER}, "for the encoder: .*no array for .*'input_ids'"),
        (FIRST, SOURCE, {"encoder": ENCODER, "start_ids": 999}, "cannot start with 999"),
        (FIRST, SOURCE, {"encoder": ENCODER, "start_ids": "<s>"}, "--start_ids <s>: expected"),
        (LATER, SOURCE, {"encoder": ENCODER, "other_decoder": LATER}, "is not a decoder that gives the caches"),
        (LATER, SOURCE, {"encoder": ENCODER, "other_decoder": ENCODER}, "is not a decoder that gives the caches"),
        (FIRST, SOURCE, {"encoder": ENCODER, "dims": "encoder_sequence_length=8.."}, "6 states .* takes 8..\n"),
        (FIRST, None, {"encoder": ENCODER}, "--encoder needs data"),
    ],
)
def test_refusals(part, data, flags, message):
    with pytest.raises(UsageError, match=message):
        samples_for(part, data, **flags)


@pytest.mark.parametrize("part", [LATER, MERGED])
def test_a_decoder_is_quantized_from_the_encoders_ids(part, capsys):
    np.save("ids.npy", token_ids(8, 6))
    data = ["--calibration_data", "ids.npy", "--verify_inputs", "ids.npy", "--no_generated_inputs"]
    assert main([str(part), "--quantize", "int8", "--encoder", ENCODER, *data]) == 0
    said = "".join(capsys.readouterr())
    assert "quantized to int8" in said
    assert "\nverified in" in said
