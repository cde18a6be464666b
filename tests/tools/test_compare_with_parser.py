import onnx

from tests.support import parse
from tools.compare_with_parser import compare


def test_both_tools_are_measured(tmp_path):
    text = "g (float[N,8,32,32] x) => (float[N,8,28,28] y) { c = Conv(x, w) y = Conv(c, w) }"
    model = parse(text, weights={"w": (8, 8, 3, 3)})
    onnx.save(model, tmp_path / "m.onnx")
    results = compare(tmp_path / "m.onnx", "x[1..4,8,32,32]", is_fp16=True)
    assert results["mo"]["kernels"] <= results["parser"]["kernels"]
    assert all((value > 0) == (name != "attentions") for each in results.values() for name, value in each.items())
