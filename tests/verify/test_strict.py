import pytest

import mo
from tests.support import parse

PLAIN = "g (float[n,4] x) => (float[n,4] y) { y = Tanh(x) }"
UNRUNNABLE = "g (float[n,4] x) => (float[n,4] y) { h = Tanh(x) y = com.microsoft.NoSuchOp(h) }"


def test_a_verified_result_is_written(tmp_path):
    result = mo.convert_model(parse(PLAIN), output_dir=tmp_path / "out.onnx", strict=True)
    assert result.verification.status == "verified"
    assert (tmp_path / "out.onnx").exists()


def test_any_other_outcome_is_a_mismatch_and_writes_nothing(tmp_path):
    assert mo.convert_model(parse(UNRUNNABLE)).verification.status != "verified"
    with pytest.raises(mo.MismatchError, match=r"--strict was given, and the result is (partly|not) verified"):
        mo.convert_model(parse(UNRUNNABLE), output_dir=tmp_path / "out.onnx", report=tmp_path / "r.json", strict=True)
    assert not list(tmp_path.iterdir())


def test_comparing_is_strict_too():
    assert mo.compare(parse(PLAIN), parse(PLAIN), strict=True).status == "verified"
    with pytest.raises(mo.MismatchError, match="--strict"):
        mo.compare(parse(UNRUNNABLE), parse(UNRUNNABLE), strict=True)


@pytest.mark.parametrize("flag", ["no_verify", "dry_run"])
def test_it_cannot_be_given_with_a_flag_that_skips_verification(flag):
    with pytest.raises(mo.UsageError, match="exclude each other"):
        mo.convert_model(parse(PLAIN), strict=True, **{flag: True})
