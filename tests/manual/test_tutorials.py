"""The tutorials can be followed from start to end in an empty folder, and print what they show."""

from pathlib import Path

import pytest

from tests.manual.pages import Page, shows


@pytest.mark.parametrize(
    ("name", "last_file"),
    [("compile", "app.html"), ("layout", "camera.onnx"), ("replacement", "look_alike.opt.onnx")],
)
def test_a_tutorial(name, last_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Page(f"tutorial-{name}").follow()
    assert Path(last_file).exists()


def test_output_may_differ_from_the_page_only_in_measurements():
    shown = "ops  22  10\n...\nverified in 0.5 s"
    assert shows(shown, "ops    22   10\nsize\nverified in 12.1 s: more")
    assert not shows(shown, "ops  22  11\nsize\nverified in 0.5 s")
    assert not shows(shown, "ops  22  10\nsize\npartly verified in 0.5 s")
