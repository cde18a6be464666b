"""Each attribute of Attention, in each form that a rule edits or lowers, against ONNX Runtime on the source."""

import pytest

from tests.support import compiled_and_compared

ATTRIBUTES = [
    "is_causal=1",
    "left_window_size=1",
    "right_window_size=1",
    "is_causal=1, left_window_size=2",
    "scale=2.0",
    "softcap=1.5",
    "softmax_precision=11",
]
QUERIES = "float[2,4,3,8] q"
KEYS = "float[2,2,5,8] k, float[2,2,5,8] v"
FORMS = {
    "mask": f"g ({QUERIES}, {KEYS}, bool[4,3,5] m) => (y) {{ y = Attention<%s>(q, k, v, m) }}",
    "past": f'g ({QUERIES}, {KEYS}) => (y, a, b) {{ y, a, b = Attention<%s>(q, k, v, "", v, k) }}',
    "lengths": f"""g ({QUERIES}, {KEYS}) => (y) <int64[2] n = {{2,4}}> {{
        y = Attention<%s>(q, k, v, "", "", "", n) }}""",
    "repeated heads": f"""g ({QUERIES}, {KEYS}) => (y) <int64[4] i = {{0,0,1,1}}> {{
        a = Gather<axis=1>(k, i)  b = Gather<axis=1>(v, i)  y = Attention<%s>(q, a, b) }}""",
    "split heads": """g (float[2,3,4,8] q, float[2,5,2,8] k) => (y) {
        a = Transpose<perm=[0,2,1,3]>(q)  b = Transpose<perm=[0,2,1,3]>(k)
        z = Attention<%s>(a, b, b)  y = Transpose<perm=[0,2,1,3]>(z) }""",
}


@pytest.mark.parametrize("opset", [25, 23, 18])
@pytest.mark.parametrize("attributes", ATTRIBUTES)
@pytest.mark.parametrize("form", FORMS)
def test_an_attribute_keeps_its_meaning(form, attributes, opset):
    result = compiled_and_compared(FORMS[form] % attributes, 25, opset=opset)
    if opset == 25:
        assert "Attention" in result.op_types


def test_a_scale_of_zero_is_not_the_default():
    result = compiled_and_compared(FORMS["mask"] % "scale=0.0", 25, opset=18)
    assert "Attention" not in result.op_types
