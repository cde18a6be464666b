import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import mo
from tests.support import assert_same, compiled, parse, random_feed, run

ATTRIBUTES = "stride=[2,1], padding=[1,2], dilation=[1,2], groups=2, deform_groups=2"
CALLS = {
    "mmdeploy": f"MMCVModulatedDeformConv2d<{ATTRIBUTES}>(x, offsets, mask, w, b)",
    "mmcv": f"MMCVDeformConv2d<{ATTRIBUTES}, bias=0, im2col_step=32>(x, offsets, w)",
}


def source(domain):
    text = f"""<ir_version: 8, opset_import: ["" : 16, "{domain}" : 1]>
    g (float[2,4,5,6] x, float[2,24,3,8] offsets, float[2,12,3,8] mask) => (float[2,6,3,8] y) {{
        y = {domain}.{CALLS[domain]}
    }}"""
    return parse(text, weights={"w": (6, 2, 3, 2), "b": (6,)})


@pytest.mark.parametrize("domain", CALLS)
def test_from_opset_19_it_is_a_deform_conv(domain):
    result = compiled(source(domain), opset=19)
    assert result.op_types == ["DeformConv"]
    feed = random_feed(result.source, 1)
    written_out = compiled(result.source, standard_ops=True).proto
    assert_same(ReferenceEvaluator(result.proto).run(None, feed), run(written_out, feed))


@pytest.mark.parametrize("domain", CALLS)
def test_standard_ops_of_an_older_opset_are_verified_against_the_reference(domain):
    result = mo.convert_model(source(domain), standard_ops=True)
    assert {node.domain for node in result.to_proto().graph.node} == {""}
    assert result.verification.status == "verified"


def test_below_opset_19_it_stays():
    result = compiled(source("mmdeploy"))
    assert result.op_types == ["MMCVModulatedDeformConv2d"]
    assert np.array_equal(result.graph.outputs[0].data.shape, [2, 6, 3, 8])
