import pytest

import mo
from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.editions import installed_edition
from mo.options import Options
from tests.back.tensorrt.engines import network_of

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
    network.edition.aim_at(config, ("86", "120"))
    assert [config.get_compute_capability(index).name for index in (0, 1)] == ["SM86", "SM120"]
    assert build_engine(network, Options.parse(compute_capability="8.6")).nbytes


@on_rtx
def test_an_unknown_target_lists_the_known():
    with pytest.raises(mo.UsageError, match=r"no such target.*'86'"):
        build_engine(network_of(RELU), Options.parse(compute_capability="6.1"))


@on_rtx
def test_a_shape_that_changes_from_trip_to_trip_is_explained():
    model = """g (float[4] x) => (y) <int64 n = {3}, bool t = {1}, float z = {0}, int64[1] o = {0}> {
        y = Loop(n, t, z) <body = b (int64 i, bool c, float s) => (c, total) {
            end = Unsqueeze(i, o)
            head = Slice(x, o, end)
            part = ReduceSum<keepdims=0>(head)
            total = Add(s, part)
        }>
    }"""
    with pytest.raises(mo.MoError, match="change from trip to trip"):
        build_engine(network_of(model), Options.parse(optimization_level=0))
