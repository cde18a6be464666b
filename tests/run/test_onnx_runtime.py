import pickle

import numpy as np
import pytest

from mo.run import CannotRun, Runtime
from tests.support import parse

X = np.float32([1, -2])


def runtime(text):
    return Runtime(parse(text).SerializeToString())


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def test_tensors_and_sequences_come_out_as_plain_data():
    model = runtime("g (float[2] x) => (y, both) { y = Abs(x)  both = SequenceConstruct(x, y) }")
    np.testing.assert_equal(pickled(model.run({"x": X})), {"y": abs(X), "both": [X, abs(X)]})


@pytest.mark.parametrize(
    ("model", "unsupported"),
    [
        ("g (float[3] x) => (y) { y = Abs(x) }", False),
        ("g (double[1,1,2] x) => (y) { y = Conv(x, x) }", True),
    ],
)
def test_a_refusal_is_plain_data_that_says_whose_fault_it_is(model, unsupported):
    with pytest.raises(CannotRun) as caught:
        runtime(model).run({"x": X})
    copy = pickled(caught.value)
    assert (str(copy), copy.unsupported) == (str(caught.value), unsupported)
