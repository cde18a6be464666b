import pytest

from .applying import applied

NORMALIZED = "g (float[N,5,8] a, float[%s] b) => (y) { s = Add(a, b) y = %s }"


def test_a_residual_add_is_a_sum():
    result = applied("sum_before_normalization", NORMALIZED % ("N,5,8", "LayerNormalization(s, w)"), {"w": (8,)})
    assert result.op_types == ["Sum", "LayerNormalization"]


@pytest.mark.parametrize("parts", [("8", "LayerNormalization(s, w)"), ("N,5,8", "Softmax(s)")])
def test_other_adds_stay(parts):
    assert applied("sum_before_normalization", NORMALIZED % parts, {"w": (8,)}).op_types[0] == "Add"


SOFTMAX = "g (float[N,4,5] x) => (y) <float large = {200}> { m = Mul(x, large) y = Softmax<axis=%d>(m) }"


@pytest.mark.parametrize("axis", [1, -2])
def test_an_inner_softmax_is_written_out_and_does_not_overflow(axis):
    assert applied("write_out_softmax", SOFTMAX % axis).op_types[1:] == ["ReduceMax", "Sub", "Exp", "ReduceSum", "Div"]


@pytest.mark.parametrize("axis", [0, 2, -1])
def test_a_softmax_over_the_last_or_an_open_axis_stays(axis):
    assert "Softmax" in applied("write_out_softmax", SOFTMAX % axis).op_types


GEMM = "g (float[%s,512] x) => (y) { y = Gemm<transB=%d>(x, w, b) }"


@pytest.mark.parametrize(("rows", "is_transposed", "weights"), [("1", 1, (600, 512)), ("N", 0, (512, 600))])
def test_a_classifier_is_a_conv(rows, is_transposed, weights):
    result = applied("convolve_single_row", GEMM % (rows, is_transposed), {"w": weights, "b": (600,)}, sizes=(0, 1, 3))
    assert result.op("Conv").inputs[1].shape == (600, 512, 1, 1)


@pytest.mark.parametrize(("rows", "columns"), [("4", 600), ("1", 10)])
def test_a_gemm_of_several_rows_or_few_weights_stays(rows, columns):
    result = applied("convolve_single_row", GEMM % (rows, 1), {"w": (columns, 512), "b": (columns,)})
    assert result.op_types == ["Gemm"]


DEPTHWISE = "g (float[N,4,9,%d] x) => (y) { y = Conv<group=%d, pads=%s, strides=[1,2]>(x, w, b) }"


def test_a_narrow_map_is_padded_ahead():
    result = applied("pad_before_depthwise_conv", DEPTHWISE % (9, 4, [2, 3, 1, 4]), {"w": (4, 1, 7, 7), "b": (4,)})
    assert [op["pads"] for op in result.graph.ops] == [(0, 3, 0, 4), (2, 0, 1, 0)]


@pytest.mark.parametrize(("width", "groups", "pads"), [(90, 4, 3), (9, 2, 3), (9, 4, 1)])
def test_a_wide_map_wide_groups_and_little_padding_stay(width, groups, pads):
    weights = {"w": (4, 4 // groups, 7, 7), "b": (4,)}
    assert applied("pad_before_depthwise_conv", DEPTHWISE % (width, groups, [pads] * 4), weights).op_types == ["Conv"]
