"""--append, against the models run one after the other."""

import re
import shlex

import numpy as np
import onnx
import pytest

import mo
from mo.cli.main import main
from tests.support import assert_same, compiled, parse, run

DENSE = "g (float[n,32] x) => (float[n,32] y) { [layer] h = MatMul(x, w) y = Tanh(h) }"
TWO = "g (float[n,4] x) => (float[n,4] a, float[n,4] b) { a = Sin(x) b = Cos(x) }"
X = np.linspace(-1, 1, 96, dtype=np.float32).reshape(3, 32) ** 3


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense(opset=17, seed=0):
    return parse(DENSE, opset, {"w": np.random.default_rng(seed).normal(0, 0.3, (32, 32)).astype(np.float32)})


def in_turn(models, x):
    for model in models:
        (x,) = run(model, {"x": x})
    return [x]


def ports(graph):
    return [each.name for each in graph.inputs], [each.name for each in graph.outputs]


def test_files_of_any_kind_with_the_same_names_are_joined(tmp_path, capsys):
    models = [dense(13, 0), dense(18, 1), dense(11, 2)]
    onnx.save(models[0], "a.onnx")
    (tmp_path / "b, 2").mkdir()
    onnx.save(dense(18, 1), "b, 2/head.onnx", save_as_external_data=True)
    mo.convert_model(models[2], output_dir="head.xml", no_verify=True)
    assert main(["a.onnx", "--append", "b, 2/head.onnx", "--append", "head.xml", "-o", "out.onnx", "--strict"]) == 0
    assert "joined  head.xml  y->x" in capsys.readouterr().out
    result = onnx.load("out.onnx")
    assert (result.opset_import[0].version, result.graph.output[0].name) == (18, "y")
    assert result.metadata_props[-1].value == "--append head.onnx --append head.xml"
    assert_same(run(result, {"x": X}), in_turn(models, X))
    assert mo.compare("a.onnx", "out.onnx", append=["b, 2/head.onnx", "head.xml"]).status == "verified"
    with pytest.raises(mo.MismatchError):
        mo.compare("a.onnx", "out.onnx", append=["head.xml", "b, 2/head.onnx"])
    with pytest.raises(mo.MoError, match=r"head\.xml"):
        mo.convert_model("a.onnx", append="head.xml", output_dir="head.xml")


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (11, "y = Softmax<axis=1>(x)"),
        (9, "c = Clip<min=-0.5,max=0.5>(x) y = Pad<pads=[0,0,1,1,0,0,1,1]>(c)"),
        (9, 's = Constant<value=float[4]{1,1,2,2}>() y = Upsample<mode="linear">(x, s)'),
        (10, 's = Constant<value=float[4]{1,1,1.5,2}>() y = Resize<mode="linear">(x, s)'),
        (10, "s = Constant<value=float[4]{1,1,1.5,0.5}>() y = Resize(x, s)"),
        (12, "m = ReduceSum<axes=[1],keepdims=0>(x) u = Unsqueeze<axes=[0]>(m) y, z = Split<axis=2>(u)"),
    ],
)
def test_ops_keep_the_meaning_of_their_own_opset(opset, nodes):
    first = parse(f"g (float[1,2,4,6] x) => (float[?,?,?,?] y) {{ {nodes} }}", opset)
    head = parse("g (float[a,b,c,d] x) => (float[a,b,c,d] y) { y = Softmax<axis=2>(x) }", 18)
    result = mo.convert_model(first, append=head)
    x = X[:, :16].reshape(1, 2, 4, 6)
    assert_same(run(result.to_proto(), {"x": x}), in_turn([first, head], x))
    assert result.verification.status == "verified"


@pytest.mark.parametrize(
    ("head", "connections", "inputs", "outputs"),
    [
        ("(float[n,4] b) => (y) { y = Neg(b) }", {"b": "b"}, ["x"], ["a", "y"]),
        ("(float[n,4] p, float[n,4] q) => (y) { y = Sub(p, q) }", {"p": "a", "q": "b"}, ["x"], ["y"]),
        ("(float[n,4] b, float[n,4] x) => (a) { a = Sub(b, x) }", {"b": "b", "x": "x"}, ["x"], ["a", "appended/a"]),
        ("(float[n,4] a, float[1] x) => (a) { c = Neg(x) }", {"a": "a"}, ["x", "appended/x"], ["b", "a"]),
    ],
)
def test_ports_connect_by_name_and_else_in_order(head, connections, inputs, outputs):
    head = onnx.shape_inference.infer_shapes(parse(f"g {head}"))
    assert ports(compiled(TWO, append=head).graph) == (inputs, outputs)
    result = mo.convert_model(parse(TWO), append=head)
    assert result.report["appended"] == [{"model": None, "connections": connections}]
    assert result.verification.status == "verified"


