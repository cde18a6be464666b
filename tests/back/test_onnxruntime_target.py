"""--backend onnxruntime is the onnx target, and lets rules write the runtime's own ops."""

import numpy as np
import onnx
import pytest

import mo
from mo.cli.listing import listing
from mo.measure.runtime.blocked_layout import channel_block_size
from mo.options import Options
from mo.testing import compiled, parse

MODEL = "g (float[2,8] x) => (float[2,8] y) { gate = Sigmoid(x) y = Mul(x, gate) }"


@mo.rule("Sigmoid", phase="back")
def sigmoid_by_quick_gelu(op, build):
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    x = op.inputs[0]
    return build.Div(build.op("com.microsoft::QuickGelu", x, alpha=1.0), x)


@mo.rule("Abs", backend="onnx")
def abs_as_max(op, build):
    return build.Max(op.inputs[0], build.Neg(op.inputs[0]))


def test_only_this_target_lets_a_rule_write_the_runtimes_ops(tmp_path):
    assert "QuickGelu" not in compiled(MODEL, extensions=[sigmoid_by_quick_gelu]).op_types
    flags = {"backend": "onnxruntime", "extensions": [sigmoid_by_quick_gelu], "output_dir": tmp_path / "out.onnx"}
    feed = {"x": np.linspace(1, 3, 16, dtype=np.float32).reshape(2, 8)}
    result = mo.convert_model(parse(MODEL), no_verify=True, **flags)
    result.save(tmp_path / "again.onnx")
    written = onnx.load(tmp_path / "again.onnx")
    assert ("com.microsoft", "QuickGelu") in [(node.domain, node.op_type) for node in written.graph.node]
    mo.testing.assert_same(mo.testing.run(written, feed), mo.testing.run(parse(MODEL), feed))


def test_rules_for_onnx_run_for_it_too():
    model = "g (float[2] x) => (y) { y = Abs(x) }"
    assert compiled(model, backend="onnxruntime", extensions=[abs_as_max]).op_types == ["Neg", "Max"]


def test_the_passes_of_onnx_run_for_it_once():
    rows = [row for row in listing(Options.parse(backend="onnxruntime")) if row.startswith("lower_to_opset ")]
    assert len(rows) == 1
    assert "only" not in rows[0]


def test_its_file_is_named_as_for_onnx():
    assert Options.parse(backend="onnxruntime").output_path("net").name == "net.opt.onnx"


@pytest.mark.parametrize("flags", [{"standard_ops": True}, {"output_dir": "net.engine"}])
def test_flags_that_contradict_it_are_refused(flags):
    with pytest.raises(mo.UsageError, match="--backend onnxruntime"):
        Options.parse(backend="onnxruntime", **flags)


def test_the_channel_block_size_is_read_from_the_runtime():
    assert channel_block_size() in (1, 4, 8, 16)
    assert compiled(MODEL).context.channel_block_size == channel_block_size()
