import pytest

import mo
from tests.support import parse

pytest.importorskip("tensorrt_rtx")


@pytest.mark.parametrize(("step", "is_repeated"), [("rows=1", True), ("rows=1..2", False)])
def test_profiles_that_repeat_the_weights_are_reported_and_the_remedy_works(step, is_repeated, tmp_path):
    model = parse("g (float[rows,2048] x) => (y) { y = MatMul(x, w) }", weights={"w": (2048, 2048)})
    result = mo.convert_model(model, backend="tensorrt", profile=["rows=1..64", step], no_verify=True)
    result.save(tmp_path / "two.engine")
    assert ((tmp_path / "two.engine").stat().st_size > 30e6) == is_repeated
    assert (
        any("for 17 MB of weights, as its 2 profiles" in warning for warning in result.report["warnings"])
        == is_repeated
    )
