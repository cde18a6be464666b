from tests.back.tensorrt.engines import all_of, built_and_compared


def test_products_of_vectors_matrices_and_batches():
    lines = "MatMul(b, m)", "MatMul(m, b)", "MatMul(v, b)", "MatMul(b, v)", "MatMul(v, v)", "MatMul(v, m)"
    built_and_compared(all_of("float[N,2,3,3] b, float[3,3] m, float[3] v", *lines))


def test_gemm():
    lines = "Gemm<transB=1>(a, b)", "Gemm<transA=1, alpha=0.5, beta=2.0>(a, b, c)"
    built_and_compared(all_of("float[N,3] a, float[N,3] b, float[3] c", *lines))


def test_einsum_with_ellipses_capitals_and_broadcasting():
    equations = "...ij,...kj->...ik", "bIj,bKj->KI", "bij,bkj", "bij,bkj->"
    lines = [f'Einsum<equation="{equation}">(a, b)' for equation in equations]
    built_and_compared(all_of("float[N,2,3] a, float[1,4,3] b", *lines))
