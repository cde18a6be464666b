"""Each stage is checked for every target, and a verdict claims no more than was run."""

import numpy as np
import pytest

import mo
from tests.support import parse

# At opset 13 there is no Gelu, so only the graph of an engine or a snapshot keeps the fused op.
GELU = parse(
    """g (float[2,8] x) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        d = Div(x, root)  e = Erf(d)  f = Add(e, one)  m = Mul(x, f)  z = Mul(m, half)  y = Sin(z) }""",
    opset=13,
)


@mo.rule("Sin")
def slightly_wrong(op, build):
    """Off by 0.5%, which the tolerance of fp16 allows."""
    return build.Mul(build.Cos(build.Sub(op.inputs[0], 1.5707963)), 1.005)


@pytest.fixture(params=["ir", "tensorrt"])
def backend(request):
    if request.param == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    return request.param


def test_a_graph_with_ops_that_its_opset_lacks_is_verified_in_fp16(backend):
    assert mo.convert_model(GELU, backend=backend, precision="fp16").verification.status == "verified"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_wrong_rule_is_blamed_in_a_graph_with_ops_that_its_opset_lacks(backend, precision):
    with pytest.raises(mo.MismatchError, match="--disable slightly_wrong avoids it"):
        mo.convert_model(GELU, backend=backend, precision=precision, extensions=[slightly_wrong])


def test_fp16_is_only_partly_verified_without_the_check_in_float32():
    @mo.graph_transform(name="needs_fp16")
    def needs_fp16(graph, context):
        if context.options.precision == "fp32":
            raise mo.MoError("it needs fp16")

    found = mo.convert_model(GELU, precision="fp16", extensions=[slightly_wrong, needs_fp16]).verification
    assert found.status == "partly verified"
    assert "the check in float32 did not run" in found.notes[0]


def test_an_approximated_result_that_does_not_load_is_not_written(tmp_path):
    @mo.rule("Sin", approximates=True)
    def unloadable(op, build):
        return build.Resize(op.inputs[0], None, np.float32([1, 1]), mode="nonsense")

    with pytest.raises(mo.MismatchError, match="it cannot be run, although the source can"):
        mo.convert_model(GELU, extensions=[unloadable], output_dir=tmp_path)
    assert not list(tmp_path.iterdir())
