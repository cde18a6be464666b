import re

import pytest

import mo
from tests.middle.layout.kit import checked
from tests.support import compiled, parse

MODEL = """g (float[1,6,8,4] image) => (mask) {
    r = Relu(image) a = Transpose<perm=[0,3,1,2]>(r) [conv] c = Conv(a, k) mask = Transpose<perm=[0,2,3,1]>(c)
}"""
WEIGHTS = {"k": (3, 4, 1, 1)}


def explained(result):
    return "\n".join(result.context.explanations["layout"])


def test_the_suggested_flags_remove_the_transposes():
    text = explained(compiled(MODEL, weights=WEIGHTS, explain="layout"))
    assert text.count("Conv 'conv' needs this order") == 2
    layouts = re.findall(r'--layout "(.*)"', text)
    assert layouts == ["image(nhwc->nchw)", "mask(nhwc->nchw)"]
    result = compiled(MODEL, weights=WEIGHTS, explain="layout", layout=",".join(layouts))
    assert explained(result) == "no Transpose is left"


def test_a_reshape_is_named_as_the_cause():
    text = "g (float[2,4,6,8] x) => (y) { a = Last(x) [flat] y = Flatten(a) }"
    assert "Flatten 'flat' merges axes" in explained(checked(text, explain="layout"))


def test_nothing_is_explained_unasked():
    assert "layout" not in compiled(MODEL, weights=WEIGHTS).context.explanations


@pytest.mark.parametrize(
    ("flags", "asking"),
    [
        ({"layout": "x(nchw->nhwc)"}, "--layout"),
        ({"layout": "nchw->nhwc"}, "--layout"),
        ({"source_layout": "x(nchw)", "target_layout": "x(nhwc)"}, "--target_layout"),
    ],
)
def test_an_order_that_the_user_asked_for_is_not_advised_against(flags, asking):
    text = explained(
        compiled("g (float[1,4,6,8] x) => (y) { y = Conv(x, k) }", weights=WEIGHTS, explain="layout", **flags)
    )
    assert f"the input 'x' has the order that {asking} asks for" in text
    assert "to change that" not in text


def test_advice_keeps_the_labels_that_were_given():
    flags = {"weights": WEIGHTS, "explain": "layout", "batch": 2}
    text = explained(compiled(MODEL, layout="image(n...c)", **flags))
    layouts = re.findall(r'put "(.*)" in --layout', text)
    assert layouts == ["image(nabc->ncab)", "mask(nhwc->nchw)"]
    assert text.count("in place of its entry") == 1
    assert explained(compiled(MODEL, layout=",".join(layouts), **flags)) == "no Transpose is left"


def test_advice_stays_with_the_flags_that_exclude_layout():
    text = explained(compiled(MODEL, weights=WEIGHTS, explain="layout", source_layout="image(nhwc)"))
    flags = {x: ",".join(re.findall(rf'"(\S*)" in --{x}', text)) for x in ("source_layout", "target_layout")}
    assert explained(compiled(MODEL, weights=WEIGHTS, explain="layout", **flags)) == "no Transpose is left"


def test_advice_keeps_the_batch():
    model = "g (float[1,6,4] x) => (y) { t = Transpose<perm=[1,0,2]>(x) y = Sin(t) }"
    layout = re.findall(r'--layout "(x.*)"', explained(compiled(model, explain="layout", batch=2)))[0]
    assert compiled(model, batch=2, layout=layout).op_types == ["Sin"]


def test_the_suggested_flag_passes_a_name_through_a_shell_as_text():
    model = """g (float[1,8,8,4] "$(touch x)") => (y) {
        a = Transpose<perm=[0,3,1,2]>("$(touch x)")
        y = GlobalMaxPool(a)
    }"""
    lines = mo.convert_model(parse(model), explain="layout", no_verify=True).report["explanations"]["layout"]
    assert "--layout '$(touch x)(nhwc->nchw)'" in "\n".join(lines)