def test_a_name_that_two_models_give_an_output_does_not_connect():
    second = parse("g (float[n,4] b) => (float[n,4] a) { a = Neg(b) }")
    third = parse("g (float[n,4] a) => (y) { y = Abs(a) }")
    with pytest.raises(mo.UsageError, match=r"(?s)do not tell.*'a' float\[n,4\], 'appended/a'"):
        compiled(TWO, append=[second, third])
    for port, op_type in (("a", "Sin"), ("appended/a", "Neg")):
        assert compiled(TWO, append=[second, (third, {port: "a"})]).op("Abs").inputs[0].made_by(op_type)
    (warning,) = mo.convert_model(parse(TWO), append=[second, (third, {"a": "a"})]).report["warnings"]
    assert "The later one's is now called 'appended/a'" in warning


def test_each_join_infers_only_the_model_that_it_adds(monkeypatch):
    from mo.front.appending import joining

    inferred = []
    infer_op = joining.infer_op
    monkeypatch.setattr(joining, "infer_op", lambda op, lenient: inferred.append(infer_op(op, lenient)))
    models = [dense(seed=seed) for seed in range(6)]
    result = mo.convert_model(models[0], append=models[1:], strict=True)
    assert len(inferred) == 2 * 5
    assert_same(run(result.to_proto(), {"x": X}), in_turn(models, X))


def test_a_sequence_crosses_the_seam():
    first = parse("g (float[4] x) => (seq(float[1]) y) { y = SplitToSequence(x) }", 13)
    head = parse("g (seq(float[1]) x) => (float[4] y) { y = ConcatFromSequence<axis=0>(x) }", 13)
    assert mo.convert_model(first, append=head).verification.status == "verified"


def test_an_output_that_the_head_passes_on_stays():
    result = mo.convert_model(dense(), append=parse("g (float[n,32] y) => (float[n,32] y, z) { z = Cos(y) }"))
    assert list(result.verification.errors) == ["y", "z"]


def test_types_may_tell_which_input_is_fed():
    head = parse("g (int64[1] k, float[n,32] features) => (y) { y = Gather(features, k) }")
    assert ports(compiled(dense(), append=head).graph) == (["x", "k"], ["y"])


@pytest.mark.parametrize("inputs", ["float[n,4] p", "float[n,4] p, float[n,4] x, float[n,4] q, float[n,4] r"])
def test_what_is_ambiguous_is_refused_with_a_mapping_that_works(inputs):
    onnx.save(parse(f"g ({inputs}) => (y) {{ y = Neg(p) }}"), "my head.onnx")
    with pytest.raises(mo.UsageError, match="names and order do not tell") as refusal:
        compiled(TWO, append="my head.onnx")
    (advised,) = shlex.split(re.search("as in --append (.*)", str(refusal.value))[1])
    assert compiled(TWO, append=advised).op("Neg").inputs[0].made_by("Sin")
    assert compiled(TWO, append=("my head.onnx", {"b": "p"})).op("Neg").inputs[0].made_by("Cos")


@pytest.mark.parametrize("declared", ["float[n,77]", "float16[n,32]", "float[n,32,1]"])
def test_a_misfit_is_refused_with_both_types(declared):
    with pytest.raises(mo.UsageError, match=re.escape(f"'y' float[n,32] does not fit the input 'x' {declared}")):
        compiled(dense(), append=parse(f"g ({declared} x) => (y) {{ y = Neg(x) }}"))


def test_a_head_for_one_sample_fixes_the_batch_until_a_flag_sets_it():
    head = parse("g (float[1,32] x) => (y) <int64[3] s = {1,2,-1}> { r = Reshape(x, s) y = Softmax(r) }")
    fixed = mo.convert_model(dense(), append=head)
    assert fixed.report["after"]["inputs"] == {"x": "float[1,32]"}
    assert "axis 0 of input 'x' is now fixed" in fixed.report["warnings"][0]
    batched = mo.convert_model(dense(), append=head, batch="1..4")
    assert (batched.verification.status, batched.report["warnings"]) == ("verified", [])
    wanted = np.concatenate([in_turn([dense(), head], row[None])[0] for row in X])
    assert_same(run(batched.to_proto(), {"x": X}), [wanted])


