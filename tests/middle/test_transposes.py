import pytest

from tests.support import compiled_and_compared


def test_transposes_in_a_row_are_composed():
    text = "g (float[2,3,5] x) => (y) { a = Transpose<perm=[1,2,0]>(x) y = Transpose(a) }"
    assert compiled_and_compared(text).op("Transpose")["perm"] == (0, 2, 1)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("n,1,1,5", ["Reshape"]),
        ("n,h,w,1", ["Squeeze", "Unsqueeze"]),
        ("n,1,1,1", ["Identity"]),
        ("n,1,4,5", ["Transpose"]),
        ("n,h,w,c", ["Transpose"]),
    ],
)
def test_moving_only_axes_of_size_one_is_a_reshape(sizes, expected):
    text = f"g (float[{sizes}] x) => (y) {{ y = Transpose<perm=[0,3,1,2]>(x) }}"
    assert compiled_and_compared(text).op_types == expected


@pytest.mark.parametrize(
    ("dtype", "product", "expected"),
    [
        ("float", "MatMul(t, b)", ["Gemm"]),
        ("float", "Gemm<transB=1, alpha=2.0>(b, t)", ["Gemm"]),
        ("int32", "MatMul(t, b)", ["Transpose", "MatMul"]),
    ],
)
def test_gemm_reads_a_transposed_matrix_itself(dtype, product, expected):
    text = f"g ({dtype}[3,3] a, {dtype}[3,3] b) => (y) {{ t = Transpose(a) y = {product} }}"
    assert compiled_and_compared(text).op_types == expected


def test_a_transpose_that_is_only_measured_does_not_run():
    text = "g (float[a,b,c] x) => (s, n) { t = Transpose<perm=[2,0,1]>(x) s = Shape<end=-1>(t) n = Size(t) }"
    assert "Transpose" not in compiled_and_compared(text, sizes=[{"a": 2, "b": 3, "c": 5}]).op_types


@pytest.mark.parametrize(("sizes", "expected"), [("2,1,4,6", ["Reshape"]), ("2,2,2,6", ["Transpose", "Reshape"])])
def test_a_reshape_absorbs_a_transpose_of_axes_of_size_one(sizes, expected):
    text = f"""g (float[{sizes}] x) => (y) <int64[2] s = {{8,6}}> {{
        t = Transpose<perm=[0,2,3,1]>(x) y = Reshape(t, s)
    }}"""
    assert compiled_and_compared(text).op_types == expected


def test_a_transpose_is_not_split_over_a_concat_for_a_small_gain():
    model = "g (float[4,5,6] x, float[4,5,1] z) => (y) { c = Concat<axis=2>(z, x) y = Transpose<perm=[0,2,1]>(c) }"
    assert compiled_and_compared(model).op_types == ["Concat", "Transpose"]
