import gc
import subprocess
import sys

import numpy as np
import onnx
import pytest

import mo
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.evaluator import evaluate_network
from tests.back.tensorrt.engines import built_and_compared, context_of, evaluated, layers, network_of
from tests.support import parse

DENSE = "g (float[2,64] x) => (y) { [dense] h = MatMul(x, w) [act] y = Relu(h) }"
CUSTOM = """<ir_version: 8, opset_import: ["": 19, "my": 1]>
    g (float[2,3] x) => (float[2,3] y) { [mine] y = my.Gain<gain=3.0>(x) }"""


def gain(convert):
    return mo.OpDefinition("my::Gain", shape=lambda op: op.inputs[0].shape, tensorrt=convert)


def test_importing_mo_loads_neither_tensorrt_nor_the_converters():
    code = "import mo, sys; print([m for m in sys.modules if m.startswith(('tensorrt', 'mo.back.tensorrt.conv'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_layers_are_named_after_their_source_nodes():
    assert [layer.name for layer in layers(network_of(DENSE, weights={"w": (64, 64)}))] == ["dense", "dense#1", "act"]


def test_outputs_that_are_inputs_constants_or_the_same_twice():
    built_and_compared("""g (float[N] x) => (a, b, c, d, e) {
        a = Identity(x)
        b = Neg(x)
        c = Identity(b)
        d = Constant<value=float[2] {1, 2}>()
        e = Constant<value=uint8[2] {1, 200}>()
    }""")


def test_an_input_with_a_default_becomes_a_constant():
    context = context_of("g (float[2] x, float[2] w) => (y) { y = Add(x, w) }", weights={"w": (2,)})
    assert [data.name for data in context.model.graph.inputs] == ["x"]
    assert "'w' is fixed" in context.warnings[0]


def test_a_long_chain_of_sizes_converts_without_recursion():
    steps = " ".join(f"s{at + 1} = Add(s{at}, v)" for at in range(1200))
    model = f"g (float[N] x, int64[1] v) => (s1200) {{ s0 = Shape(x) {steps} }}"
    feed = {"x": np.zeros(3, np.float32), "v": np.array([2])}
    assert evaluated(network_of(model, input="x[1..4],v"), feed)[0].tolist() == [2403]


def test_the_live_network_keeps_its_external_weights(tmp_path):
    model = parse(DENSE, weights={"w": (64, 64)})
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    network = mo.convert_model(tmp_path / "m.onnx", backend="tensorrt", no_verify=True).network
    gc.collect()
    litter = [np.zeros((64, 64), np.float32).tobytes() for _ in range(50)]  # takes the place of whatever was freed
    y = evaluate_network(installed_edition().trt, network, {"x": np.eye(2, 64, dtype=np.float32)})["y"]
    np.testing.assert_array_equal(y, weights[:2])
    del litter


def test_edits_to_the_network_are_in_the_engine(tmp_path):
    result = mo.convert_model(parse(DENSE, weights={"w": (64, 64)}), backend="tensorrt", no_verify=True)
    result.network.get_output(0).name = "renamed_by_hand"
    result.save(tmp_path / "m.engine")
    assert b"renamed_by_hand" in (tmp_path / "m.engine").read_bytes()


def test_an_extension_converts_its_own_op():
    network = network_of(CUSTOM, extensions=[gain(lambda op, net: net.binary("PROD", op.inputs[0], op["gain"]))])
    assert evaluated(network, {"x": np.ones((2, 3), np.float32)})[0].tolist() == [[3] * 3] * 2


def test_a_setting_that_tensorrt_only_logs_is_an_error_that_names_the_node():
    def convert(op, net):
        image = net.reshape(op.inputs[0], (1, 1, 2, 3))
        return net.add("pooling_nd", image, net.trt.PoolingType.MAX, (1, 1), stride_nd=(0, 0))

    with pytest.raises(mo.MoError, match=r"(?si)TensorRT refuses my::Gain 'mine'.*stride"):
        network_of(CUSTOM, extensions=[gain(convert)])


def test_an_input_that_is_also_an_output_gets_a_second_name_and_is_verified():
    model = parse("g (float[2] x) => (float[2] x, x_out) { x_out = Neg(x) }")
    result = mo.convert_model(model, backend="tensorrt")
    assert [result.network.get_output(index).name for index in (0, 1)] == ["x_out_out", "x_out"]
    assert result.verification.status == "verified"
