"""The commands of docs/transformers.md run, and print what it shows."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.causal_decoders import causal_decoder, decoder_feed
from tests.decoders import merged_decoder
from tests.manual.pages import Page, run_as_shown, run_command
from tests.processes import ROOT
from tests.support import assert_same, parse, run

PAGE = Page("transformers")
ENCODER = """g (int64[batch_size,sequence_length] input_ids, int64[batch_size,sequence_length] attention_mask)
    => (last_hidden_state) <int64[1] rows = {1}, float zero = {0}, float hidden = {-1e30}> {
    x = Gather(embedding, input_ids)  keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)
    kept = Cast<to=9>(attention_mask)  row = Where(kept, zero, hidden)  bias = Unsqueeze(row, rows)
    masked = Add(scores, bias)  weights = Softmax(masked)  last_hidden_state = MatMul(weights, x)
}"""


def session_with(word):
    (session,) = (each for each in PAGE.sessions() if each[0].startswith("mo") and word in each[0])
    return session


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(causal_decoder(), "decoder.onnx")
    onnx.save(parse(ENCODER, weights={"embedding": (50, 8)}), "encoder.onnx")
    onnx.save(merged_decoder(), "merged.onnx")


@pytest.mark.parametrize("command", PAGE.commands())
def test_commands(command):
    said = run_command(command)
    assert "agrees with the source" + " in each of 2 profiles" * ("--profile" in command) in said
    if "--single_token_steps" in command:
        assert "hint: every cache can keep" in said
    if "--opset 23" in command:
        kinds = [node.op_type for node in onnx.load("decoder.opt.onnx").graph.node]
        assert (kinds.count("Attention"), kinds.count("Softmax")) == (2, 0)


@pytest.mark.parametrize(("command", "shown"), [each for each in PAGE.sessions() if each[1].startswith("error:")])
def test_errors(command, shown):
    run_as_shown(command, shown)


def test_the_quantized_decoder_generates_from_a_shared_cache():
    run_as_shown(*session_with("--quantize"))
    generate = runpy.run_path(str(ROOT / "examples" / "generate.py"))["generate"]
    prompt = [3, 1, 4, 1, 5]
    (generated,) = generate(ort.InferenceSession("fast.onnx"), [prompt], 8)
    ids = prompt + generated[:-1]
    feed = decoder_feed(causal_decoder(), ["1" * len(ids)], len(ids))
    feed |= {"input_ids": np.array([ids]), "position_ids": np.arange(len(ids))[None]}
    logits = run("decoder.onnx", feed)[0][0, len(prompt) - 1 :]
    shortfall = logits.max(-1) - logits[range(len(generated)), generated]
    assert shortfall.max() < 0.1 * logits.std()


def test_the_embedder_gives_a_padded_text_what_it_gives_alone():
    run_as_shown(*session_with("encoder.onnx"))
    alone = {"input_ids": np.array([[7, 8, 9]]), "attention_mask": np.ones((1, 3), np.int64)}
    mean = run("encoder.onnx", alone)[0].mean(1)
    padded = {name: np.pad(value, ((0, 0), (0, 2))) for name, value in alone.items()}
    assert_same(run("embedder.onnx", padded)[0], mean / np.linalg.norm(mean))


def test_python():
    pytest.importorskip("tensorrt_rtx")
    (example,) = PAGE.blocks("python")
    exec(example, names := {})
    assert names["result"].verification.status == "verified"
    assert Path("decoder.engine").stat().st_size
