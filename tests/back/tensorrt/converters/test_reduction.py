import numpy as np
import pytest

from tests.back.tensorrt.engines import all_of, built_and_compared, layers


@pytest.mark.parametrize("dtype", ["float", "int64"])
def test_reductions(dtype):
    forms = "(x)", "(x, axes)", "<keepdims=0>(x, axes)"
    lines = [f"Reduce{kind}{form}" for kind in ("Sum", "Mean", "Max", "Min", "Prod") for form in forms]
    built_and_compared(all_of(f"{dtype}[N,2,M] x", *lines, constants="int64[2] axes = {-1, 1}"), sizes=(2, 3))


@pytest.mark.parametrize("dtype", ["float[N,M]", "int32[N,M]", "float[N]"])
def test_index_of_the_extreme_breaks_ties_either_way(dtype):
    lines = "ArgMax(x)", "ArgMin<axis=-1, keepdims=0>(x)", "ArgMax<select_last_index=1, axis=-1>(x)"
    built_and_compared(all_of(f"{dtype} x", *lines))


def test_top_k_with_a_fixed_count_and_one_from_a_shape():
    built_and_compared("""g (float[N,9] x) => (a, b, c, d) <int64[1] two = {2}> {
        a, b = TopK<axis=0, largest=0>(x, two)
        k = Shape<end=1>(x)
        c, d = TopK(x, k)
    }""")


def test_running_sums():
    lines = [f"CumSum<exclusive={exclusive}, reverse={back}>(x, axis)" for exclusive in (0, 1) for back in (0, 1)]
    built_and_compared(all_of("float[N,M] x", *lines, constants="int64 axis = {-1}"))


def test_log_softmax_of_large_values_is_finite():
    feed = {"x": np.array([[0, 500, 1000], [1, 2, 3]], np.float32)}
    built_and_compared(all_of("float[2,3] x", "LogSoftmax(x)", "Softmax<axis=0>(x)"), feeds=[feed])


def test_softmax_of_a_vector():
    built_and_compared(all_of("float[N] x", "Softmax(x)"), sizes=(1, 5))


def test_top_k_is_given_one_of_the_last_four_axes():
    network = built_and_compared(all_of("float[N,3,2,1,2,2] x", "ArgMax<axis=1>(x)", "ArgMin<axis=-6>(x)"))
    tops = [layer for layer in layers(network) if network.trt.ILayer.type.fget(layer).name == "TOPK"]
    assert [layer.get_output(0).shape[-1] for layer in tops] == [1, 1]
