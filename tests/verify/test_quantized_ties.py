"""A value half-way between two steps may be rounded either way, also where the source has no float to show it."""

import numpy as np
import pytest

import mo
from tests.middle.quantized import codes, quantized


def convolution():
    """Every odd sum lies on a tie."""
    body = "a = Q_s(x) b = QLinearConv(a, s, z, w, ws, wz, t, z) y = DQ_t(b)"
    scales = {"s": np.float32(0.1), "ws": np.float32(0.3), "t": np.float32(0.06)}
    return quantized("(float[1,3,16,16] x) => (y)", body, w=codes(4, 3, 1, 1) // 20, wz=np.int8(0), **scales)


def test_the_ties_of_an_integer_kernel_are_no_fault():
    assert mo.convert_model(convolution(), standard_ops=True).verification.status == "verified"


def test_a_wrong_scale_still_is_one():
    @mo.rule("Conv")
    def louder(op, build):
        return None if op.output.users[0].type == "Mul" else build.Mul(build.copy(op)[0], 1.2)

    with pytest.raises(mo.MismatchError):
        mo.convert_model(convolution(), standard_ops=True, extensions=[louder])


def test_the_ties_of_an_interpolation_are_no_fault():
    pytest.importorskip("tensorrt_rtx")
    body = 'a = DQ_s(x) b = Resize<mode="linear">(a, , twice) y = Q_s(b)'
    model = quantized("(int8[1,3,16,16] x) => (y)", body, twice=np.float32([1, 1, 2, 2]))
    assert mo.convert_model(model, backend="tensorrt").verification.status in ("verified", "partly verified")
