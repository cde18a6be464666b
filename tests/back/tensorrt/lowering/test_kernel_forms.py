import numpy as np
import pytest

from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.network import make_network
from tests.back.tensorrt.engines import built_and_compared, context_of, layer_kinds, ranges_of
from tests.support import parse, random_feed

KERNEL = np.random.default_rng(0).normal(0, 0.2, (8, 8, 3, 3)).astype(np.float32)
CONV = "c = Conv<pads=[1,1,1,1]>(x, w)"
CASES = {
    "instance norm": (f"{CONV} n = InstanceNormalization(c, g, b) y = Conv(n, w)", {"g": (8,), "b": (8,)}),
    "group norm": (f"{CONV} n = GroupNormalization<num_groups=2>(c, g, b) y = Conv(n, w)", {"g": (8,), "b": (8,)}),
    "pool": (f"{CONV} r = Relu(c) p = GlobalAveragePool(r) s = Sigmoid(p) y = Mul(r, s)", {}),
    "flatten": (f"{CONV} f = Flatten(c) y = Gemm<transB=1>(f, d)", {"d": (5, 8 * 6 * 4)}),
    "sample": (f"{CONV} y = GridSample(c, grid)", {"grid": (2, 3, 3, 2)}),
}


def model_of(body, weights, sizes="2,8,6,4"):
    return parse(f"g (float[{sizes}] x) => (y) {{ {body} }}", 21, {"w": KERNEL} | weights)


def fired(model, **flags):
    tally = context_of(model, input=ranges_of([random_feed(model, 2)]), **flags).tallies.get("save_kernels")
    return tally.changes if tally else 0


@pytest.mark.parametrize("case", CASES)
def test_a_form_is_right_and_only_for_sixteen_bits(case):
    model = model_of(*CASES[case])
    assert (fired(model, precision="fp16"), fired(model)) == (1, 0)
    kinds = layer_kinds(built_and_compared(model, precision="fp16", tolerance=2e-2, build=False))
    assert not {"NORMALIZATION", "GRID_SAMPLE"} & set(kinds)


@pytest.mark.parametrize("case", ["instance norm", "flatten"])
def test_it_saves_kernels(case):
    def kernels(**flags):
        context = context_of(model_of(*CASES[case]), precision="fp16", **flags)
        build_engine(network := make_network(context), context.options)
        return network.statistics.kernels

    assert kernels() < kernels(disable="save_kernels")


@pytest.mark.parametrize(
    ("body", "weights", "sizes"),
    [
        ("y = InstanceNormalization(x, g, g)", {"g": (8,)}, "2,8,6"),
        ("y = GlobalAveragePool(x)", {}, "2,8,6"),
        (f"{CONV} f = Flatten(c) y = Softmax(f)", {}, "2,8,6,4"),
        (f"{CONV} f = Flatten(c) r = Flatten(x) y = Gemm(r, d, f)", {"d": (192, 192)}, "2,8,6,4"),
        ("y = GridSample(x, grid)", {"grid": (2, 3, 3, 2)}, "2,8,6,4"),
    ],
)
def test_look_alikes_stay(body, weights, sizes):
    assert fired(model_of(body, weights, sizes), precision="fp16") == 0


def test_an_input_is_narrowed_before_it_is_transposed():
    model = model_of("t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w)", {}, "2,6,4,8")
    assert [op.type for op in context_of(model, precision="fp16").model.graph.ops][:2] == ["Cast", "Transpose"]
    built_and_compared(model, precision="fp16", tolerance=2e-2, build=False)


@pytest.mark.parametrize(("tokens", "firings"), [(1, 1), (2, 0)])
def test_the_heads_of_one_token_are_transposed(tokens, firings):
    weights = {"d": (8, 8), "heads": np.array([2, 2, tokens, 4])}
    model = model_of("m = MatMul(x, d) h = Reshape(m, heads) y = Softmax(h)", weights, f"2,{tokens},8")
    assert fired(model, precision="fp16") == firings
    built_and_compared(model, precision="fp16", tolerance=5e-2, build=False)


def test_a_mean_is_narrow_unless_it_centres():
    def mean_type(body):
        graph = context_of(model_of(body, {"last": np.array([3])}), precision="fp16").model.graph
        return next(str(op.output.dtype) for op in graph.ops if op.type == "ReduceMean")

    assert mean_type(f"{CONV} m = ReduceMean(c, last) y = Mul(c, m)") == "float16"
    assert mean_type(f"{CONV} m = ReduceMean(c, last) y = Sub(c, m)") == "float"
