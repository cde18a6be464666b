"""docs/flags.md lists every flag, and its examples run."""

import onnx
import pytest

from mo.options import Options
from tests.deploying import SPEECH, photo
from tests.manual.pages import Page, run_as_shown, run_command, shows
from tests.support import parse

PAGE = Page("flags")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(photo(), "photo.onnx")
    onnx.save(parse(SPEECH), "speech.onnx")


def test_every_flag_is_listed():
    assert [name for name in Options.flags() if f"`--{name}`" not in PAGE.text] == []


@pytest.mark.parametrize(("command", "shown"), [*PAGE.sessions(), *Page("verification").sessions()])
def test_sessions(command, shown, models):
    if "--inspect" in command:
        pytest.importorskip("tensorrt_rtx")
    run_as_shown(command, shown)


@pytest.mark.parametrize("command", PAGE.commands())
def test_commands(command, models):
    said = run_command(command)
    assert "verified" in said
    assert "not verified" not in said


def test_python(models):
    (example,) = PAGE.blocks("python")
    exec(example, {})
    assert [info.name for info in onnx.load("photo.planes.onnx").graph.output] == ["scores"]


def test_the_page_on_the_python_api(models):
    page = Page("python-api")
    assert shows(page.blocks("")[0], page.follow())
