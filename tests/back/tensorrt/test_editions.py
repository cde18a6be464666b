"""Networks for the data-centre releases. RTX makes them, and the evaluator holds them to that edition's limits."""

import numpy as np
import pytest

from mo.back.tensorrt.editions import Edition, assuming_release, installed_edition
from mo.back.tensorrt.evaluator import CannotEvaluate, evaluate_network
from mo.back.tensorrt.evaluator.layer import as_stored
from mo.back.tensorrt.log import discard_logged_errors, logger, raising_logged_errors
from mo.back.tensorrt.result_forms import beside_a_gpu
from mo.verify.result_form import ResultForm
from tests.back.tensorrt.engines import all_of, built_and_compared, context_of, evaluated, layer_kinds, network_of
from tests.support import assert_same, parse, random_feed, run

pytestmark = pytest.mark.skipif(not installed_edition().is_rtx, reason="only RTX can stand in for other releases")

SCALES = {"s": np.float32([0.1, 0.2, 0.3]), "z": np.zeros(3, np.int8)}
VOLUME = "g (float[1,2,3,4,5] x, float[1,2,2,3,3] grid) => (y) { y = GridSample(x, grid) }"
BY_CHANNEL = "g (float[2,3] x) => (y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
BYTES = "g (int8[2,3] x, int8 n) => (y, k) { y = Abs(x) k = Neg(n) }"


@pytest.fixture(params=["10.0", "10.3", "10.16", "11.4"])
def release(request):
    with assuming_release(request.param):
        yield installed_edition().release


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (VOLUME, None),
        (BY_CHANNEL, SCALES),
        (BYTES, None),
        (all_of("int32[N] x", "Neg(x)"), None),
        (all_of("float[N] x", "r = Sqrt(x); IsNaN(r)"), None),
        (all_of("float[2,N] x", "CumSum<reverse=1, exclusive=1>(x, one)", constants="int64 one = {1}"), None),
        (all_of("int64[N] i", "s = Size(i); OneHot(i, s, v)", constants="float[2] v = {3, 4}"), None),
    ],
)
def test_what_a_release_lacks_is_lowered(release, model, weights):
    built_and_compared(model, 20, weights, build=False)


def test_indices_beyond_int32_stay_out_of_range(release):
    model = all_of("int64[3] i", "OneHot(i, depth, v)", constants="int64 depth = {3}, float[2] v = {0, 1}")
    built_and_compared(model, feeds=[{"i": np.array([2**32 + 1, -1, -(2**32)])}], build=False)


def test_a_running_sum_of_any_length(release):
    model = parse(all_of("float[2,N] x", "CumSum<reverse=1>(x, one)", constants="int64 one = {1}"))
    network = network_of(model, minShapes="x:2x1", maxShapes="x:2x9")
    assert ("CUMULATIVE" in layer_kinds(network)) == (release >= (10, 8))
    assert_same(evaluated(network, feed := random_feed(model, 7)), run(model, feed))


def test_suppression_compares_no_rows_with_each_other(release):
    model = all_of("float[2,900,4] b, float[2,80,900] s", "NonMaxSuppression(b, s, most)", constants="int64 most={900}")
    network = network_of(model)
    layers = (network.network.get_layer(index) for index in range(network.network.num_layers))
    assert all(list(layer.get_output(0).shape).count(-1) < 2 for layer in layers)


@pytest.mark.parametrize(("model", "weights"), [(VOLUME, None), (BY_CHANNEL, SCALES), (BYTES, None)])
def test_the_evaluator_refuses_what_only_rtx_has(model, weights):
    network, feed = network_of(model, 20, weights), random_feed(parse(model, 20, weights), 2)
    assert evaluate_network(network.trt, network.network, feed)
    with pytest.raises(CannotEvaluate, match="in the data-centre edition"):
        evaluate_network(network.trt, network.network, feed, is_data_centre=True)


def test_a_vector_with_a_stride_of_zero_is_read_as_it_is_stored():
    misread = np.lib.stride_tricks.as_strided(stored := np.float32([1, 2, 3]), strides=(0,))
    assert (misread.tolist(), as_stored(misread).tolist()) == ([1, 1, 1], stored.tolist())


def test_an_error_that_the_build_outlived_can_be_forgiven():
    trt = installed_edition().trt
    with raising_logged_errors(trt, str):
        logger(trt).log(trt.ILogger.Severity.ERROR, "Skipping tactic 0x1 due to insufficient memory")
        discard_logged_errors(trt)
    assert logger(trt).errors == []


@pytest.mark.parametrize(
    ("gpu", "asked", "runs"),
    [("86", (), True), ("75", (), False), ("75", ("75",), True), ("90", (), False), ("130", (), True)],
)
def test_the_gpus_that_an_engine_runs_on(gpu, asked, runs):
    assert installed_edition().runs_on(gpu, asked) == runs
    assert Edition(installed_edition().trt, "10.3").runs_on(gpu, ())


def test_a_failure_on_its_own_gpu_is_a_fault_and_on_another_no_success():
    model = all_of("float[2] x", "Relu(x)")
    subjects = context_of(model), network_of(model), ResultForm("GPU", open), ResultForm("CPU", open)
    assert [(x.name, x.must_run) for x in beside_a_gpu(*subjects, "86")] == [("GPU", True)]
    tried, otherwise = beside_a_gpu(*subjects, "90")
    assert not tried.must_run and otherwise.is_stand_in
    assert "compute capability 9.0" in otherwise.caveat and "'tensorrt'" in otherwise.caveat
