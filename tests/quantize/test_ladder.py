import numpy as np
import pytest

from mo.quantize import steps
from mo.quantize.result import form_name
from mo.quantize.selection import MeasuredAccuracy
from mo.testing import parse
from tests.quantize.networks import decibels, forms, kernels, normal, one_product, quantized, session, weights

WIDTH = 256


@pytest.fixture
def in_form(monkeypatch):
    """Quantize with each layer moved along its ladder to the form of this name, in place of the selection."""

    def run(name, model, data, **flags):
        wanted = name.get if isinstance(name, dict) else lambda _: name

        def select(plan):
            for layer in plan.quantized:
                layer.forms = [form for form in layer.forms if form_name(form) == wanted(layer.op.name)]
            return MeasuredAccuracy()

        monkeypatch.setattr(steps, "select_precisions", select)
        result = quantized(model, data, **flags)
        assert forms(result) == {layer: wanted(layer) for layer in forms(result)}
        return result

    return run


def uneven_rows(seed=0):
    """With a few large channels, so that they are smoothed."""
    x = normal(16, 24, WIDTH, seed=seed)
    x[..., ::50] *= 30
    return x


@pytest.mark.parametrize(
    ("name", "kernel", "least"),
    [
        ("int8, run-time range", "DynamicQuantizeMatMul", 33),
        ("int8, range per token", "DynamicQuantizeMatMul", 35),
        ("float, stored as int8", "MatMul", 38),
        ("float, stored as fp16", "MatMul", 70),
    ],
)
def test_each_form_of_a_matmul(in_form, name, kernel, least):
    model = one_product(weights(WIDTH, WIDTH), normal(WIDTH))
    result = in_form(name, model, uneven_rows())
    found = kernels(result)
    assert kernel in found
    assert not {"Cast", "DequantizeLinear"} & set(found)
    assert decibels(result, model, uneven_rows(seed=9)) > least
    assert result.to_proto().ByteSize() < 0.55 * model.ByteSize()
    for shape in [(0, 3, WIDTH), (2, 0, WIDTH)]:
        assert session(result.to_proto()).run(None, {"x": np.zeros(shape, np.float32)})[0].shape == shape


def test_a_range_per_token_keeps_quiet_rows_beside_loud_ones(in_form):
    model = one_product(weights(WIDTH, WIDTH))
    result = in_form("int8, range per token", model, None)
    x = normal(1, 3, WIDTH) * np.float32([[1e4], [1e-3], [0]])
    got, wanted = (session(each).run(None, {"x": x})[0][0] for each in (result.to_proto(), model))
    assert np.abs(got[1] - wanted[1]).max() < 1e-4
    assert not got[2].any()


@pytest.mark.parametrize("name", ["float, stored as int8", "float, stored as fp16"])
@pytest.mark.parametrize("groups", [1, 2])
def test_a_stored_convolution_undoes_the_smoothing_in_its_weights(in_form, name, groups):
    text = f"g (float[N,64,8,8] x) => (y) {{ y = Conv<group={groups}>(x, w, b) }}"
    model = parse(text, 17, {"w": weights(256, 64 // groups, 3, 3), "b": normal(256)})
    gain = np.float32([30, 1, 1, 1] * 16)[:, None, None]
    result = in_form(name, model, normal(16, 64, 8, 8) * gain)
    assert kernels(result) == ["Conv"]
    assert decibels(result, model, normal(4, 64, 8, 8) * gain) > 38


def language_model(head):
    text = f"g (int64[N,T] x) => (y) {{ [table] e = Gather(w, x)  h = Tanh(e)  {head} }}"
    table = normal(512, WIDTH) * np.float32([5] + [0.1] * (WIDTH - 1))
    others = {"copy": table.T.copy()} if "copy" in head else {"other": normal(WIDTH, 512)} if "other" in head else {}
    return parse(text, 21, {"w": table} | others)


TRANSPOSED_HEAD = "t = Transpose(w)  [head] y = MatMul(h, t)"
IDS = np.random.default_rng(0).integers(0, 512, (16, 24))


@pytest.mark.parametrize(
    ("kind", "head_form", "share", "least"),
    [
        ("int8", "int8, run-time range", 0.28, 30),
        ("int8", "float, stored as int8", 0.28, 33),
        ("int8", "float, stored as fp16", 0.52, 60),
        ("int4", "int4 weights", 0.18, 14),
        ("int4", "int8 weights", 0.28, 30),
    ],
)
def test_a_tied_table_reads_the_weights_of_the_head_in_any_form(in_form, kind, head_form, share, least):
    model = language_model(TRANSPOSED_HEAD)
    result = in_form({"table": "tied weights", "head": head_form}, model, IDS, quantize=kind)
    assert result.to_proto().ByteSize() < share * model.ByteSize()
    assert decibels(result, model, IDS[::-1] // 2) > least
    assert session(result.to_proto()).run(None, {"x": IDS[:, :0]})[0].shape == (16, 0, 512)
    assert "Transpose" not in kernels(result)


@pytest.mark.parametrize(("matrix", "form"), [("copy", "tied weights"), ("other", "int8 weights")])
def test_a_transposed_copy_of_a_table_is_tied_and_another_matrix_is_not(matrix, form):
    assert forms(quantized(language_model(f"y = MatMul(h, {matrix})"), IDS, min_snr=0))["table"] == form
