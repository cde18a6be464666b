import tracemalloc

import numpy as np
import onnx
import pytest

from mo.driver.compilation import compile_model
from mo.front.onnx.loader import load_onnx
from mo.graph import Tensor
from mo.graph.storage import Span
from mo.ops.evaluation import evaluate
from mo.ops.record import OpRecord
from mo.options import Options
from tests.support import compiled, compiled_and_compared, parse


def folded(text, opset=17, **weights):
    """The value of the one output, or None if it is left to run time."""
    return compiled(text, opset, weights).graph.outputs[0].data.value


def binary(op, a, b, dtype=np.int64):
    return folded(f"g () => (y) {{ y = {op}(a, b) }}", a=np.array(a, dtype), b=np.array(b, dtype))


def weight_bytes(result):
    return sum(tensor.ByteSize() for tensor in result.proto.graph.initializer)


@pytest.mark.parametrize(
    ("op", "a", "b", "wanted"),
    [
        ("Div", [7, -7, 7, -7, 2**62 + 3], [2, 2, -2, -2, 1], [3, -3, -3, 3, 2**62 + 3]),
        ("Div", [-(2**63)], [3], [-(2**63 // 3)]),
        ("Mod", [7, -7, 7, 2**62 + 3], [3, 3, -3, 2], [1, 2, -2, 1]),
        ("Mod<fmod=1>", [7, -7, 7, 2**62 + 3], [3, 3, -3, 2], [1, -1, 1, 1]),
        ("Pow", [3, -2, 0], [39, 3, 0], [3**39, -8, 1]),
        ("Pow", [2, -1], [-1, -3], [0, -1]),
        ("MatMul", [[2**31 + 1]], [[2**31 + 1]], [[(2**31 + 1) ** 2]]),
    ],
)
def test_integers_are_exact(op, a, b, wanted):
    assert binary(op, a, b).tolist() == wanted


@pytest.mark.parametrize(
    ("op", "a", "b"),
    [
        ("Div", [1], [0]),
        ("Div", [-(2**63)], [-1]),
        ("Mod", [1], [0]),
        ("Pow", [10], [30]),
        ("Pow", [0], [-1]),
        ("Gather", [1, 2], [2]),
        ("Gather", [1, 2], [-3]),
        ("GatherElements", [1, 2], [5]),
        ("GatherND", [1, 2], [[5]]),
    ],
)
def test_what_fails_at_run_time_stays(op, a, b):
    assert binary(op, a, b) is None


@pytest.mark.parametrize(("number", "to"), [(np.nan, 7), (np.inf, 7), (2.0**63, 7), (2.0**31, 6), (-1, 2), (256, 2)])
def test_cast_out_of_range_stays(number, to):
    assert folded(f"g () => (y) {{ y = Cast<to={to}>(a) }}", a=np.array([number], np.float32)) is None


def test_cast_to_integer_truncates():
    assert folded("g () => (y) { y = Cast<to=3>(a) }", a=np.float32([-128.9, -0.5, 127.9])).tolist() == [-128, 0, 127]


def test_conflicting_scatter_stays():
    text, x, at = "g () => (y) { y = ScatterElements(x, at, new) }", np.zeros(2, np.float32), np.array([1, 1])
    assert folded(text, x=x, at=at, new=np.float32([3, 4])) is None
    assert folded(text, x=x, at=at, new=np.float32([3, 3])).tolist() == [0, 3]


def test_half_precision_chain_rounds_once():
    text = "g () => (y) { square = Mul(a, a)  moved = Transpose(square)  row = Flatten(moved)  y = Div(row, b) }"
    result = folded(text, a=np.float16([[300, 1]]), b=np.float16([600]))
    assert result.dtype == np.float16
    assert result[0, 0] == 150


def test_explicit_cast_rounds():
    text = "g () => (y) { half = Cast<to=10>(a)  y = Sub(half, b) }"
    assert folded(text, a=np.float32([2049]), b=np.float16([2048])).tolist() == [0]
    text = "g () => (y) { half = Add(a, b)  y = Cast<to=1>(half) }"
    assert folded(text, a=np.float16([2048]), b=np.float16([1])).tolist() == [2048]


@pytest.mark.parametrize(
    "node",
    [
        "RandomUniform<shape=[2]>()",
        "RandomNormalLike(w)",
        "Bernoulli(w)",
        "Dropout(w, ratio, yes)",
        "If(yes) <then_branch = t () => (a) { a = RandomNormalLike(w) }, else_branch = e () => (b) { b = Neg(w) }>",
    ],
)
def test_random_ops_stay(node):
    text = f"g () => (y) {{ y = {node} }}"
    assert folded(text, w=(2,), ratio=np.array(0.5, np.float32), yes=np.array(True)) is None


def test_quantization_survives():
    text = """g (float[2,3] x) => (y) <float s = {0.1}, int8 z = {0}> {
        q = QuantizeLinear(w, s, z)  dq = DequantizeLinear(q, s, z)  bias = DequantizeLinear(b, s)
        product = Mul(x, dq)  y = Add(product, bias)
    }"""
    types = compiled_and_compared(text, weights={"w": (3,), "b": np.int32([1, 2, 3])}).op_types
    assert (types.count("QuantizeLinear"), types.count("DequantizeLinear")) == (1, 2)


def test_widening_cast_of_a_weight_stays():
    text = "g (float[2,64] x) => (y) { wide = Cast<to=1>(w)  y = MatMul(x, wide) }"
    result = compiled_and_compared(text, weights={"w": np.ones((64, 64), np.float16)})
    assert result.op_types == ["Cast", "MatMul"]


@pytest.mark.parametrize(("count", "is_folded"), [(1024, True), (1100, False)])
def test_a_fold_adds_at_most_4_kb(count, is_folded):
    assert (folded("g () => (y) { y = ConstantOfShape(n) }", n=np.array([count])) is not None) == is_folded


def test_small_steps_do_not_add_up():
    steps = " ".join(f"v{index + 1} = Pad<mode='edge'>(v{index}, p)" for index in range(20)).replace("'", '"')
    result = compiled_and_compared(f"g () => (v20) {{ {steps} }}", weights={"v0": (4,), "p": np.array([0, 900])})
    assert weight_bytes(result) < 4500


def test_large_intermediate_that_ends_small():
    text = """g () => (y) <int64 zero = {0}, int64 n = {100000}, int64 one = {1}> {
        all = Range(zero, n, one)  squares = Mul(all, all)  y = ReduceSum<keepdims=0>(squares)
    }"""
    assert folded(text) == sum(index * index for index in range(100_000))


def test_large_intermediate_with_another_reader_stays_an_op():
    text = """g (float[100,100] x) => (y, z) <int64[2] s = {100, 100}> {
        large = Expand(w, s)  y = ReduceSum(large)  z = MatMul(x, large)
    }"""
    assert compiled_and_compared(text, weights={"w": (100,)}).op_types == ["Expand", "MatMul"]


def test_weight_that_every_reader_transposes_alike():
    text = """g (float[64,64] a, float[64,64] b) => (y, z) {
        first = Transpose(w)  second = Transpose(w)  y = Add(a, first)  z = Add(b, second)
    }"""
    result = compiled_and_compared(text, weights={"w": (64, 64)})
    assert result.op_types == ["Add", "Add"]
    assert len(result.proto.graph.initializer) == 1


def test_weight_that_its_readers_share_out():
    text = """g () => (y, z) <int64[1] a = {0}, int64[1] b = {24}, int64[1] c = {64}> {
        y = Slice(w, a, b)  z = Slice(w, b, c)
    }"""
    assert compiled_and_compared(text, weights={"w": (64, 64)}).op_types == []


@pytest.mark.parametrize("other", ["Add(x, w)", "Neg(w)"])
def test_shared_weight_is_not_copied(other):
    text = f"g (float[64,64] x) => (y, z) {{ y = Transpose(w)  z = {other} }}"
    assert weight_bytes(compiled_and_compared(text, weights={"w": (64, 64)})) < 17_000


def test_weight_folds_once_its_other_reader_has_gone():
    text = "g () => (y, z) { y = Transpose(w)  z = Shape(w) }"
    assert compiled_and_compared(text, weights={"w": (64, 64)}).op_types == []


@pytest.mark.parametrize(
    "nodes",
    [
        "large = ConstantOfShape(huge)  y = ReduceSum(large)",
        "large = Expand(w, huge)  y = NonZero(large)",
        "large = Tile(w, huge)  y = ReduceMax(large)",
        "large = Range(zero, many, one)  y = ReduceMax(large)",
        "large = Expand(w, wide)  square = MatMul(large, large)  y = ReduceMax(square)",
        "v0 = Expand(w, wide)  "
        + "".join(f"n{at} = Neg(v{at})  v{at + 1} = Concat<axis=0>(v{at}, n{at})  " for at in range(12))
        + "y = ReduceMax(v12)",
        "large = OneHot(zero, many, pair)  y = ReduceMax(large)",
        "y = Loop(many, yes, w) <body = b (int64 i, bool c, v) => (c, v) {}>",
        "y = Loop(many, yes, w) <body = b (int64 i, bool c, v) => (c, next) { next = Concat<axis=0>(v, v) }>",
    ],
)
def test_tiny_file_that_asks_for_too_much(nodes):
    text = f"""g () => (y) <int64[2] huge = {{100000, 100000}}, int64[2] wide = {{2000, 2000}}, bool yes = {{1}},
        int64 zero = {{0}}, int64 one = {{1}}, int64 many = {{1000000000000}}> {{ {nodes} }}"""
    tracemalloc.start()
    try:
        assert folded(text, w=(1, 1), pair=(2,)) is None
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_reshaping_a_weight_does_not_read_it(tmp_path, monkeypatch):
    text = "g () => (y) <int64[1] a = {0}, int64[2] s = {-1, 8}> { flat = Reshape(w, s)  y = Unsqueeze(flat, a) }"
    onnx.save(parse(text, weights={"w": (256, 256)}), tmp_path / "m.onnx")
    read, lengths = Span.read, []
    monkeypatch.setattr(Span, "read", lambda *arguments: lengths.append(len(raw := read(*arguments))) or raw)
    tensor = compile_model(tmp_path / "m.onnx", Options.parse()).model.graph.outputs[0].data.tensor
    assert tensor.shape == (1, 8192, 8)
    assert tensor.span.file.path == tmp_path / "m.onnx"
    assert max(lengths, default=0) <= 4096


def test_result_of_data_dependent_shape_obeys_the_size_rule():
    text = "g () => (y) { y = NonZero(mask) }"
    assert folded(text, mask=np.eye(40, dtype=bool)).shape == (2, 40)
    assert folded(text, mask=np.ones((40, 40), bool)) is None


LOOP = """g (float[2] x) => (total, rows) <int64 n = {4}, bool yes = {1}> {
    total, rows = Loop(n, yes, w) <body = b (int64 i, bool c, float[2] v) => (bool go, float[2] next, float[2] row) {
        limit = Constant<value_int=2>()  go = Less(i, limit)  next = Add(v, %s)  row = Neg(next)
    }>
}"""


def test_loop_of_constants():
    assert compiled_and_compared(LOOP % "w", weights={"w": (2,)}).op_types == []


def test_loop_that_reads_an_input_stays():
    assert "Loop" in compiled_and_compared(LOOP % "x", weights={"w": (2,)}).op_types


def test_scan_of_constants():
    text = """g () => (total, rows) {
        total, rows = Scan(start, w) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] v, float[2] item) => (float[2] next, float[2] row) {
                next = Add(v, item)  row = Neg(next)
            }>
    }"""
    assert compiled_and_compared(text, weights={"start": (2,), "w": (2, 3)}).op_types == []


def test_sequence_that_ends_in_tensors():
    text = """g () => (y, n) <int64 first = {0}, int64 last = {-1}> {
        rows = SplitToSequence<keepdims=0>(w)  row = SequenceAt(rows, last)  fewer = SequenceErase(rows, first)
        more = SequenceInsert(fewer, row, first)  y = ConcatFromSequence<axis=1, new_axis=1>(more)
        n = SequenceLength(fewer)
    }"""
    assert compiled_and_compared(text, weights={"w": (3, 2)}).op_types == []


def test_extension_op_is_evaluated_by_its_definition():
    text = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
        g () => (y) { y = com.example.Repeat<times=2>(w) }"""
    model = load_onnx(parse(text, weights={"w": (2,)}))
    (op,) = model.graph.ops
    model.definitions[op.type] = OpRecord(op.type, evaluate=lambda op, x: np.repeat(x, op["times"]))
    assert evaluate(op, [Tensor.of(np.float32([1, 2]))])[0].array.tolist() == [1, 1, 2, 2]
