import onnx
import pytest

import mo
from mo.front.snapshot.reader import read_snapshot
from tests.snapshots import everything, feed
from tests.support import assert_same, parse, run


def dumped(folder, model, *names, **flags):
    mo.convert_model(model, output_dir=folder / "m.onnx", dump_after=names, no_verify=True, **flags)
    return [folder / f"m.after.{name}.xml" for name in names]


def op_types(path):
    return [op.type for op in read_snapshot(path)[0].graph.ops]


def test_a_step_a_rule_among_others_and_a_clean_up_rule(tmp_path):
    model = parse(
        """g (float[1,1,4] x) => (y) <int64[6] p = {0,0,1,0,0,1}> {
        a = Identity(x) b = Pad(a, p) y = Conv(b, w) }""",
        weights={"w": (1, 1, 3)},
    )
    paths = dumped(tmp_path, model, "set_shapes", "remove_identity", "absorb_padding")
    assert list(map(op_types, paths)) == [["Identity", "Pad", "Conv"], ["Pad", "Conv"], ["Conv"]]


def test_dumps_run_and_leave_the_result_as_it_would_be(tmp_path):
    for path in dumped(tmp_path, everything(), "check_opset", "canonicalize", "require_opset"):
        for model in (path.with_suffix(".onnx"), mo.convert_model(path).to_proto()):
            assert_same(run(model, feed(False)), run(everything(), feed(False)))
    mo.convert_model(everything(), output_dir=tmp_path / "plain.onnx", no_verify=True)
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()


def test_ops_that_the_opset_lacks_are_shown_as_they_are_with_their_shapes(tmp_path):
    model = parse("g (float[N,3] x) => (float[?,3] y) { a = Concat<axis=0>(x, x) y = Gelu(a) }", 20)
    view = onnx.load(dumped(tmp_path, model, "canonicalize", opset=13)[0].with_suffix(".onnx"))
    onnx.checker.check_model(view)
    assert [(node.domain, node.op_type) for node in view.graph.node] == [("", "Concat"), ("mo", "Gelu")]
    assert view.graph.value_info[0].type.tensor_type.shape.dim[0].dim_param == "2*N"


def test_a_clean_up_rule_that_never_fires(tmp_path, caplog):
    (path,) = dumped(tmp_path, parse("g (float[2] x) => (y) { y = Neg(x) }"), "merge_casts")
    assert op_types(path) == ["Neg"]
    assert "changed nothing" in caplog.text


def test_a_dump_outlives_a_failure(tmp_path):
    @mo.graph_transform()
    def fail(graph, context):
        raise ValueError

    with pytest.raises(mo.MoError):
        dumped(tmp_path, everything(), "infer_shapes", extensions=[fail])
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"m.after.infer_shapes.{x}" for x in ("bin", "onnx", "xml")
    ]
