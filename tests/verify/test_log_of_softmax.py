"""The Log of a Softmax is minus infinity where the Softmax underflows, and LogSoftmax is not. They are not the same."""

import numpy as np
import pytest

import mo
from tests.extensions.spelling import spelled
from tests.support import run

MASK = np.array([0, -1e4, 0], np.float32)
LOG_OF_SOFTMAX = spelled("float[2,3] x", "y = Log(Softmax(x + mask))", mask=MASK)
LOG_SOFTMAX = spelled("float[2,3] x", "y = LogSoftmax(x + mask)", mask=MASK)


def test_the_result_keeps_the_minus_infinity():
    result = mo.convert_model(LOG_OF_SOFTMAX)
    assert result.verification.status == "verified"
    (y,) = run(result.to_proto(), {"x": np.zeros((2, 3), np.float32)})
    np.testing.assert_allclose(y[0], [-np.log(2), -np.inf, -np.log(2)], rtol=1e-6)


@pytest.mark.parametrize(
    "models", [(LOG_OF_SOFTMAX, LOG_SOFTMAX), (LOG_SOFTMAX, LOG_OF_SOFTMAX)], ids=["fused", "split"]
)
def test_the_verifier_tells_them_apart(models):
    with pytest.raises(mo.MismatchError):
        mo.compare(*models)
