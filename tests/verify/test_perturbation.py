import onnx

from mo.driver.compilation import compile_model
from mo.measure.instrumentation.perturbation import add_perturbation
from mo.options import Options
from mo.testing import parse
from mo.verify.config import IntendedChanges, VerifyConfig
from mo.verify.reference import Reference


def test_rounding_is_perturbed_beyond_a_contrib_op_when_shapes_are_given(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[N,4] x) => (float[N,4] y) <float[N,4] a> { a = com.microsoft.Gelu(x) b = MatMul(a, w) y = Neg(b) }"""
    onnx.save(parse(text, weights={"w": (4, 4)}), path := tmp_path / "source.onnx")
    options = Options.parse(input="x[2,4]")
    model = Reference(path, VerifyConfig(compile_model(path, options).model, IntendedChanges(options))).model
    add_perturbation(model, 1e-3)
    assert {"a/exact", "b/exact"} <= {name for node in model.nodes() for name in node.output}
