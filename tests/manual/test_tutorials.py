"""The tutorials can be followed from start to end in an empty folder, and print what they show."""

from pathlib import Path

import pytest

from tests.manual.pages import Page, run_as_shown, run_command, shows


@pytest.mark.parametrize(
    ("name", "last_file"),
    [("compile", "app.html"), ("layout", "camera.onnx"), ("replacement", "look_alike.opt.onnx")],
)
def test_a_tutorial(name, last_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Page(f"tutorial-{name}").follow()
    assert Path(last_file).exists()


@pytest.mark.parametrize("name", ["layout", "tensorrt"])
def test_the_reference_pages_that_use_the_tutorials_model(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("python examples/channels_last_model.py classifier.onnx")
    for command, shown in Page(name).sessions():
        if "kernels" not in shown:  # which depend on the release and the GPU
            run_as_shown(command, shown)


def test_output_may_differ_from_the_page_only_in_measurements():
    shown = "ops  22  10\n...\nverified in 0.5 s"
    assert shows(shown, "ops    22   10\nsize\nverified in 12.1 s: more")
    assert not shows(shown, "ops  22  11\nsize\nverified in 0.5 s")
    assert not shows(shown, "ops  22  10\nsize\npartly verified in 0.5 s")
