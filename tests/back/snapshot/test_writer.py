"""What is written comes back."""

import struct

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

from mo import MoError, convert_model, rule
from mo.back.snapshot.writer import write_snapshot
from mo.front.snapshot.reader import read_snapshot
from mo.graph import dims, dtypes
from mo.graph.checker import check
from mo.graph.wire import field_header
from tests.snapshots import everything, feed, loaded, snapshot, with_custom_op
from tests.support import assert_same, parse, run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.xml"


def back_to_onnx(model, path):
    return convert_model(snapshot(model, path), no_verify=True).to_proto()


def contents(path):
    return path.read_bytes(), path.with_suffix(".bin").read_bytes()


def test_the_graph_comes_back_as_it_was(path):
    result = convert_model(everything(), output_dir=path, no_verify=True)
    before, after = result._record.context.model, read_snapshot(path)[0]
    check(after)

    def outline(model):
        return [
            (op.type, op.name, op.sources, [str(x).partition(" ")[2] for x in op.outputs]) for op in model.graph.walk()
        ]

    assert outline(after) == outline(before)
    assert "mo::Standardize" in after.op_types
    assert (after.header, after.opsets, after.read_at) == (before.header, before.opsets, before.read_at)
    assert [x.port.proto for x in after.graph.inputs] == [x.port.proto for x in before.graph.inputs]


def test_the_same_input_gives_the_same_bytes_and_so_does_writing_what_was_read(path, tmp_path):
    write_snapshot(read_snapshot(snapshot(everything(), path))[0], tmp_path / "again.xml")
    assert contents(path) == contents(tmp_path / "again.xml") == contents(snapshot(everything(), tmp_path / "b.xml"))


def test_both_ways_are_verified(path):
    written = convert_model(everything(), output_dir=path)
    read = convert_model(path, output="y", input="x[3,4],z[3,4]")
    assert (written.verification.status, read.verification.status) == ("verified", "verified")
    assert "read back" in written.verification.detail
    assert read.report["before"]["ops"] == written.report["after"]["ops"]
    assert_same(run(written.to_proto(), feed(True)), run(everything(), feed(True)))


def test_a_fault_in_writing_is_caught(path, monkeypatch):
    monkeypatch.setattr("mo.back.snapshot.elements.float_text", lambda number: repr(number + 1))
    with pytest.raises(MoError, match="differs from the source"):
        convert_model(parse("g (float[9] x) => (y) { y = LeakyRelu<alpha=0.5>(x) }"), output_dir=path)
    assert list(path.parent.iterdir()) == []


def test_bounds_expressions_and_facts(path):
    model = loaded(snapshot(everything(), path, input="x[1..8,4],z,flag"))
    n, m = (data.port.shape[0] for data in model.graph.inputs[:2])
    assert dims.bounds(n)[1] == 8
    assert model.facts.resolve(m) == model.facts.resolve(n)
    stored = read_snapshot(path)[0].graph
    assert str(stored.outputs[1].data.shape[2]) in ("max(1,N//2)", "max(1,M//2)")


def test_every_kind_of_attribute_keeps_its_bits(path):
    tensor, odd_nan = numpy_helper.from_array(np.int8([1, 2])), struct.unpack("<f", b"\x23\x01\xc0\xff")[0]
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.int64([0, 3])), [4])
    values = {
        "int": -(2**63),
        "ints": [1, 2**62],
        "float": 0.1,
        "floats": [-0.0, odd_nan, float("-inf"), 1e-45, float("nan")],
        "string": b'\xff\0 \\x41 <&"\r\n\t\xef\xbf\xbf',
        "strings": [b"", b"a b", b"\x80"],
        "tensors": [tensor, numpy_helper.from_array(np.array(["é"], object))],
        "sparse": sparse,
        "type": helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, [])),
    }
    attributes = [helper.make_attribute(name, value) for name, value in values.items()]
    attributes += [AttributeProto(name=f"no_{kind}", type=kind) for kind in ("INTS", "FLOATS", "STRINGS")]
    source = with_custom_op(*attributes)
    result = back_to_onnx(source, path)
    assert result.graph.node[0].SerializeToString() == source.graph.node[0].SerializeToString()
    assert result.graph.value_info == source.graph.value_info
    assert source.opset_import[1] in result.opset_import


