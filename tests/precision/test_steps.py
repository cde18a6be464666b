import pytest

from mo.errors import UsageError
from tests.support import compiled

MODEL = "g (float[n] x) => (y) { y = Relu(x) }"


@pytest.mark.parametrize(
    ("flag", "value", "step"),
    [("precision", "fp16", "lower_precision"), ("compress_to_fp16", True, "compress_weights")],
)
def test_the_step_that_a_flag_needs_cannot_be_disabled(flag, value, step):
    with pytest.raises(UsageError, match=f"--{flag} cannot work without the transform '{step}'"):
        compiled(MODEL, disable=step, **{flag: value})
    assert compiled(MODEL, disable=step).op_types == ["Relu"]
