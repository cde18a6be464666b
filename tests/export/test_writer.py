import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from mo.export.writer import write_onnx
from mo.front.onnx.loader import load_onnx
from mo.graph import dtypes
from tests.support import assert_same, compiled, compiled_and_compared, parse, random_feed, run

BRANCHES = """g (float[n,40] x, bool c) => (float[n,40] y) {
    t = MatMul(x, a)
    y = If(c) <then_branch = yes () => (float[n,40] p) { p = MatMul(t, b) },
               else_branch = no () => (float[n,40] q) { q = Gelu(t) }>
}"""
WEIGHTS = {"a": (40, 40), "b": (40, 40)}


@pytest.mark.parametrize(("limit", "files"), [(10**6, ["out.onnx"]), (5000, ["out.onnx", "out.onnx.data"])])
def test_weights_go_beside_a_model_that_would_be_too_large(tmp_path, limit, files):
    result = compiled(BRANCHES, 20, WEIGHTS)
    write_onnx(result.context.model, None, tmp_path / "out.onnx", size_limit=limit)
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    assert (tmp_path / "out.onnx").stat().st_size <= limit
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    feed = random_feed(result.source, 3) | {"c": np.array(True)}
    assert_same(run(tmp_path / "out.onnx", feed), run(result.source, feed))


@pytest.mark.parametrize("count", [0, 3, 20001])
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_type_keeps_its_bytes(tmp_path, dtype, count):
    numbers = np.arange(count) % 2 + (dtype is dtypes.FLOAT8E8M0)
    array = np.array([f"é{n}" for n in numbers], object) if dtype is dtypes.STRING else numbers.astype(dtype.numpy)
    tensor = numpy_helper.from_array(array, "w")
    graph = helper.make_graph([], "g", [], [helper.make_tensor_value_info("w", dtype.code, [count])], [tensor])
    onnx.save(helper.make_model(graph), tmp_path / "in.onnx")
    write_onnx(load_onnx(tmp_path / "in.onnx"), None, tmp_path / "out.onnx")
    assert list(onnx.load(tmp_path / "out.onnx").graph.initializer) == [tensor]


def test_metadata_is_kept():
    model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }", 21)
    model.producer_name, model.producer_version, model.domain, model.model_version = "maker", "2.1", "acme", 7
    graph = model.graph
    for part in (model, graph, graph.node[0], graph.input[0], graph.output[0]):
        part.doc_string = "about it"
        part.metadata_props.add(key="labels", value="cat,dog")
    graph.node[0].name, graph.input[0].type.denotation = "rectify", "TENSOR"
    graph.node[0].ClearField("domain")
    assert compiled(model).proto == model


def test_outputs_that_are_inputs_constants_or_each_other():
    model = """g (float[n] x) => (float[n] same, float[n] a, float[n] b, float[2] w, float[n] x) {
        same = Identity(x)
        a = Neg(x)
        b = Neg(x)
    }"""
    result = compiled_and_compared(model, weights={"w": (2,)})
    assert result.proto.graph.output == result.source.graph.output
    onnx.checker.check_model(result.proto, full_check=True)


def test_declared_shape_of_an_unknown_op_goes_when_the_input_changes():
    model = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>
        g (float[1,4] x) => (y) <float[1,4] t> { t = acme.F(x) y = Neg(t) }"""
    (info,) = compiled(model, input="x[3,4]").proto.graph.value_info
    assert info.type.tensor_type.elem_type and not info.type.tensor_type.HasField("shape")


def test_same_input_gives_the_same_bytes(tmp_path):
    onnx.save(parse(BRANCHES, 20, WEIGHTS), tmp_path / "in.onnx")
    for seed in "12":
        command = [sys.executable, "-m", "mo", tmp_path / "in.onnx", "-o", tmp_path / f"{seed}.onnx", "--opset", "13"]
        subprocess.run([*command, "--no_verify"], env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()


def test_an_op_that_may_go_by_name_keeps_the_names_of_its_body():
    model = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[2] ids) => (float[2] logits) {
        same = Identity(ids)
        logits = acme.Search(ids) <step = s (float[2] ids) => (float[2] logits) { logits = Sub(ids, same) }>
    }"""
    copy, search = compiled(model).proto.graph.node
    body = search.attribute[0].g
    assert (body.input[0].name, body.output[0].name) == ("ids", "logits")
    assert (copy.input, search.input, body.node[0].input) == (["ids"], ["ids"], ["ids", copy.output[0]])


def test_greedy_search_finds_the_inputs_of_its_decoder():
    model = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (int32[b,s] input_ids) => (int32[b,n] sequences) <int32[1] longest = {8}> {
        sequences = com.microsoft.GreedySearch(input_ids, longest) <eos_token_id=5, pad_token_id=0, decoder = step (
            int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask, float[2,b,1,p,4] past_0
        ) => (float[b,s,6] logits, float[2,b,1,t,4] present_0) <int64[1] head = {2}> {
            logits = Gather(scores, input_ids)
            kv = Gather<axis=1>(memory, input_ids)
            new = Unsqueeze(kv, head)
            present_0 = Concat<axis=3>(past_0, new)
        }>
    }"""
    feeds = [{"input_ids": np.int32([[1, 2, 3], [4, 2, 1]])}]
    result = compiled_and_compared(model, weights={"scores": (6, 6), "memory": (2, 6, 4)}, feeds=feeds)
    assert result.op_types[0] == "GreedySearch"


def test_a_sparse_output_stays_sparse():
    values, places = numpy_helper.from_array(np.float32([1, 2]), "v"), numpy_helper.from_array(np.array([1, 6]))
    node = helper.make_node("Constant", [], ["y"], sparse_value=helper.make_sparse_tensor(values, places, [2, 4]))
    model = parse("g (float[2] x) => (float[2] z) { z = Relu(x) }", 13)
    model.graph.node.append(node)
    model.graph.output.append(helper.make_sparse_tensor_value_info("y", onnx.TensorProto.FLOAT, [2, 4]))
    result = compiled(model)
    assert sorted(result.op_types) == ["Constant", "Relu"]
    session = onnxruntime.InferenceSession(result.proto.SerializeToString())  # mo's runner returns no sparse tensor
    assert session.run(None, {"x": np.ones(2, np.float32)})[1].values().tolist() == [1, 2]
