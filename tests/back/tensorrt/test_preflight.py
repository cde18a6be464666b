import pytest

import mo
from mo.back.tensorrt.editions import installed_edition
from tests.back.tensorrt.engines import network_of
from tests.support import parse

MODEL = """<ir_version: 8, opset_import: ["": 19, "my": 1]>
g (float[N,3] x, string[2] words) => (float[N,3] a, float[N,3] b, int64[2,M] c, float[2] d) {
    [first] a = my.Odd(x)
    [second] b = my.Odd<k=1>(x)
    [places] c = NonZero(x)
    [read] d = Cast<to=1>(words)
}"""


def test_everything_in_the_way_is_listed_at_once_by_cause():
    with pytest.raises(mo.MoError) as error:
        network_of(MODEL)
    message = str(error.value)
    assert "my::Odd 'first', 'second': TensorRT has no layer for it" in message
    assert "Cast 'read': TensorRT has no type string" in message
    assert "input 'words' is of type string" in message
    assert "'x', axis 0 (N)" in message
    assert ("NonZero 'places'" in message) == installed_edition().is_rtx


def test_a_dry_run_reports_obstacles_and_writes_nothing(tmp_path):
    with pytest.raises(mo.MoError, match="my::Odd"):
        mo.convert_model(parse(MODEL), output_dir=tmp_path / "m.engine", dry_run=True)
    result = mo.convert_model(
        parse("g (float[2] x) => (y) { y = Relu(x) }"), output_dir=tmp_path / "m.engine", dry_run=True
    )
    assert result.verification.status == "not verified"
    assert not list(tmp_path.iterdir())


def refusal(model, **flags):
    with pytest.raises(mo.MoError) as caught:
        mo.convert_model(model, backend="tensorrt", **flags)
    return str(caught.value)


def test_a_refusal_names_why_the_op_could_not_be_written_out():
    model = "g (float[1,2,9,9] x, float[3,4] r, int64[3] i) => (y) { y = RoiAlign(x, r, i) }"
    assert "sampling_ratio of 0" in refusal(parse(model))


def test_too_many_axes_are_refused_as_such():
    model = parse("g (float[a,b,c,d,e,f,g,h,i] x) => (y) { y = Softmax<axis=5>(x) }", 11)
    assert "at most 8 axes" in refusal(model, maxShapes="x:2x2x2x2x2x2x2x2x2")


def test_the_advised_cut_works():
    model = parse("""<ir_version: 8, opset_import: ["": 17, "my": 1]> g (float[4] x) => (float[4] y, z) {
        a = Sin(x)  b = Cos(x)  c = my.Odd(a)  y = Add(c, b)  z = Neg(x) }""")
    message = refusal(model)
    assert message.endswith('--output "z,b,a"')
    assert ("TensorRT-RTX has no plugins" in message) == installed_edition().is_rtx
    assert mo.convert_model(model, backend="tensorrt", output="z,b,a").verification.status == "verified"


def test_a_truth_that_decides_a_shape_is_to_be_frozen():
    model = parse("""g (bool start, float[3] x) => (last, all) <int64 n = {9}> { last, all = Loop(n, start, x)
        <body = b (int64 i, bool go, float[3] s) => (bool on, t, u) { on = Identity(go) t = Sin(s) u = Neg(s) }> }""")
    assert '--freeze_placeholder_with_value "start->true"' in refusal(model)
    result = mo.convert_model(model, backend="tensorrt", freeze_placeholder_with_value="start->true")
    assert result.verification.status == "verified"


def test_a_name_in_a_suggested_flag_is_safe_to_paste():
    with pytest.raises(mo.MoError) as refusal:
        network_of('g (float[] "$(name)") => (y) { y = Relu("$(name)") }')
    assert "--input '$(name)[1,3,224,224]{f32}'" in str(refusal.value)
