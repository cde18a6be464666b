import pytest

import mo
from mo.back.tensorrt.editions import installed_edition
from mo.driver.compilation import compile_model
from mo.options import Options
from mo.transform.capabilities import Feature
from tests.support import parse

MODEL = """<ir_version: 8, opset_import: ["": 19]>
g (float[2,3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }"""


def context_for(**flags):
    return compile_model(parse(MODEL), Options.parse(**flags))


def test_an_engine_has_only_the_ops_that_become_layers():
    context = context_for(backend="tensorrt")
    assert context.target_opset is None
    assert context.target_has("Conv")
    assert context.target_has("NonZero") != installed_edition().is_rtx
    assert not context.target_has("StringNormalizer")
    assert not context.target_has("Trilu")


def test_an_engine_has_an_op_that_an_extension_converts():
    context = context_for(backend="tensorrt")
    assert not context.target_has("my::Same")
    same = mo.OpDefinition("my::Same", shape=lambda op: op.inputs[0].shape, tensorrt=lambda op, net: op.inputs[0])
    context.model.definitions = {"my::Same": same}
    assert context.target_has("my::Same")


def test_an_obstacle_comes_with_its_remedy():
    context = context_for(backend="tensorrt")
    (op,) = context.model.graph.ops
    found = context.target.obstacle(op)
    assert "axes" in found.cause
    assert found.remedy == "Fix the shapes or values that it depends on with --input."


@pytest.mark.parametrize(("opset", "has_gelu"), [(19, False), (20, True)])
def test_onnx_has_what_its_opset_has(opset, has_gelu):
    context = context_for(opset=opset)
    assert context.target_opset == opset
    assert context.target_has("Gelu") == has_gelu
    assert context.target.supports(Feature.RESHAPE_ALLOWZERO) and not context.target.supports(Feature.FLOAT32_MASK)
