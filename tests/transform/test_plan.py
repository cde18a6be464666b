import pytest

import mo
from mo.options import Options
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
        (step("fold"), "two transforms are named"),
    ],
)
def test_a_placement_that_cannot_be_met_is_an_error(extension, message):
    with pytest.raises(mo.MoError, match=message):
        BASE.extended([extension])


def test_flags_and_the_environment_switch_transforms_and_disabling_wins(monkeypatch):
    plan = BASE.extended([step("extra", enabled=False), step("engine", backend="tensorrt")])
    assert middle(plan.selected(Options.parse(disable="fold"))) == ["layout", "last"]
    monkeypatch.setenv("MO_ENABLED_TRANSFORMS", "extra,layout")
    monkeypatch.setenv("MO_DISABLED_TRANSFORMS", "layout")
    assert middle(plan.selected(Options.parse())) == ["fold", "last", "extra"]


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(mo.UsageError, match="Did you mean 'tidy'"):
        BASE.selected(Options.parse(disable="tidi"))
