import numpy as np
import onnxruntime
import pytest

import mo
from tests.extensions.spelling import spelled

MASKED = spelled("float[2,3] x", "y = Log(Softmax(x + mask))", mask=np.array([0, -1e4, 0], np.float32))


def test_a_softmax_that_underflows_is_no_fault_of_the_result():
    result = mo.convert_model(MASKED)
    assert result.verification.status == "verified"
    assert "compared with the exact values" in result.verification.notes[0]
    session = onnxruntime.InferenceSession(result.to_proto().SerializeToString())
    (y,) = session.run(None, {"x": np.zeros((2, 3), np.float32)})
    np.testing.assert_allclose(y[0], np.array([0, -1e4, 0]) - np.log(2), rtol=1e-6)


def test_a_log_that_stays_beside_one_that_fused_keeps_its_infinities():
    formula = "y = Log(Softmax(x)); p = Softmax(x + mask); z = Log(p)"
    model = spelled("float[2,3] x", formula, outputs="y, z, p", mask=np.array([0, -1e4, 0], np.float32))
    result = mo.convert_model(model)
    assert (result.report["after"]["ops"]["Log"], result.verification.status) == (1, "verified")


def test_a_wrong_axis_is_still_caught():
    wrong = mo.rule("Log", name="wrong")(lambda op, build: build.LogSoftmax(op.inputs[0].producer.inputs[0], axis=0))
    with pytest.raises(mo.MismatchError, match="transform 'wrong'"):
        mo.convert_model(MASKED, extensions=[wrong])


def test_writing_log_softmax_out_is_still_caught():
    naive = mo.rule("LogSoftmax", name="naive")(lambda op, build: build.Log(build.Softmax(op.inputs[0])))
    model = spelled("float[2,3] x", "y = LogSoftmax(x + mask)", mask=np.array([0, -1e4, 0], np.float32))
    with pytest.raises(mo.MismatchError, match="transform 'naive'"):
        mo.convert_model(model, extensions=[naive])
