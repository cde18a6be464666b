from dataclasses import replace
from pathlib import Path

import pytest

import mo
from mo.driver.compilation import Compilation
from mo.driver.planning import plan_for
from mo.options import Options
from mo.testing import compiled_and_compared
from mo.transform.plan import Plan


def step(name, **placement):
    return mo.graph_transform(name=name, **placement)(lambda graph, context: None)


BASE = Plan(
    {"front": [step("cut")], "middle": [step("fold"), step("layout"), step("last")], "back": []},
    {"front": [], "middle": [step("tidy")], "back": []},
)


def middle(plan):
    return [each.name for each in plan.steps["middle"]]


def test_extensions_go_as_late_as_they_may_whatever_their_order():
    extensions = [step("z"), step("b", before="layout"), step("a"), step("c", before="b", after="fold")]
    expected = ["fold", "c", "b", "layout", "last", "a", "z"]
    assert middle(BASE.extended(extensions)) == middle(BASE.extended(extensions[::-1])) == expected


@pytest.mark.parametrize(
    ("extension", "message"),
    [
        (step("x", before="layuot"), "Did you mean 'layout'"),
        (step("x", before="cut"), "its phase is middle"),
        (step("x", before="fold", after="last"), "no order satisfies"),
    ],
)
def test_a_placement_that_cannot_be_met_is_an_error(extension, message):
    with pytest.raises(mo.MoError, match=message):
        BASE.extended([extension])


def test_two_extensions_cannot_share_a_name():
    with pytest.raises(mo.MoError, match="two transforms are named 'x'"):
        BASE.extended([step("x"), step("x")])


def test_a_name_that_both_have_means_the_extension():
    bundled = replace(step("fuse", before="layout"), is_bundled=True)
    plan = BASE.extended([bundled, step("layout"), step("tidy"), step("a", after="layout")])
    assert middle(plan) == ["fold", "fuse", "mo:layout", "last", "layout", "a", "tidy"]
    assert [each.name for each in plan.cleanup["middle"]] == ["mo:tidy"]
    assert middle(plan.selected(Options.parse(disable="layout,tidy,a"))) == ["fold", "fuse", "mo:layout", "last"]


@pytest.mark.parametrize("name", ["quantize", "dissolve_sequence", "fuse_cache", "fuse_swish", "set_dims"])
def test_an_extension_runs_beside_its_namesake(name):
    rule = mo.rule("Neg", name=name)(lambda op, build: build.Mul(op.inputs[0], -1.0))
    model = "g (float[N] x) => (y) { n = Neg(x) s = Sigmoid(x) m = Mul(x, s) y = Max(n, m) }"
    result = compiled_and_compared(model, extensions=rule)
    assert result.fired(name) == 1 and result.fired("mo:" * (name == "fuse_swish") + "fuse_swish") == 1


def test_a_renamed_step_stays_essential():
    options = Options.parse(extensions=step("set_dims"))
    essential = {each.name for each in Compilation(Path(), options).essential(plan_for(options))}
    assert "mo:set_dims" in essential and "set_dims" not in essential


def test_flags_and_the_environment_switch_transforms_and_disabling_wins(monkeypatch):
    plan = BASE.extended([step("extra", enabled=False), step("engine", backend="tensorrt")])
    assert middle(plan.selected(Options.parse(disable="fold"))) == ["layout", "last"]
    monkeypatch.setenv("MO_ENABLED_TRANSFORMS", "extra,layout")
    monkeypatch.setenv("MO_DISABLED_TRANSFORMS", "layout")
    assert middle(plan.selected(Options.parse())) == ["fold", "last", "extra"]


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(mo.UsageError, match="Did you mean 'tidy'"):
        BASE.selected(Options.parse(disable="tidi"))