def test_a_head_for_one_sample_fixes_the_batch_of_each_input_that_broadcasts_to_it():
    encoder = parse("g (float[n,4] text, float[n,1] mask) => (y) { y = Mul(text, mask) }")
    result = mo.convert_model(encoder, append=parse("g (float[1,4] x) => (y) { y = Neg(x) }"), strict=True)
    assert result.report["after"]["inputs"] == {"text": "float[1,4]", "mask": "float[1,1]"}


def test_a_head_that_needs_two_sizes_of_one_dim_is_refused():
    with pytest.raises(mo.UsageError, match="only 3 on axis 0 of 'b', but another of its inputs fixes that size at 2"):
        compiled(TWO, append=parse("g (float[2,4] a, float[3,4] b) => (y) { y = Concat<axis=0>(a, b) }"))


@pytest.mark.parametrize("name", ["f(x)", "k=v", "t[0]"])
def test_the_advised_mapping_works_for_odd_names(name):
    first = f'g (float[n,4] x) => (float[n,4] "{name}", float[n,4] b) {{ "{name}" = Sin(x) b = Cos(x) }}'
    onnx.save(parse("g (float[n,4] p) => (y) { y = Neg(p) }"), "head (1).onnx")
    with pytest.raises(mo.UsageError) as refusal:
        compiled(first, append="head (1).onnx")
    (advised,) = shlex.split(re.search("as in --append (.*)", str(refusal.value))[1])
    assert compiled(first, append=advised).op("Neg").inputs[0].made_by("Sin")


def test_flags_reach_into_both_models():
    flags = {"output": "y/before_appended,appended/layer,y", "rename": "y=scores", "precision": "fp16"}
    result = mo.convert_model(dense(), append=dense(13, 1), **flags)
    assert list(result.verification.errors) == ["y/before_appended", "appended/h", "scores"]


def test_bodies_and_functions_with_the_same_names():
    def model(op_type, opset):
        return parse(f"""<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>
            g (float[n,32] x, bool c) => (float[n,32] y) {{
                f = local.Step(x)
                y = If(c) <then_branch = t () => (float[n,32] p) {{ p = Add(f, x) }},
                           else_branch = e () => (float[n,32] q) {{ q = Neg(f) }}>
            }}
            <domain: "local", opset_import: ["" : {opset}]> Step (a) => (b) {{ t = {op_type}(a) b = Abs(t) }}""")

    first, head = model("Sin", 13), model("Cos", 17)
    assert ports(compiled(first, append=head).graph) == (["x", "c"], ["y"])
    result = mo.convert_model(first, append=head)
    assert result.verification.status == "verified"
    assert_same(run(result.to_proto(), {"x": X, "c": np.array(False)}), [-abs(np.cos(-abs(np.sin(X))))])


def test_a_wrong_join_is_caught(monkeypatch):
    from mo.front.appending import joining

    move = joining._move_ops
    monkeypatch.setattr(joining, "_move_ops", lambda a, b, feeds: move(a, b, dict.fromkeys(feeds, a.graph.inputs[0])))
    with pytest.raises(mo.MismatchError, match="--opset 17 first"):
        mo.convert_model(dense(), append=dense(13, 1))


def test_an_inner_tensor_feeds_a_head_once_the_model_is_cut_there():
    head = ("head.onnx", {"h": "x"})
    onnx.save(dense(), "head.onnx")
    with pytest.raises(mo.UsageError, match="with --output h first"):
        compiled(dense(), append=head)
    cut = compiled(dense(), output="h").proto
    assert_same(run(compiled(cut, append=head).proto, {"x": X}), in_turn([cut, dense()], X))


@pytest.mark.parametrize(("scores", "boxes"), [("Scores", "Boxes"), ("in_scores", "in_boxes"), ("rawScores", "b")])
def test_order_does_not_decide_against_the_names(scores, boxes):
    detector = "g (float[n,4] x) => (float[n,4] boxes, float[n,4] scores) { boxes = Sin(x) scores = Cos(x) }"

    def head(first, second):
        return parse(f"g (float[n,4] {first}, float[n,4] {second}) => (y) {{ y = Sub({scores}, {boxes}) }}")

    with pytest.raises(mo.UsageError, match=f"scores->{scores},boxes->{boxes}"):
        compiled(detector, append=head(scores, boxes))
    assert compiled(detector, append=head(boxes, scores)).op("Sub").inputs[0].made_by("Cos")
