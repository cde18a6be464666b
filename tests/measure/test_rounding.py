import ml_dtypes
import numpy as np
import pytest

from mo.measure.instrumentation import Instrumentation
from mo.measure.onnx_executables import ProtoExecutable
from mo.measure.weightless import WeightlessProto
from tests.support import parse

STEPS = "a = Add(h, k) b = Abs(a) c = Sub(b, k) {} = Cast<to=1>(c)"
IN_A_BRANCH = f"""y = If(on) <then_branch = t () => (float[64] p) {{ {STEPS.format("p")} }},
    else_branch = e () => (float[64] q) {{ q = Neg(x) }}>"""


@pytest.mark.parametrize("body", [STEPS.format("y"), IN_A_BRANCH], ids=["plain", "branch"])
@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_each_result_is_rounded_as_numpy_does(body, code, dtype):
    text = f"""g (float[64] x, bool on) => (float[64] y) <float offset = {{100}}> {{
        h = Cast<to={code}>(x) k = Cast<to={code}>(offset) {body} }}"""
    x = np.linspace(-2, 2, 64, dtype=np.float32)
    executable = ProtoExecutable(WeightlessProto.of(parse(text)))
    got = executable.trace({"x": x, "on": np.array(True)}, Instrumentation(("h",), rounds_to_16_bits=True))
    np.testing.assert_array_equal(got["y"], ((x.astype(dtype) + dtype(100)) - dtype(100)).astype(np.float32))
    assert got["h"].dtype == dtype