def test_names_that_xml_forbids_and_text_that_is_not_utf8(path):
    name, source = 'a\x01\\ <&>"\n\uffff é', parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    source.graph.node[0].name = source.graph.node[0].input[0] = source.graph.input[0].name = name
    source.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    source.MergeFromString(field_header(6, 4) + b"caf\xe9")  # doc_string
    source.graph.input[0].MergeFromString(field_header(900, 2) + b"\0\xff")  # a field of some later ONNX
    result = back_to_onnx(source, path)
    assert (result.graph.node[0].name, result.doc_string) == (name, b"caf\xe9")
    assert result.graph.input[0].SerializeToString() == source.graph.input[0].SerializeToString()


@pytest.mark.parametrize("count", [0, 3, 17001])
def test_every_element_type_keeps_its_bytes(path, count):
    source, rng = with_custom_op(), np.random.default_rng(0)
    for dtype in (each for each in dtypes.ALL if each is not dtypes.STRING):
        raw = rng.integers(0, 2 if dtype is dtypes.BOOL else 256, dtype.bytes_for(count), np.uint8)
        raw[-1:] &= 1
        source.graph.initializer.add(name=dtype.name, data_type=dtype.code, dims=[count], raw_data=raw.tobytes())
        source.graph.node[0].input.append(dtype.name)
    assert back_to_onnx(source, path).graph.initializer == source.graph.initializer


def test_a_sparse_weight_stays_sparse(path):
    source = parse("g (float[9000] x) => (y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([7]))
    source.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [9000]))
    result = back_to_onnx(source, path)
    assert sum(map(len, contents(path))) + result.ByteSize() < 3000
    assert run(result, {"x": np.zeros(9000, np.float32)})[0].nonzero()[0].tolist() == [7]


def test_weights_stay_on_disk(path):
    snapshot(parse("g (float[3000] x) => (y) { y = Add(x, w) }", weights={"w": [3000]}), path)
    assert loaded(path).graph.ops[0].inputs[1].tensor.span.file.path == path.with_suffix(".bin")


def test_a_legacy_op_keeps_its_meaning(path):
    source = parse("g (float[1,1,4,4] x, float[4] scales) => (y) { y = Resize(x, scales) }", 10)
    assert [node.op_type for node in back_to_onnx(source, path).graph.node] == ["Resize"]
    assert loaded(path).graph.ops[0].schema.since == 10


def test_a_custom_op_keeps_the_shape_that_it_replaced_until_the_inputs_change(path):
    custom = rule("Neg", name="custom")(lambda op, build: build.op("acme::Neg", op.inputs[0]))
    snapshot(parse("g (float[1,3] x) => (y) { t = Neg(x) y = Abs(t) }"), path, extensions=[custom])
    assert loaded(path).graph.outputs[0].data.shape == (1, 3)
    assert loaded(path, input_shape="[4,3]").graph.outputs[0].data.shape is None


def test_a_snapshot_builds_an_engine(path, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    model = parse("g (float[N,3] x) => (y) { t = MatMul(x, w) y = Relu(t) }", weights={"w": (3, 2)})
    result = convert_model(snapshot(model, path, input="x[1..8,3]"), output_dir=tmp_path / "m.engine")
    assert result.verification.status == "verified"
    assert (tmp_path / "m.engine").stat().st_size


def test_the_weights_of_the_source_are_never_overwritten(path):
    source = parse("g (float[3000] x) => (y) { y = Add(x, w) }", weights={"w": [3000]})
    onnx.save(source, path.with_suffix(".onnx"), save_as_external_data=True, location="m.bin")
    weights = path.with_suffix(".bin").read_bytes()
    with pytest.raises(MoError, match="may belong to another model"):
        snapshot(path.with_suffix(".onnx"), path)
    assert path.with_suffix(".bin").read_bytes() == weights
