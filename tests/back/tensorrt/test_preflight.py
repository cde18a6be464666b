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
    assert "my::Odd 'first', 'second': TensorRT has no layer for it\n  Give it a converter" in message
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
