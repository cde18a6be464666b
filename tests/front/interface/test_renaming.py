"""--rename, and outputs that an extension only renames."""

import json

import numpy as np
import onnx
import pytest

import mo
from mo.cli.main import main
from tests.support import assert_same, parse, run

DENSE = "g (float[n,8] x) => (float[n,4] y) { h = MatMul(x, w) y = Tanh(h) }"
X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8) ** 3


def dense():
    return parse(DENSE, weights={"w": (8, 4)})


def ports(proto):
    return [info.name for info in (*proto.graph.input, *proto.graph.output)]


def renaming(name, phase="front", wrongly=False):
    @mo.graph_transform(phase=phase)
    def rename(graph, context):
        graph.set_outputs({name: graph.outputs[0].data})

    @mo.rule("Tanh")
    def spoil(op, build):
        return build.Sin(op.inputs[0])

    return [rename, spoil] if wrongly else [rename]


@pytest.mark.parametrize("backend", ["onnx", "ir"])
@pytest.mark.parametrize(("new_input", "new_output"), [("image", "scores"), ("y", "x"), ("w", "h")])
def test_new_names_may_be_any_that_the_source_has(new_input, new_output, backend):
    result = mo.convert_model(dense(), rename={"x": new_input, "y": new_output}, input="x[3,8]", backend=backend)
    proto = result.to_proto()
    onnx.checker.check_model(proto)
    assert ports(proto) == [*result.report["after"]["inputs"], *result.verification.errors] == [new_input, new_output]
    assert result.verification.status == "verified"
    assert_same(run(proto, {new_input: X}), run(dense(), {"x": X}))


def test_the_command_shows_both_names_and_compares_by_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "a.onnx")
    assert main(["a.onnx", "-o", "b.onnx", "--rename", "x=image", "--rename", "y -> scores"]) == 0
    assert "input   image  float[n,8]  (was x  float[n,8])" in capsys.readouterr().out
    assert mo.compare("a.onnx", "b.onnx", rename="x=image,y=scores").status == "verified"
    with pytest.raises(mo.MismatchError, match="it still has 'y'"):
        mo.compare("a.onnx", "a.onnx", rename="y=scores")


def test_a_result_that_is_written_with_the_old_names_is_a_mismatch(monkeypatch):
    monkeypatch.setattr("mo.back.target.rename_ports", lambda graph, names: None)
    with pytest.raises(mo.MismatchError):
        mo.convert_model(dense(), rename="x=image,y=scores")


def test_an_input_that_is_also_an_output_and_a_constant_output():
    model = parse("g (float[2] x) => (float[2] x, float[2] y, float[1] k) <float[1] k = {2}> { y = Sin(x) }")
    result = mo.convert_model(model, rename="x=y,y=k,k=x")
    assert (ports(result.to_proto()), result.verification.status) == (["y", "y", "k", "x"], "verified")
    assert mo.convert_model(model, extensions=renaming("z")).verification.status == "verified"


def test_the_node_of_a_cut_stands_for_its_port():
    model = parse("g (float[2] x) => (y) { [first] h = Sin(x) [second] k = Cos(h) y = Neg(k) }")
    result = mo.convert_model(model, output="second", rename="second=out", strict=True)
    assert list(result.report["after"]["outputs"]) == ["out"]


def test_a_pattern_keeps_what_it_matched():
    model = parse("g (float[2] past_0, float[2] past_1, float[2] past_2) => (y) { y = Sum(past_0, past_1, past_2) }")
    result = mo.convert_model(model, rename="past_*=kv.*,past_2=last", no_verify=True)
    assert ports(result.to_proto()) == ["kv.0", "kv.1", "last", "y"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x=z,y=z", "both 'x' and 'y'"),
        ("x=y", "both 'x' and 'y'"),
        ("h=z", "'h' is no input or output"),
        ("x=a,x=b", "listed twice"),
        ("x:image", "as in old=new"),
        ("x=", "as in old=new"),
    ],
)
def test_refusals(text, complaint):
    with pytest.raises(mo.UsageError, match=complaint):
        mo.convert_model(dense(), rename=text)


def test_recorded_ranges_follow_their_input():
    first = mo.convert_model(dense(), input="x[1..4,8]", no_verify=True).to_proto()
    second = mo.convert_model(first, rename="x=image", no_verify=True).to_proto()
    (recorded,) = (entry.value for entry in second.metadata_props if entry.key == "mo.input_ranges")
    assert json.loads(recorded) == {"image": {"n": [1, 4]}}


def test_samples_go_by_the_sources_names_when_quantizing():
    rng = np.random.default_rng(0)
    model = parse("g (float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", weights={"w": (64, 64)})
    feeds = [{"x": rng.uniform(0, 1, (4, 64)).astype(np.float32)} for _ in range(10)]
    result = mo.convert_model(model, rename="x=a,y=b", quantize="int8", calibration_data=feeds, min_snr=10)
    assert ports(result.to_proto()) == ["a", "b"]
    assert list(result.report["quantization"]["outputs"]) == ["b"]
    assert result.verification.status != "not verified"


def test_an_engine_has_the_new_names(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    result = mo.convert_model(dense(), rename="x=y,y=h", input="x[1..4,8]", output_dir=tmp_path / "a.engine")
    assert (result.network.get_input(0).name, result.network.get_output(0).name) == ("y", "h")
    assert result.network.name.endswith('--rename "x=y,y=h"')
    assert result.verification.status == "verified"


@pytest.mark.parametrize(
    ("name", "phase", "flags"),
    [
        ("scores", "front", {}),
        ("h", "middle", {}),
        ("scores", "front", {"output": "y[:,1:]{f64}", "layout": "y(nc->cn)"}),
        ("scores", "front", {"batch": 3}),
    ],
)
def test_an_output_that_an_extension_renames_is_compared(name, phase, flags):
    result = mo.convert_model(dense(), extensions=renaming(name, phase), **flags)
    assert (result.verification.status, list(result.verification.errors)) == ("verified", [name])


def test_a_fault_behind_a_renamed_output_is_found():
    with pytest.raises(mo.MismatchError, match="output 'scores'"):
        mo.convert_model(dense(), extensions=renaming("scores", wrongly=True))
