import numpy as np
import pytest

from mo.errors import MoError, UsageError
from tests.support import compiled, compiled_and_compared, parse

RELU = "g (float[n] x) => (y) { y = Relu(x) }"


@pytest.mark.parametrize("opset", [-1, 0, 8, 99])
def test_opset_out_of_range(opset):
    with pytest.raises(UsageError, match="choose one from 9 to"):
        compiled(RELU, opset=opset)


def test_the_sources_own_opset_may_be_named():
    assert compiled_and_compared(RELU, 9, opset=9).proto.opset_import[0].version == 9


@pytest.mark.parametrize(("source", "target", "ir_version"), [(21, 11, 6), (21, None, 10), (11, 21, 10)])
def test_ir_version_follows_the_opset(source, target, ir_version):
    assert compiled_and_compared(RELU, source, opset=target).proto.ir_version == ir_version


def test_error_names_the_node_that_needs_the_highest_opset():
    model = """g (int32[n] x, float[n,3] f) => (y, z) {
        ["dot"] z = Einsum<equation="ij,kj->ik">(f, f)
        ["flip"] y = BitwiseNot(x)
    }"""
    with pytest.raises(MoError, match=r"(?s)BitwiseNot 'flip' cannot be written at opset 11.*would do is 18\."):
        compiled(model, 18, opset=11)


def test_lowest_opset_takes_decompositions_into_account():
    model = 'g (float[n,3] x, int64[1] a) => (y) { ["norm"] y = ReduceL1(x, a) }'
    with pytest.raises(MoError, match=r"(?s)ReduceL1 'norm' .*axes must be constant.*would do is 13\."):
        compiled(model, 18, opset=11)
    assert compiled_and_compared(model, 18, opset=13).op_types == ["Abs", "ReduceSum"]


@pytest.mark.parametrize("opset", [9, 13])
def test_allowzero_is_written_out_for_an_input_that_may_be_empty(opset):
    model = "g (float[n,m] x, int64[3] s) => (y) { y = Reshape<allowzero=1>(x, s) }"
    cases = [((3, 4), [2, 3, 2]), ((3, 4), [2, -1, 2]), ((0, 4), [4, 0, 2]), ((3, 0), [0, 5, 0]), ((0, 4), [2, 2, -1])]
    feeds = [{"x": np.random.default_rng(0).random(size, np.float32), "s": np.int64(target)} for size, target in cases]
    assert not compiled_and_compared(model, 14, feeds=feeds, opset=opset).context.warnings


def test_allowzero_is_written_out_for_a_target_of_known_dims():
    model = """g (float[n,m] x) => (y) <int64[2] order = {1,0}> {
        sizes = Shape(x)
        swapped = Gather(sizes, order)
        y = Reshape<allowzero=1>(x, swapped)
    }"""
    feeds = [{"x": np.ones(size, np.float32)} for size in [(2, 3), (0, 3), (2, 0), (0, 0)]]
    assert "Expand" in compiled_and_compared(model, 14, feeds=feeds, opset=13).op_types


def test_allowzero_costs_nothing_for_an_input_that_is_never_empty():
    model = "g (float[n,4] x, int64[2] s) => (y) { y = Reshape<allowzero=1>(x, s) }"
    assert compiled(model, 14, opset=13, input="x[1..,4],s").op_types == ["Reshape"]


def test_allowzero_that_cannot_matter_is_dropped_in_silence():
    model = "g (float[n,4] x) => (y) <int64[2] s = {-1,2}> { y = Reshape<allowzero=1>(x, s) }"
    assert not compiled_and_compared(model, 14, opset=13).context.warnings


def test_allowzero_that_surely_matters_keeps_the_shape():
    model = "g (float[0,4] x) => (y) <int64[2] s = {4,0}> { y = Reshape<allowzero=1>(x, s) }"
    assert not compiled_and_compared(model, 14, opset=13).context.warnings


@pytest.mark.parametrize(("kind", "call"), [("uint8", "Add(x, z)"), ("int8", "Max(x, z)"), ("int32", "Relu(x)")])
def test_types_that_an_older_opset_lacks(kind, call):
    values = np.array([-100, 3, 127, 200]).astype(kind)
    model = f"g ({kind}[n] x, {kind}[n] z) => (y) {{ y = {call} }}"
    compiled_and_compared(model, 14, feeds=[{"x": values, "z": values[::-1].copy()}], opset=11)


def test_ops_in_bodies_are_converted():
    model = """g (float[n] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (float[n] p) { p = Gelu(x) },
                   else_branch = b () => (float[n] q) { q = Neg(x) }>
    }"""
    assert "Erf" in compiled_and_compared(model, 20, sizes=(2, 3, 4), opset=13).op_types


def test_a_runtimes_own_op_in_the_default_domain_stays():
    model = "g (float[n,8] x) => (float[n,8] y) { y = LayerNormalization<axis=-1>(x, s, s) }"
    assert compiled(model, 12, {"s": (8,)}).op_types == ["LayerNormalization"]


def test_warning_where_onnx_runtime_lacks_the_newer_kernel():
    model = "g (float[n] x) => (y) { y = RandomNormalLike(x) }"
    (warning,) = compiled(model, opset=23).context.warnings
    assert "RandomNormalLike" in warning and "--opset 21" in warning
    assert not compiled(model, opset=21).context.warnings


def test_a_split_of_a_dynamic_axis_is_slices_where_sizes_must_be_constant():
    model = "g (float[n,3] x) => (y, z) { y, z = Split<axis=0, num_outputs=2>(x) }"
    assert compiled_and_compared(model, 18, sizes=(2, 5), opset=11).op_types.count("Slice") == 2


@pytest.mark.parametrize(("opset", "version"), [(None, 10), (9, 4), (13, 7), (17, 8)])
def test_a_chosen_opset_brings_the_lowest_ir_version(opset, version):
    source = parse(RELU, 13)
    source.ir_version = 10
    assert compiled(source, opset=opset).proto.ir_version == version
