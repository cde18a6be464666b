import pytest

import mo
from mo.driver.compilation import compile_model
from mo.options import Options
from mo.report.costs import flops, peak_activations
from tests.causal_decoders import causal_decoder
from tests.support import parse


def graph_of(x, body, weights=None, opset=23):
    return compile_model(parse(f"g (float[{x}] x) => (y) {{ {body} }}", opset, weights), Options.parse()).model.graph


@pytest.mark.parametrize(
    ("x", "body", "weights", "products"),
    [
        ("1,4,5,5", "y = Conv<group=2>(x, w)", {"w": (6, 2, 3, 3)}, 6 * 9 * 18),
        ("1,4,5,5", "y = ConvTranspose<strides=[2,2]>(x, w)", {"w": (4, 6, 2, 2)}, 100 * 24),
        ("2,3,4", "y = MatMul(x, w)", {"w": (4, 5)}, 120),
        ("4,3", "y = Gemm<transA=1>(x, w)", {"w": (4, 5)}, 60),
        ("2,3,4", 'y = Einsum<equation="bij,bkj->bik">(x, x)', {}, 72),
        ("1,2,3,8", "y = Attention(x, x, x)", {}, 2 * 2 * 9 * 8),
        ("5,2,3", "y = LSTM<hidden_size=4>(x, w, r)", {"w": (1, 16, 3), "r": (1, 16, 4)}, 10 * 16 * 7),
        ("2,3", "y = Relu(x)", {}, 0),
    ],
)
def test_flops(x, body, weights, products):
    assert flops(graph_of(x, body, weights)) == 2 * products


def test_open_dims_give_a_formula():
    graph = graph_of("n,3,h,w", "y = Conv<strides=[2,2]>(x, k)", {"k": (8, 3, 2, 2)})
    assert flops(graph) == "48*h*n*w"
    assert str(peak_activations(graph)) == "20*h*n*w"


def test_a_layer_in_a_body_makes_it_a_bound():
    body = """a = MatMul(x, w) n = Constant<value_int=9>()
        y = Loop(n, , a) <body = b (int64 i, bool c, float[2,4] s) => (bool d, float[2,4] t) {
            d = Identity(c) t = MatMul(s, w) }>"""
    assert flops(graph_of("2,4", body, {"w": (4, 4)})) == "over 64"


def test_a_tensor_is_alive_until_its_last_reader():
    assert peak_activations(graph_of("10", "a = Sin(x) b = Cos(a) y = Tanh(b)")).fixed == 80
    assert peak_activations(graph_of("10", "a = Sin(x) b = Cos(a) y = Max(b, x)")).fixed == 120


def test_the_report_has_them_before_and_after():
    model = parse("g (float[2,4] x) => (y) { a = MatMul(x, w) b = MatMul(x, w) y = Mul(a, b) }", weights={"w": (4, 5)})
    report = mo.convert_model(model, no_verify=True).report
    assert (report["before"]["flops"], report["after"]["flops"]) == (160, 80)


def test_a_decoder_has_the_same_flops_with_the_runtimes_own_ops():
    flags = {"dims": "batch_size=1,sequence_length=3,past_sequence_length=1..9", "no_verify": True}
    standard = mo.convert_model(causal_decoder(layers=1), **flags).report["after"]
    fused = mo.convert_model(causal_decoder(layers=1), backend="onnxruntime", **flags).report["after"]
    assert "com.microsoft::GroupQueryAttention" in fused["ops"]
    assert fused["flops"] == standard["flops"]
