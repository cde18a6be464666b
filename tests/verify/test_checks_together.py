"""One verdict comes of several checks. What one leaves out, another must cover, or it is a doubt."""

import pytest

import mo
from mo.measure.runtime import OutOfMemory
from mo.verify.model_pair import ModelPair
from tests.support import parse
from tests.verify.test_coverage import ENCODER, WEIGHTS, changed, normal

LAYER = {"w": normal(8, 8)}
LAYERS_THAT_SWELL = {"w": normal(8, 8) * 100, "v": normal(8, 8)}


@pytest.fixture
def costly(monkeypatch):
    """A tiny model then runs whole only at small sizes, as a large one does."""
    monkeypatch.setattr("mo.measure.inputs.search._UPPER_BOUND_BUDGET", 1)
    monkeypatch.setattr("mo.verify.coverage.sizes._CHEAP_RUN", 0)


@pytest.mark.usefixtures("costly")
@pytest.mark.parametrize("backend", ["onnx", "tensorrt"])
def test_pieces_cover_the_end_of_a_batch_range_for_a_result_that_cannot_be_cut(backend):
    if backend == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    model = parse("g (float[1,8] x) => (y) { m = MatMul(x, w) y = Tanh(m) }", 17, LAYER)
    found = mo.convert_model(model, batch="1..64", backend=backend).verification
    assert found.status == "verified"
    assert found.largest_sizes["x"][0] < 64
    assert found.largest_sizes_in_pieces["x"] == [64, 8]


DECODER = """g (float[1,tokens,8] x, float[1,past,8] cache, float[1,total,1] mask) => (y) {
    m = MatMul(x, w)
    all = Concat<axis=1>(cache, m)
    y = Mul(all, mask)
}"""


@pytest.mark.usefixtures("costly")
def test_pieces_cover_the_end_of_a_range_that_a_cache_shares_with_the_new_tokens():
    shapes = "x[1,1..64,8],cache[1,0..255,8],mask[1,1..256,1]"
    found = mo.convert_model(parse(DECODER, 17, LAYER), input=shapes).verification
    assert found.status == "verified"
    assert found.largest_sizes_in_pieces == {"x": [1, 64, 8], "cache": [1, 255, 8], "mask": [1, 256, 1]}


@pytest.mark.usefixtures("costly")
def test_a_sum_of_dims_is_covered_to_the_end_of_its_range():
    found = mo.convert_model(parse(DECODER, 17, LAYER), dims="tokens=1..64,past=0..255,total=past+tokens").verification
    assert found.status == "verified"


@pytest.mark.usefixtures("costly")
def test_a_graph_behind_an_engine_that_fails_on_a_long_input_is_a_doubt():
    pytest.importorskip("tensorrt_rtx")

    @mo.rule("Gather")
    def shorten_table(op, build):
        table, indices = op.inputs
        return build.Gather(table.value[:1900], indices) if table.name == "position_table" else None

    model = parse(ENCODER, 17, WEIGHTS)
    result = mo.convert_model(model, backend="tensorrt", input="ids[1,1..2000]", extensions=shorten_table)
    assert result.verification.status == "partly verified"
    assert "the optimized graph was not checked in full" in result.verification.notes[-1]


def test_a_piece_that_differs_is_a_doubt_if_memory_runs_out_on_the_whole_source(monkeypatch):
    run_source = ModelPair.run_source

    def run_short_inputs(models, scenario, *args, **kwargs):
        if scenario.is_costly:
            raise OutOfMemory("the memory ran out")
        return run_source(models, scenario, *args, **kwargs)

    monkeypatch.setattr(ModelPair, "run_source", run_short_inputs)
    damaged = WEIGHTS | {"position_table": changed(WEIGHTS["position_table"], slice(1900, None))}
    found = mo.compare(parse(ENCODER, 17, WEIGHTS), parse(ENCODER, 17, damaged))
    assert found.status == "partly verified"
    assert "the memory ran out" in found.notes[0]


def test_overflow_on_the_users_own_sample_is_a_fault(monkeypatch):
    monkeypatch.setattr("mo.precision.mixed_precision._measured_reasons", lambda *_: {})  # as if it missed the op
    model = parse("g (float[2,8] x) => (y) { m = MatMul(x, w) y = MatMul(m, v) }", 17, LAYERS_THAT_SWELL)
    feeds = [{"x": normal(2, 8)}, {"x": normal(2, 8) * 3000}]
    with pytest.raises(mo.MismatchError, match="output 'y'"):
        mo.convert_model(model, precision="fp16", verify_inputs=feeds)
