import numpy as np
import onnx

from mo.front.onnx.scanner import scan
from mo.graph.wire import write_in_pieces
from tests.support import parse


def model():
    weights = {"w": np.ones((64, 64), "f"), "b": np.arange(64, dtype="f")}
    proto = parse("g (float[N,64] x) => (y) { a = MatMul(x, w)  y = Add(a, b) }", weights=weights)
    proto.metadata_props.add(key="labels", value="cat")
    proto.doc_string = "prose"
    return proto


def test_a_model_written_in_pieces_is_read_as_it_was(tmp_path):
    write_in_pieces(model(), tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == model()
    with (tmp_path / "m.onnx").open("rb") as file:
        scanned = scan(file)
    assert scanned.graph.node == model().graph.node
    assert [(tensor.name, bool(tensor.raw_data)) for tensor in scanned.graph.initializer] == [("w", False), ("b", True)]


def test_a_doc_string_that_is_not_utf8_does_not_stop_it(tmp_path):
    proto = onnx.ModelProto.FromString(model().SerializeToString().replace(b"prose", b"pro\xffe"))
    write_in_pieces(proto, tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx").graph == model().graph
