import pytest

from tests.support import compiled_and_compared


@pytest.mark.parametrize(
    "call",
    [
        "QLinearSigmoid(a, s, z, s, z)",
        "QLinearMul(b, s, z, a, s, z, s, z)",
        "QLinearGlobalAveragePool(a, s, z, s, z)",
        "QLinearGlobalAveragePool<channels_last=1>(a, s, z, s, z)",
        "QLinearConcat<axis=-3>(s, z, a, s, z, b, s, z)",
    ],
)
def test_the_shape_after_a_quantized_op_is_known(call):
    model = f"""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (uint8[2,3,4,5] a, uint8[2,1,4,5] b) => (int64[4] y) <float s = {{0.1}}, uint8 z = {{3}}> {{
        q = com.microsoft.{call}
        y = Shape(q)
    }}"""
    assert "Shape" not in compiled_and_compared(model).op_types
