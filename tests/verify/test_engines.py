import pytest

import mo
from mo.back.tensorrt.runtime import has_gpu
from tests.support import parse

pytest.importorskip("tensorrt_rtx")
without_gpu = pytest.mark.skipif(has_gpu(), reason="with a GPU the engine itself is run")
MODEL = parse("g (float[N,S] x) => (y) { y = Sin(x) }")
PROFILE = {"backend": "tensorrt", "minShapes": "x:3x20", "maxShapes": "x:4x24"}


@without_gpu
def test_the_network_is_evaluated_within_the_profile_and_the_kernels_are_not_claimed():
    found = mo.convert_model(MODEL, **PROFILE).verification
    assert str(found).startswith("verified: the TensorRT network as defined")
    assert "kernels were not checked" in found.notes[0]
    assert {label.partition(", ")[0] for label in found.inputs} == {"x[4,24]", "x[3,24]", "x[3,20]"}


def test_inputs_and_outputs_that_the_engine_has_in_other_types_are_verified():
    model = parse("g (double[4] x, int16[4] a) => (y, b) { y = Concat<axis=0>(x, x) b = Mul(a, a) }")
    assert str(mo.convert_model(model, backend="tensorrt").verification).startswith("verified")


def test_a_wrong_rule_is_blamed_for_an_engine_too():
    wrong = mo.rule("Sin", name="wrong")(lambda op, build: build.Cos(op.inputs[0]))
    with pytest.raises(mo.MismatchError, match="--disable wrong avoids it"):
        mo.convert_model(MODEL, extensions=[wrong], **PROFILE)


def test_a_network_that_cannot_be_evaluated_leaves_the_optimized_graph():
    model = parse("g (float[2,3] x) => (y) { r = RandomUniformLike(x) y = Add(x, r) }")
    found = mo.convert_model(model, backend="tensorrt").verification
    assert str(found).startswith("partly verified: the optimized graph, run on ONNX Runtime")
    assert "neither the TensorRT network nor the built engine" in found.notes[0]


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")
def test_with_a_gpu_the_engine_is_run():
    assert str(mo.convert_model(MODEL, **PROFILE).verification).startswith("verified: the engine, run on the GPU")


def test_each_profile_is_verified_at_its_own_sizes():
    found = mo.convert_model(MODEL, backend="tensorrt", dims="N=2", profile=["S=1..2", "S=90"]).verification
    assert found.status == "verified" and found.detail.endswith("in each of 2 profiles")
    sizes = {label.partition(", ")[0] for label in found.inputs}
    assert sizes == {"profile 0: x[2,1]", "profile 0: x[2,2]", "profile 1: x[2,90]"}


def test_a_fault_that_only_the_last_profile_shows_is_found():
    model = parse("g (float[2,S] x) => (y) { y = ReduceMax<axes=[1]>(x) }")
    cut = mo.rule("ReduceMax", name="cut")(
        lambda op, build: (
            None if op.inputs[0].producer else build.ReduceMax(build.Slice(op.inputs[0], [0], [9], [1]), [1])
        )
    )
    flags = {"backend": "tensorrt", "extensions": [cut]}
    with pytest.raises(mo.MismatchError, match=r"Inputs: x\[2,90\]"):
        mo.convert_model(model, profile=["S=1..9", "S=90"], **flags)


def test_a_profile_that_the_source_refuses_is_not_called_verified():
    model = parse("g (float[S] x) => (y) <int64[1] i = {50}> { y = Gather(x, i) }")
    found = mo.convert_model(model, backend="tensorrt", profile=["S=60", "S=2"]).verification
    assert found.status == "partly verified" and found.detail.endswith("in 1 of 2 profiles")
    assert any(note.startswith("profile 1: not verified") for note in found.notes)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")
def test_with_a_gpu_each_profile_is_run():
    found = mo.convert_model(MODEL, backend="tensorrt", dims="N=2", profile=["S=1..2", "S=90"]).verification
    assert str(found) == "verified: the engine, run on the GPU, agrees with the source in each of 2 profiles"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("d = Cast<to=11>(x) [minutes] q = Div(d, c) f = Floor(q) y = Cast<to=7>(f)", "partly verified"),
        ("d = Cast<to=11>(x) [minutes] y = Sqrt(d)", "partly verified"),
        ("d = Cast<to=11>(x) f = Cast<to=1>(d) y = Sin(f)", "verified"),
    ],
)
def test_float64_arithmetic_that_is_narrowed_is_not_called_verified(body, status):
    model = parse(f"g (int64[4] x) => (y) <double c = {{60}}> {{ {body} }}")
    found = mo.convert_model(model, backend="tensorrt").verification
    assert found.status == status
    assert any("float64 arithmetic" in x and "'minutes'" in x for x in found.notes) == (status != "verified")


def test_an_output_that_is_listed_twice_is_built_once():
    result = mo.convert_model(parse("g (float[4] x) => (a, b, a) { a = Sin(x) b = Neg(x) }"), backend="tensorrt")
    assert [result.network.get_output(at).name for at in range(result.network.num_outputs)] == ["a", "b"]
    assert result.verification.status == "verified"


def test_a_float_input_ahead_of_a_clamped_index_is_not_drawn_as_one():
    model = parse("g (float[1,4100] x) => (y) <int64[1] k = {3900}> { y, at = TopK(x, k) }")
    assert mo.convert_model(model, backend="tensorrt").verification.status == "verified"


def test_an_input_that_starts_a_slice_in_a_loop_keeps_to_the_stated_assumption():
    model = parse("""g (float[4,3] x, int64[2] rows) => (float[2,1,3] y)
            <int64[1] zero = {0}, int64[1] one = {1}, int64 trips = {2}, bool yes = {1}> {
        y = Loop(trips, yes) <body = step (int64 i, bool go) => (bool on, float[1,3] row) {
            on = Identity(go)
            first = Gather(rows, i)
            start = Unsqueeze(first, zero)
            end = Add(start, one)
            row = Slice(x, start, end, zero)
        }>
    }""")
    result = mo.convert_model(model, backend="tensorrt")
    assert any("is taken to start within its axis" in warning for warning in result.report["warnings"])
    assert result.verification.status == "verified"
