"""The verifier needs no compile: it can check any model against any other."""

import onnx
import pytest

from mo.errors import MismatchError
from mo.front.sources import load_source
from mo.ops.inference import infer_graph
from mo.options import Options
from mo.verify.candidate import Candidate
from mo.verify.subjects import onnx_file
from mo.verify.verdict import verify
from tests.support import parse


def compared(body, folder):
    onnx.save(parse(f"g (float[n,3] x) => (float[n,3] y) {{ {body} }}"), path := folder / "other.onnx")
    model = load_source(path, Options())
    infer_graph(model.graph)
    source = parse("g (float[n,3] x) => (y) { y = Abs(x) }")
    return verify(source, Candidate(model), [onnx_file(path)], lambda *_: ["They were made apart."])


def test_two_models_that_agree(tmp_path):
    assert compared("minus = Neg(x)  y = Max(x, minus)", tmp_path).status == "verified"


def test_two_models_that_differ(tmp_path):
    with pytest.raises(MismatchError, match=r"(?s)output 'y' differs.*They were made apart"):
        compared("y = Relu(x)", tmp_path)
