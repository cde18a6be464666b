"""The examples of docs/editing.md run, and print what it shows."""

import onnx

from tests.deploying import photo
from tests.manual.pages import Page
from tests.support import parse


def test_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(photo(), "photo.onnx")
    onnx.save(parse("g (float[n,5] logits) => (probabilities) { probabilities = Softmax(logits) }", 19), "head.onnx")
    page = Page("editing")
    recorded_flags = page.follow().splitlines()[-1]
    assert f"the flags are `{recorded_flags}`" in page.text
