import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from mo.errors import MoError
from tests.support import assert_same, compiled, compiled_and_compared, parse, run

HEADER = '<ir_version: 10, opset_import: ["" : 17, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'


def imports(result):
    return {entry.domain: entry.version for entry in result.proto.opset_import}


def test_nested_functions_with_defaults_and_references():
    result = compiled_and_compared(f"""{HEADER}
        g (float[n] x) => (float[n] y) {{ a = local.Outer<slope=0.5>(x) y = local.Outer(a) }}
        {FUNCTION} Outer <slope: float = 0.25> (p) => (q) {{ q = local.Inner<rate: float = @slope>(p) }}
        {FUNCTION} Inner <rate> (p) => (q) {{ q = LeakyRelu<alpha: float = @rate>(p) }}""")
    assert [op["alpha"] for op in result.graph.ops] == [0.5, 0.25]
    assert not result.proto.functions and imports(result) == {"": 17}


def test_function_with_an_input_left_out_and_a_reference_in_a_body():
    compiled_and_compared(f"""{HEADER}
        g (float[n] x, bool c) => (float[n] y) {{ y = local.F<rate=0.5>(x, c) }}
        {FUNCTION} F <rate> (p, c, low) => (q) {{
            r = Clip(p, low)
            q = If(c) <then_branch = a () => (float[n] s) {{ s = Elu<alpha: float = @rate>(r) }},
                       else_branch = b () => (float[n] t) {{ t = LeakyRelu<alpha: float = @rate>(r) }}>
        }}""")


def test_function_keeps_the_meaning_of_its_own_opset():
    result = compiled(f"""{HEADER} g (float[n,3,4] x) => (y) {{ y = local.Old(x) }}
        <domain: "local", opset_import: ["" : 11]> Old (p) => (q) {{ q = Softmax(p) }}""")
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8
    assert imports(result) == {"": 17}
    assert_same(run(result.proto, {"x": x}), run(parse("g (float[n,3,4] x) => (y) { y = Softmax(x) }", 11), {"x": x}))


def test_function_of_a_newer_opset_is_lowered_to_the_models():
    result = compiled(f"""{HEADER} g (float[n] x) => (a, b) {{ a, b = local.New(x) }}
        <domain: "local", opset_import: ["" : 18]> New (p) => (q, r) {{ q, r = Split<num_outputs=2>(p) }}""")
    assert [part.size for part in run(result.proto, {"x": np.ones(5, np.float32)})] == [3, 2]


def test_unknown_domain_passes_through_and_inference_goes_on():
    result = compiled("""<ir_version: 8, opset_import: ["" : 17, "acme" : 3]>
        g (float[n,4] x) => (float[a,b] y) <float[n,4] t> {
            t = acme.Relu<mode="fast", sizes=[1,2], gain=0.5>(x)
            u = Identity(t)
            y = Neg(u)
        }""")
    node = result.proto.graph.node[0]
    assert result.op_types == ["Relu", "Neg"] and node.domain == "acme" and imports(result)["acme"] == 3
    assert node.attribute == result.source.graph.node[0].attribute
    assert result.proto.graph.value_info == result.source.graph.value_info


def test_no_default_domain():
    result = compiled_and_compared("""<ir_version: 8, opset_import: ["ai.onnx.ml" : 1]>
        g (float[n,2] x) => (float[n,2] y) { y = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[3.0,4.0]>(x) }""")
    assert imports(result) == {"ai.onnx.ml": 1}


def test_unchanged_ops_of_an_opset_before_7():
    result = compiled("g (float[n] x) => (y) { y = Relu(x) }", 6)
    assert result.op_types == ["Relu"] and imports(result) == {"": 6}


def test_sequences_and_optionals():
    model = """g (seq(float[n]) items, optional(float[n]) extra) => (seq(float[n]) longer, optional(float[n]) same) {
        x = OptionalGetElement(extra)
        longer = SequenceInsert(items, x)
        same = Identity(extra)
    }"""
    x = np.ones(3, np.float32)
    result = compiled_and_compared(model, 18, feeds=[{"items": [x, 2 * x], "extra": 3 * x}])
    assert result.proto.graph.output == result.source.graph.output


def test_unsorted_nodes_with_a_capture():
    model = """g (float[n] x, bool c) => (float[n] y) {
        y = If(c) <then_branch = a () => (float[n] p) { p = Exp(q) q = Neg(t) },
                   else_branch = b () => (float[n] r) { r = Sin(x) }>
        t = Cos(x)
    }"""
    onnx.checker.check_model(compiled(model).proto, full_check=True)


def test_initializer_that_is_an_input():
    model = parse("g (float[2] x, float[2] w) => (y) { t = Neg(w) y = Add(x, t) }", 9, {"w": (2,)})
    x = np.ones(2, np.float32)
    compiled_and_compared(model, feeds=[{"x": x}, {"x": x, "w": x}])
    model.ir_version = 3
    result = compiled_and_compared(model, feeds=[{"x": x}])
    assert [info.name for info in result.proto.graph.input] == ["x"] and len(result.op_types) == 1


@pytest.mark.parametrize("indices", [[1, 9000], [[0, 1], [2, 1000]]])
def test_sparse_initializer_stays_sparse(indices):
    model = parse("g (float[3,4000] x) => (y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [3, 4000])
    model.graph.sparse_initializer.append(sparse)
    result = compiled(model)
    feed = {"x": np.ones((3, 4000), np.float32)}
    assert_same(run(result.proto, feed), run(model, feed))
    assert result.proto.ByteSize() < 1000


def test_an_unnamed_last_output_of_split_still_counts():
    model = parse("g (float[6] x) => (a) { a, b = Split(x) }", 13)
    model.graph.node[0].output[1] = ""
    assert run(compiled(model).proto, {"x": np.ones(6, np.float32)})[0].shape == (3,)


@pytest.mark.parametrize(
    ("model", "opset", "message"),
    [
        ("g (float[n] x) => (y) { y = Add(x, xx) }", 17, "reads 'xx', which nothing produces"),
        ("g (float[n] x) => (y) { a = Add(x, y) y = Neg(a) }", 17, "has a cycle"),
        ("g (float[n] x) => (y) { y = Neg(x) y = Abs(x) }", 17, "'y' is defined twice"),
        ("g (float[n] x) => (y) { y = Add(x) }", 17, "has 1 inputs"),
        ("g (float[n] x) => (y) { y = Concat(x, x) }", 17, "lacks its attribute 'axis'"),
        ('g (float[n] x) => (y) { y = Concat<axis="0">(x, x) }', 17, "must be int"),
        ("g (float[n] x) => (y) { y = acme.F(x) }", 17, "does not import"),
        ("g (float[n] x) => (y) { y = Add(x, x) }", 6, "from opset 7 on"),
        ('<ir_version: 10, opset_import: ["" : 999]> g (float[n] x) => (y) { y = Neg(x) }', 0, "Upgrade the onnx"),
        (
            f"{HEADER} g (float[n] x) => (y) {{ y = local.F(x) }} {FUNCTION} F (p) => (q) {{ q = local.F(p) }}",
            0,
            "itself",
        ),
        (
            """<ir_version: 10, opset_import: ["ai.onnx.ml" : 1, "local" : 1]> g (int64[n] x) => (y) { y = local.F(x) }
            <domain: "local", opset_import: ["ai.onnx.ml" : 2]> F (p) => (q) { q = ai.onnx.ml.LabelEncoder(p) }""",
            0,
            "import the same version",
        ),
    ],
)
def test_malformed_model(model, opset, message):
    with pytest.raises(MoError, match=message):
        compiled(model, opset)
