"""version_1/ is never written again: every release must open it as it is."""

import re
import shutil
from pathlib import Path

import pytest

from mo import MoError, convert_model
from mo.graph import schemas
from tests.manual.pages import Page
from tests.snapshots import everything, feed, loaded, snapshot
from tests.support import assert_same, parse, run

VERSION_1 = Path(__file__).parent / "version_1" / "everything.xml"


@pytest.fixture
def path(tmp_path):
    shutil.copytree(VERSION_1.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / VERSION_1.name


def edited(path, old, new):
    text, count = re.subn(old, lambda _: new, path.read_text(encoding="utf-8"), count=1)
    assert count
    path.write_text(text, encoding="utf-8")
    return path


def test_version_1_opens():
    result = convert_model(VERSION_1)
    assert result.verification.status == "verified"
    proto = result.to_proto()
    assert (proto.producer_name, proto.metadata_props[0].value, proto.opset_import[0].version) == ("loom", "a,b", 13)
    for flag in (True, False):
        assert_same(run(proto, feed(flag)), run(everything(), feed(flag)))


def test_the_manuals_example_opens(tmp_path):
    (tmp_path / "m.xml").write_text(Page("snapshots").blocks("xml")[0])
    (tmp_path / "m.bin").touch()
    assert convert_model(tmp_path / "m.xml").verification.status == "verified"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_an_editor_saves_it(path, encoding):
    text = edited(path, ' encoding="UTF-8"\\?>', "?><!-- note -->").read_text(encoding="utf-8")
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert str(loaded(path).graph) == str(loaded(VERSION_1).graph)


def test_ops_of_an_older_opset_are_lifted(tmp_path):
    path = snapshot(parse("g (float[N] x, int64 n) => (y) { y = HammingWindow(n) }", 17), tmp_path / "m.xml")
    for old in ('<attribute name="alpha"[^>]*>', '<attribute name="beta"[^>]*>'):
        path.write_text(re.sub(old, "", path.read_text()))
    op = loaded(edited(path, ' opset="[0-9]+"', ' opset="24"')).graph.ops[0]
    assert op.get("alpha", 25 / 46) == 25 / 46


def test_a_later_opset_is_no_obstacle_while_the_ops_are_the_same(path):
    assert loaded(edited(path, ' opset="[0-9]+"', f' opset="{schemas.NEWEST_OPSET + 5}"')).graph.ops


@pytest.mark.parametrize("function", ["mo.graph.dims.from_terms", "mo.graph.limits.check_node_count"])
def test_a_bug_of_ours_is_not_blamed_on_the_file(path, monkeypatch, function):
    def faulty(argument):
        if argument:
            raise ValueError("ours")

    monkeypatch.setattr(function, faulty)
    with pytest.raises(ValueError, match="ours"):
        loaded(path)


def test_stored_shapes_are_not_trusted(path):
    edited(path, '<out name="y" dtype="float" shape="s0 3"', '<out name="y" dtype="float" shape="7 7"')
    assert str(loaded(path).graph.outputs[0].data.shape) == "(N, 3)"


def test_dims_of_one_name_can_be_trusted(tmp_path):
    path = snapshot(parse("g (float[n] x, float[n] z) => (y) { y = Add(x, z) }"), tmp_path / "m.xml")
    for trust in (False, True):
        x, z = loaded(path, trust_dim_names=trust).graph.inputs
        assert (x.shape == z.shape) is trust


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<mo_snapshot", '<!DOCTYPE a [<!ENTITY e "e">]><mo_snapshot', "a DTD or an entity"),
        ("<mo_snapshot", "<!DOCTYPE mo_snapshot><mo_snapshot", "a DTD or an entity"),
        ('name="join"', 'name="&e;"', "undefined entity"),
        ('snapshot version="1"', 'snapshot version="2" more=""', "(?s)version 2, and this mo reads.*Upgrade mo"),
        ("</mo_snapshot>", "", "cut short"),
        ('name="MatMul" since="13"', 'name="MatMul" since="99"', "Upgrade the onnx package"),
        ('name="join"', 'name="join" colour="red"', r"line \d+: <op> cannot have 'colour'"),
        ('<in name="x" />', '<in name="x" /><inn />', "<inn> cannot be in this <op>"),
        ('<in name="x" />', '<in name="xx" />', "Did you mean 'x'"),
        ('<out name="both"', '<out name="x"', "a name of its own"),
        ('name="axis" int="1"', 'name="axis" float="1"', "must be int"),
        ('name="epsilon"', 'name="epsylon"', "as mo writes it"),
        ('offset="0"', 'offset="8"', "past the end"),
        ('values="0"', 'values="0 0"', "has 2 values"),
        ('shape="s0 4"', 'shape="s9 4"', "no symbol"),
        ('shape="s0 4"', 'shape="div(s0,0) 4"', "positive divisor"),
        ('shape="s0 4"', f'shape="{"min(" * 500}s0"', "nested too deeply"),
        ("<graph>", "<graph>" * 9999, "nested over"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(path, old, new, message):
    with pytest.raises(MoError, match=message):
        convert_model(edited(path, old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[:-1], "too short"),
        (lambda x: x[::-1], "another snapshot"),
        (lambda x: x + b"\0", "another snapshot"),
    ],
)
def test_the_wrong_weights(path, change, message):
    weights = path.with_suffix(".bin")
    weights.write_bytes(change(weights.read_bytes()))
    with pytest.raises(MoError, match=message):
        convert_model(path)
    weights.unlink()
    with pytest.raises(MoError, match=r"everything\.bin', but there is no such file"):
        convert_model(path)
