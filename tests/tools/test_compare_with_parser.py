import onnx

from tests.support import parse
from tools.compare_with_parser import compare


def test_both_tools_are_measured(tmp_path):
    model = parse("g (float[N,3] x) => (float[N,3] y) { p = Softmax(x) y = MatMul(p, w) }", weights={"w": (3, 3)})
    onnx.save(model, tmp_path / "m.onnx")
    results = compare(tmp_path / "m.onnx", "x[1..4,3]", is_fp16=True)
    assert results["mo"]["kernels"] <= results["parser"]["kernels"]
    assert all((value > 0) == (name != "attentions") for each in results.values() for name, value in each.items())
