"""--benchmark. These check what is timed and reported, and never how long it took."""

import json

import numpy as np
import onnx
import pytest

import mo
from mo.cli.main import main
from mo.cli.summary import summary
from mo.testing import parse

MODEL = "g (float[batch,length,8] x) => (y) { h = MatMul(x, w) y = Tanh(h) }"


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("mo.measure.timing._MOST_ROUNDS", 2)
    monkeypatch.setattr("mo.driver.benchmark._MOST_LOADS", 1)


def model():
    return parse(MODEL, weights={"w": [8, 8]})


def benchmarked(**flags):
    return mo.convert_model(model(), benchmark=True, no_verify=True, **flags).report


def sizes_in(report):
    return [size["inputs"] for size in report["benchmark"]["sizes"]]


def test_the_report_has_both_latencies_and_the_kernels(tmp_path):
    report = benchmarked(dims="batch=2,length=64", threads=2, report=tmp_path / "page.html")
    [size] = report["benchmark"]["sizes"]
    assert report["before"]["latency_ms"] == size["before_ms"] > 0
    assert report["after"]["latency_ms"] == pytest.approx(size["before_ms"] * size["ratio"])
    assert size["noise"] > 0
    assert {"Tanh"} < {each["kernel"] for each in report["benchmark"]["kernels"]}
    assert "latency on ONNX Runtime's CPU with 2 threads" in summary(report)
    assert "<h2>Latency</h2>" in (tmp_path / "page.html").read_text()


def test_without_the_flag_there_is_no_latency():
    report = mo.convert_model(model(), no_verify=True).report
    assert (report["benchmark"], report["tuning"], report["after"]["latency_ms"]) == (None, None, None)


def test_a_range_is_timed_at_usual_sizes_and_at_both_ends():
    assert sizes_in(benchmarked(dims="batch=1..4,length=2..256")) == ["x[1,128,8]", "x[1,2,8]", "x[4,256,8]"]


def test_the_largest_sizes_are_never_below_the_usual_ones(monkeypatch):
    monkeypatch.setattr("mo.measure.inputs.timing_sizes._BUDGET_WITHOUT_BOUNDS", 0)
    usual, _, largest = sizes_in(benchmarked(opt_shape="x[2,4000,8]"))
    assert usual == "x[2,4000,8]"
    assert largest in ("x[3,4000,8]", "x[4,4000,8]")


def test_opt_shape_comes_before_the_samples_and_those_before_the_range():
    samples = [{"x": np.ones((3, 5, 8), np.float32)}]
    assert sizes_in(benchmarked(verify_inputs=samples))[0] == "x[3,5,8]"
    report = benchmarked(verify_inputs=samples, opt_shape="x[2,9,8]")
    assert sizes_in(report)[0] == "x[2,9,8]"
    assert report["warnings"] == []


@pytest.mark.parametrize("shape", ["z[2,9,8]", "x[2,9,7]", "x[2,9]", "x[9,9,8]"])
def test_an_opt_shape_that_does_not_fit_is_refused(shape):
    with pytest.raises(mo.UsageError, match="--opt_shape"):
        benchmarked(opt_shape=shape, dims="batch=1..4")


@pytest.mark.parametrize("flags", [{"layout": "x(nhwc->nchw)"}, {"batch": 3}, {"input": "h"}, {"input": "x{u8}"}])
def test_the_source_is_given_its_own_form_of_the_inputs(flags):
    source = parse(MODEL.replace("batch,length", "1,4,6"), weights={"w": [8, 8]})
    report = mo.convert_model(source, benchmark=True, no_verify=True, **flags).report
    assert report["before"]["latency_ms"] > 0


def test_it_works_with_compare(tmp_path, capsys):
    onnx.save(model(), path := tmp_path / "a.onnx")
    flags = ["--benchmark", "--dims", "batch=1,length=4", "--report", str(tmp_path / "r.json")]
    assert main([str(path), "--compare", str(path), *flags]) == 0
    assert "of the source's time, at x[1,4,8]" in capsys.readouterr().out
    assert json.loads((tmp_path / "r.json").read_text())["after"]["latency_ms"] > 0


def test_an_engine_without_a_gpu_is_not_timed():
    pytest.importorskip("tensorrt_rtx")
    from mo.back.tensorrt.runtime import has_gpu

    report = benchmarked(backend="tensorrt", dims="batch=1,length=4")
    if has_gpu():
        assert report["benchmark"]["device"] == "GPU"
    else:
        assert report["benchmark"] is None
        assert "an engine needs its GPU" in report["warnings"][0]
