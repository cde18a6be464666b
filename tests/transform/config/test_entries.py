import json

import pytest

import mo
from mo.transform.config.entries import read_config
from tests.transform.config.kit import points, saved, scope

TEXT = json.dumps([scope("één/", op="X", custom_attributes={"k": 1.5})], indent=2, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_encoding_changes_nothing(tmp_path, encoding, newline):
    (path := tmp_path / "c.json").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    (entry,) = read_config(path)
    assert (entry.instances, entry.op, entry.attributes) == (["één/"], "X", {"k": 1.5})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\r\n {"id": "a"\r\n  "op": 1}]', "line 3, column 3"),
        (b"", "line 1, column 1"),
        (TEXT.encode("latin-1"), "Save it as UTF-8"),
        (b'["\\ud800"]', "not Unicode"),
        (b"{}", r"Put \[ and \]"),
        (b'[{"id": "a", "id": "b"}]', "key 'id' 2 times"),
        (b"[" * 200_000, "too deeply|not JSON"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (path := tmp_path / "c.json").write_bytes(content)
    with pytest.raises(mo.UsageError, match=message):
        read_config(path)


def test_a_missing_file_gets_its_neighbours(tmp_path):
    saved(tmp_path)
    with pytest.raises(mo.UsageError, match=r"Did you mean 'config\.json'"):
        read_config(tmp_path / "confg.json")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (scope("a", custom_atributes={}), r"entry 1 \('it'\).*'custom_atributes'. Did you mean 'custom_attributes'"),
        ({"match_kind": "general"}, "lacks the key 'id'"),
        ({"id": "a", "match_kind": "point"}, "Did you mean 'points'"),
        ({"id": "a", "match_kind": "general", "op": "X"}, "takes no 'op'"),
        ({"id": "a", "match_kind": "scope"}, "lacks the key 'instances'"),
        (points("a", ["b"]), "'start_points' must be a list"),
        (points(["a"], []), "'end_points' must not be empty"),
        (points(["a"], ["b"], include_inputs_to_sub_graph="no"), "must be true or false"),
        (scope("a("), "regular expression"),
        (scope("a", inputs=[{"node": "b", "port": 0}]), "each of 'inputs' must be a list"),
        (scope("a", outputs=[{"node": "b", "port": "0"}]), "'port' must be a whole number"),
        (3, "must be an object"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, entry, message):
    with pytest.raises(mo.UsageError, match=message):
        read_config(saved(tmp_path, entry))
