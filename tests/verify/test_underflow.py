import numpy as np
import pytest

import mo
from tests.extensions.spelling import spelled
from tests.support import run

MASKED = spelled("float[2,3] x", "y = Log(Softmax(x + mask))", mask=np.array([0, -1e4, 0], np.float32))


def test_a_softmax_that_underflows_is_no_fault_of_the_result():
    result = mo.convert_model(MASKED)
    assert result.verification.status == "verified"
    assert "underflows to minus infinity" in result.verification.notes[0]
    (y,) = run(result.to_proto(), {"x": np.zeros((2, 3), np.float32)})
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


@pytest.mark.parametrize("flags", [{}, {"precision": "fp16"}, {"opset": 11}, {"batch": 4}])
@pytest.mark.parametrize(
    "formula",
    [
        "y = Log(Identity(Softmax(x * 30))); z = IsInf(x)",
        "y = Transpose(Log(Softmax(x * 30)), perm=[0,2,1]); z = Log(Softmax(x * 30, axis=1))",
    ],
)
def test_underflow_raises_no_false_alarm(formula, flags):
    result = mo.convert_model(spelled("float[1,8,30] x", formula, outputs="y, z"), **flags)
    assert "LogSoftmax" in result.report["after"]["ops"]
    assert result.verification.status != "not verified"


def test_a_number_that_is_made_of_the_infinity_must_stay():
    source, other = (
        spelled("float[2,3] x", f"g = {log}; y = Where(Less(g, -1e5), 0, g)", mask=np.array([0, -1e4, 0], np.float32))
        for log in ("Log(Softmax(x + mask))", "LogSoftmax(x + mask)")
    )
    with pytest.raises(mo.MismatchError):
        mo.compare(source, other)
