import numpy as np
import pytest

import mo
from mo.back.tensorrt.building import _configure, build_engine
from mo.back.tensorrt.cuda import has_gpu
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.network import make_network
from mo.cli.summary import summary
from mo.options import Options
from tests.back.tensorrt.engines import context_of, network_of
from tests.support import parse

RELU = "g (float[2,3] x) => (y) { y = Relu(x) }"
on_rtx = pytest.mark.skipif(not installed_edition().is_rtx, reason="only TensorRT-RTX takes a target")


def test_progress_is_reported():
    seen = []
    options = Options.parse(workspace="64M", optimization_level=1)
    assert build_engine(network_of(RELU), options, lambda *step: seen.append(step)).nbytes
    assert seen and all(isinstance(phase, str) and 0 <= done <= steps for phase, done, steps in seen)


def test_an_interrupt_ends_the_build():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_engine(network_of(RELU), Options(), interrupt)


def test_a_range_that_the_model_cannot_take_names_the_node():
    network = network_of("g (float[N] x, float[M] z) => (y) { [join] y = Add(x, z) }", input="x[2..3],z[4..5]")
    with pytest.raises(mo.MoError, match="cannot build the engine at Add 'join'"):
        build_engine(network, Options())


@on_rtx
def test_targets_reach_the_builder():
    network = network_of(RELU)
    config = network.builder.create_builder_config()
    network.edition.set_compute_capabilities(config, ("86", "120"))
    assert [config.get_compute_capability(index).name for index in (0, 1)] == ["SM86", "SM120"]
    assert build_engine(network, Options.parse(compute_capability="8.6")).nbytes


@on_rtx
def test_an_unknown_target_lists_the_known():
    with pytest.raises(mo.UsageError, match=r"no such target.*'86'"):
        build_engine(network_of(RELU), Options.parse(compute_capability="6.1"))


@on_rtx
def test_a_shape_that_changes_from_trip_to_trip_is_explained():
    model = """g (float[4] x, int64 n) => (y) <bool t = {1}, float z = {0}, int64[1] o = {0}> {
        y = Loop(n, t, z) <body = b (int64 i, bool c, float s) => (c, total) {
            end = Unsqueeze(i, o)
            head = Slice(x, o, end)
            part = ReduceSum<keepdims=0>(head)
            total = Add(s, part)
        }>
    }"""
    with pytest.raises(mo.MoError, match="change from trip to trip"):
        build_engine(network_of(model), Options.parse(optimization_level=0))


PRODUCT = parse("g (float[4,256] x) => (y) { a = MatMul(x, w) y = Relu(a) }", weights={"w": (256, 256)})


@on_rtx
def test_the_report_has_the_kernels_and_the_gpus(tmp_path):
    result = mo.convert_model(PRODUCT, output_dir=tmp_path / "a.engine", no_verify=True, compute_capability="8.6")
    found = result.report["engine"]
    assert (found["compute_capabilities"], found["fused_attentions"]) == (["8.6"], 0)
    assert 1 <= found["kernels"] <= 2 and found["activation_bytes"] > 0
    assert "are not latency" in "\n".join(summary(result.report))


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")
def test_a_stripped_engine_lacks_the_weights(tmp_path):
    for name, flags in {"whole": {"refit": True}, "stripped": {"strip_weights": True, "refit": True}}.items():
        mo.convert_model(PRODUCT, output_dir=tmp_path / f"{name}.engine", no_verify=True, **flags)
    assert (tmp_path / "whole.engine").stat().st_size - (tmp_path / "stripped.engine").stat().st_size > 200_000


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
@pytest.mark.parametrize("flag", ["refit", "strip_weights"])
def test_refitting_needs_a_gpu_to_build(flag, tmp_path):
    with pytest.raises(mo.UsageError, match="need a GPU to build on"):
        mo.convert_model(PRODUCT, output_dir=tmp_path / "a.engine", **{flag: True})


@pytest.mark.parametrize(
    ("flag", "member", "usual"),
    [("no_tf32", "TF32", True), ("version_compatible", "VERSION_COMPATIBLE", False)],
)
def test_a_switch_reaches_the_builder(flag, member, usual):
    for is_given in (False, True):
        context = context_of(PRODUCT, **{flag: is_given})
        network = make_network(context)
        assert (
            _configure(network, context.options).get_flag(getattr(network.trt.BuilderFlag, member)) == usual ^ is_given
        )
    assert build_engine(network, context.options).nbytes


@on_rtx
def test_rtx_has_no_use_for_a_timing_cache(tmp_path):
    result = mo.convert_model(PRODUCT, output_dir=tmp_path / "a.engine", timing_cache=tmp_path / "t.cache")
    assert "--timing_cache does nothing here" in result.report["warnings"][0]
    assert not (tmp_path / "t.cache").exists()


@pytest.mark.parametrize(("line", "allows_tf32"), [("DFT(x)", False), ("MatMul(x, w)", True)])
def test_a_fourier_transform_is_built_without_tf32(line, allows_tf32):
    context = context_of(f"g (float[1,16,1] x, float[1,4] w) => (y) {{ y = {line} }}")
    network = make_network(context)
    assert _configure(network, context.options).get_flag(network.trt.BuilderFlag.TF32) == allows_tf32


def quantized_product(kind, **flags):
    rng = np.random.default_rng(0)
    weights, data = (rng.normal(0, 0.05, (64, 64)).astype(np.float32) for _ in range(2))
    model = "g (float[4,64] x) => (y) { y = MatMul(x, w) }"
    context = context_of(model, weights={"w": weights}, quantize=kind, calibration_data=data, **flags)
    return make_network(context), context.options


@on_rtx
@pytest.mark.parametrize(("kind", "oldest"), [("fp8", "8.9"), ("int8", "8.0")])
def test_an_engine_is_listed_only_for_gpus_that_have_its_types(kind, oldest):
    network, options = quantized_product(kind, optimization_level=0)
    build_engine(network, options)
    assert network.description(options)["compute_capabilities"][0] == oldest
    assert network.edition.runs_on("86", (), network.least_capability) == (kind == "int8")


@on_rtx
def test_fp8_is_refused_for_a_gpu_without_it():
    with pytest.raises(mo.UsageError, match=r"--compute_capability 8\.6: .* need 8\.9 or later"):
        build_engine(*quantized_product("fp8", compute_capability="8.6,8.9"))
