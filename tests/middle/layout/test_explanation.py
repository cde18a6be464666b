import re

from tests.middle.layout.kit import checked
from tests.support import compiled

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
