import logging
import re

import numpy as np
import pytest

from mo import convert_model
from mo.driver.compilation import compile_model
from mo.graph import dtypes
from mo.graph.checker import check
from mo.options import Options
from tests.deploying import verified
from tests.support import compiled, parse

MODEL = """g (float[1,32,16,16] x) => (y) <float t = {0.03}, int8 z = {0}> {
    q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
    w = DequantizeLinear<axis=0>(first, scales) b = DequantizeLinear(bias, tiny)
    [one] c = Conv<pads=[1,1,1,1]>(d, w, b) r = Relu(c)
    p = QuantizeLinear(r, t, z) e = DequantizeLinear(p, t, z)
    v = DequantizeLinear<axis=0>(second, other)
    [two] k = Conv<pads=[1,1,1,1]>(e, v) y = Tanh(k)
}"""


def model(opset=17, scale=0.016, least=6e-4):
    rng = np.random.default_rng(0)
    weights = {name: rng.integers(-127, 127, (32, 32, 3, 3), np.int8) for name in ("first", "second")}
    weights["scales"] = np.float32([2e-5, *[6e-4] * 31])  # the first is subnormal in fp16, but close enough
    weights |= {"bias": rng.integers(10**7, size=32, dtype=np.int32), "tiny": np.array(1e-8, np.float32)}
    weights["other"] = np.float32([least, *[6e-4] * 31])
    return parse(MODEL, opset, weights | {"s": np.array(scale, np.float32)})


def scale_types(source, **flags):
    options = Options.parse(backend="tensorrt", precision="fp16", **flags)
    ops = compile_model(source, options, lambda _, context: check(context.model)).model.graph.ops
    for conv in (op for op in ops if op.type == "Conv"):
        assert [data.producer.type for data in conv.inputs[:2]] == ["DequantizeLinear"] * 2
    return {op.output.name: op.inputs[1].dtype.bits for op in ops if op.type.endswith("izeLinear")}


def test_for_onnx_what_is_beside_quantization_keeps_float32():
    ops = compiled(model(21), precision="fp16").graph.ops
    assert [op.type for op in ops if op.output.dtype is dtypes.FLOAT16] == ["Cast", "Tanh"]
    verified(model(21), precision="fp16")


@pytest.mark.parametrize("opset", [17, 21])
def test_an_engine_quantizes_halves_and_has_8_bit_kernels(opset, tmp_path, caplog):
    assert scale_types(model(opset)) == dict.fromkeys("qdwpev", 16)
    with caplog.at_level(logging.DEBUG, "mo.tensorrt"):
        result = convert_model(model(opset), precision="fp16", output_dir=tmp_path / "m.engine")
    assert result.verification.errors["y"].decibels > 35
    assert result.verification.status == "verified"
    kernels = [re.findall(r"Datatype: (\w+)", line) for line in caplog.text.splitlines() if "correlation," in line]
    assert [types.count("Int8") for types in kernels] == [2, 2]  # the data and the weights


def test_a_layer_whose_scale_is_too_small_keeps_float32_with_its_quantizers():
    assert scale_types(model(scale=1e-7)) == dict.fromkeys("qdw", 32) | dict.fromkeys("pev", 16)


def test_a_dead_channel_is_not_made_louder():
    assert scale_types(model(least=1e-10)) == dict.fromkeys("qdw", 16) | dict.fromkeys("pev", 32)
    assert convert_model(model(21, least=1e-10), precision="fp16", backend="tensorrt").verification.status == "verified"


def test_a_layer_that_is_kept_takes_its_quantizers_along():
    assert scale_types(model(), keep_precision="two") == dict.fromkeys("qdw", 16) | dict.fromkeys("pev", 32)
