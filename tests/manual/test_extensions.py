"""The pages on extensions: their code runs, their reference holds, and their examples work."""

import ast
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import mo
from mo.driver.planning import plan_for
from mo.options import Options
from mo.transform.extensions import load_extensions
from tests.extensions.test_detection import detections
from tests.manual.pages import Page
from tests.processes import ROOT
from tests.support import assert_same, compiled, run

PAGE = Page("extensions")
MODEL = """g (float[N,4] x) => (y) {
    ["encoder/block1/a"] a = Neg(x)
    ["encoder/block2/a"] b = Abs(a)
    y = Tanh(b)
}"""


def test_every_block_and_its_tests_run():
    names = {}
    for block in PAGE.blocks("python"):
        exec(block, names)
        tests = re.findall(r"^def (test_\w+)", block, re.MULTILINE)
        assert tests
        for test in tests:
            names[test]()


def test_a_rule_with_its_test_takes_under_30_lines():
    assert len(PAGE.blocks("python")[0].splitlines()) < 30


def test_the_page_on_configs_runs(tmp_path):
    page, config, names = Page("transformations-config"), tmp_path / "c.json", {}
    config.write_text(page.blocks("json")[0])
    assert compiled(MODEL, transformations_config=config).op_types == ["Block", "Block", "Tanh"]
    exec(page.blocks("python")[0], names)
    entry = {"id": "Scaled", "match_kind": "scope", "instances": ["encoder/"], "custom_attributes": {"gain": 3}}
    config.write_text(json.dumps([entry]))
    assert compiled(MODEL, transformations_config=config, extensions=names["scaled"]).op_types == ["Mul", "Tanh"]


def test_the_page_on_fusions_lists_the_bundled_rules():
    table = re.findall(r"^\| (`.*?) \|", Page("fusions").text, re.MULTILINE)
    bundled = {each.name for each in load_extensions().transforms if not each.tunable}
    assert set(re.findall(r"\w+", " ".join(table))) == bundled <= {x.name for x in plan_for(Options()).transforms}


def test_the_page_on_performance_lists_the_tunable_rules():
    listed = re.findall(r"^\| `(\w+)` \|", Page("performance").text, re.MULTILINE)
    assert {each.name for each in load_extensions().transforms if each.tunable} <= set(listed)


def members(name):
    """Those that a class defines, and those that it sets on its instances."""
    kind = getattr(mo, name)
    made = kind.__init__.__code__.co_names if name == "Graph" else ()
    return {x for x in (*vars(kind), *getattr(kind, "__annotations__", ()), *made) if not x.startswith("__")}


def public_members():
    public = {}
    for name, listed in re.findall(r"^\| `(\w+)` \| (.*?) \|", PAGE.text.partition("## Reference")[2], re.MULTILINE):
        public.setdefault(name, set()).update(re.findall(r"`(\w+)[^`]*`", listed))
    return public


def test_the_public_members_exist():
    public = public_members()
    assert public.keys() == {"Op", "Data", "DType", "Graph", "Builder", "Context", "Match", "ConfigMatch"}
    assert [(name, listed - members(name)) for name, listed in public.items() if listed - members(name)] == []


def test_extensions_and_examples_keep_to_the_public_members():
    public = public_members()
    allowed = set().union(*public.values())
    internal = set().union(*map(members, public)) - allowed
    used = set()
    for file in (*ROOT.glob("extensions/**/*.py"), *ROOT.glob("examples/*.py")):
        tree = ast.parse(file.read_text())
        if any(isinstance(node, ast.Import) and node.names[0].name == "mo" for node in ast.walk(tree)):
            for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
                is_assigned = isinstance(node.ctx, ast.Store) and node.attr in allowed
                # `tensor` is public on a config's match, and internal on a data node.
                if (
                    node.attr in internal
                    or is_assigned
                    or (node.attr == "tensor" and ast.unparse(node.value) != "match")
                ):
                    used.add(f"{file.name}: {ast.unparse(node)}")
    assert used == set()


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def said(name):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return said


def test_group_norm_becomes_the_plugin(example):
    assert "partly verified" in example("group_norm_plugin")
    model = onnx.load("group_norm.onnx")
    plugin, _ = model.graph.node
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in plugin.attribute}
    assert attributes == {"num_groups": 2, "eps": np.float32(1e-5), "plugin_version": b"1", "plugin_namespace": b""}
    assert (plugin.op_type, len(plugin.input)) == ("GroupNormalizationPlugin", 3)
    assert [tuple(weights.dims) for weights in model.graph.initializer] == [(8,), (8,)]
    assert [info.type for info in model.graph.value_info] == [model.graph.input[0].type]


def test_the_ssd_gives_detections(example):
    assert "partly verified" in example("ssd_detection_output")
    feed = {"image": np.random.default_rng(2).random((2, 3, 16, 16), np.float32)}
    locations, confidences, priors = run("ssd.onnx", feed)
    attributes = json.loads((ROOT / "examples" / "ssd_detection_output.json").read_text())[0]["custom_attributes"]
    attributes["keep_top_k"] = [attributes["keep_top_k"]]
    wanted = detections(locations.reshape(2, -1), confidences.reshape(2, -1), priors.reshape(1, 2, -1), **attributes)
    assert wanted[0, 0, -1, 0] == 1
    assert_same(run("ssd.opt.onnx", feed), [wanted])


def test_the_new_op_reaches_an_engine(example):
    pytest.importorskip("tensorrt_rtx")
    assert "\nverified: " in example("new_op_to_engine")
    assert Path("soft_cap.engine").stat().st_size
