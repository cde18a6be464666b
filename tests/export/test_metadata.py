"""--strip_metadata."""

import onnx

import mo
from tests.support import parse

TRACE = 'File "/home/me/secret/train.py", line 3'


def annotated():
    model = parse("""g (float[3] x, bool c) => (float[3] y) { y = If(c) <
        then_branch = t () => (float[3] a) { a = Sin(x) }, else_branch = e () => (float[3] b) { b = Neg(x) }>
    }""")
    branch = model.graph.node[0].attribute[0].g
    for each in (model.graph, model.graph.input[0], model.graph.output[0], model.graph.node[0], branch, branch.node[0]):
        each.doc_string = TRACE
        each.metadata_props.add(key="namespace", value="secret")
    model.doc_string = "secret"
    entries = {
        "names": "{0: 'cat/dog'}",
        "ids": "['/m/09x0r', '/m/05zppz']",
        "license": "see https://example.com/a/b",
        "description": "trained on C:\\secret\\data.yaml",
        "origin": "file:///home/secret/model.pt",
        "settings": "lr:0.1,data:/home/secret/images",
        "pkg.torch.export.graph_signature": "secret",
    }
    onnx.helper.set_model_props(model, entries)
    return model


def test_notes_and_paths_go_and_labels_stay():
    result = mo.convert_model(annotated(), strip_metadata=True)
    proto = result.to_proto()
    assert b"secret" not in proto.SerializeToString()
    kept = {entry.key: entry.value for entry in proto.metadata_props}
    assert kept.keys() == {"names", "ids", "license", "mo.version", "mo.flags"}
    assert "'description'" in result.report["warnings"][0]
    assert result.verification.status == "verified"


def test_without_the_flag_they_all_stay():
    proto = mo.convert_model(annotated(), no_verify=True).to_proto()
    assert proto.SerializeToString().count(b"secret") == annotated().SerializeToString().count(b"secret")


def test_a_path_in_the_name_of_a_body_goes():
    model = parse("""g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { a = Sin(x) }, else_branch = e () => (float[2] b) { b = Neg(x) }> }""")
    model.graph.node[0].attribute[0].g.name = "/home/me/model.py"
    result = mo.convert_model(model, strip_metadata=True, strict=True).to_proto()
    onnx.checker.check_model(result)
    assert b"/home/me" not in result.SerializeToString()
