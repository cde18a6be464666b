import pytest

import mo
from mo.graph import dims
from mo.testing import compiled, parse

MODEL = """g (float[?] "k.0", float[?] x, float[?] "k.1", float[?] kx0) => (y, z) {
    y = Concat<axis=0>("k.0", x)  z = Concat<axis=0>("k.1", kx0)
}"""


def shapes(model=MODEL, **flags):
    return [(data.name, dims.static(data.shape)) for data in compiled(model, **flags).graph.inputs]


def test_a_star_stands_for_any_text_and_moves_no_input():
    assert shapes(input="k.*[2]") == [("k.0", (2,)), ("x", None), ("k.1", (2,)), ("kx0", None)]


def test_an_input_goes_by_its_own_entry_and_else_by_the_first_pattern():
    assert dict(shapes(input="k*[2],*[3],k.1[4]")) == {"k.0": (2,), "x": (3,), "k.1": (4,), "kx0": (2,)}


def test_a_pattern_takes_one_shape_of_input_shape():
    assert dict(shapes(input="k*,x", input_shape="[2],[5]")) == {"k.0": (2,), "x": (5,), "k.1": (2,), "kx0": (2,)}


def test_a_name_that_holds_a_star_is_no_pattern():
    model = 'g (float[?] "a*", float[?] ab) => (y) { y = Concat<axis=0>("a*", ab) }'
    assert shapes(model, input="a*[2]") == [("a*", (2,)), ("ab", None)]


def test_brackets_in_a_pattern_are_text():
    model = 'g (float[?] "a[0].k", float[?] "a0.k") => (y) { y = Concat<axis=0>("a[0].k", "a0.k") }'
    assert shapes(model, input="a[0].*[2]") == [("a[0].k", (2,)), ("a0.k", None)]


def test_a_cut_drops_inputs_that_a_pattern_fits():
    assert shapes(input="*[2]", output="y") == [("k.0", (2,)), ("x", (2,))]


@pytest.mark.parametrize("flags", [{"input": "k.*[1..4]{f16}"}, {"input": "k.*->[1,2]"}])
def test_patterns_are_verified(flags):
    assert mo.convert_model(parse(MODEL), **flags).verification.status == "verified"


def test_compare_takes_patterns():
    assert mo.compare(parse(MODEL), parse(MODEL), input="*[3]").inputs[0].startswith("k.0[3], x[3]")


def test_a_pattern_that_fits_nothing_is_an_error():
    with pytest.raises(mo.UsageError, match=r"no input fits 'v\*'"):
        compiled(MODEL, input="v*[2]")


@pytest.mark.parametrize(("given", "warns"), [("*[2],k*[3]", True), ("k0[2],k*[3]", True), ("k*[3],*[2]", False)])
def test_a_pattern_that_gets_no_input_is_reported(given, warns):
    result = compiled("g (float[n] k0, float[m] x) => (y) { y = Concat<axis=0>(k0, x) }", input=given)
    assert ["--input k*[3] does nothing" in x for x in result.context.warnings] == [True] * warns
