"""--tune from end to end. A model's time here is a function of its ops, so that no test depends on the clock."""

import json

import onnx
import pytest

import mo
from mo.cli.summary import summary
from mo.measure.onnx_executables import OnnxExecutable
from mo.options import Options
from mo.testing import compiled, parse
from mo.tune.variants import Variants

MODEL = "g (float[N,4] x) => (y) { a = Abs(x) s = Sin(a) wide = Concat<axis=1>(s, s) b = Abs(wide) y = Cos(b) }"
FIXED = MODEL.replace("N", "2")


@mo.rule("Abs", tunable=True)
def abs_as_max(op, build):
    return build.Max(op.inputs[0], build.Neg(op.inputs[0]))


@pytest.fixture
def clock(monkeypatch):
    """Set `cost` to a function of a model's nodes and its batch. `feeds` has what was timed."""

    class Clock:
        def __init__(self):
            self.feeds = []
            self.budget_spent = 0
            self.cost = lambda nodes, batch: 1 + count(nodes, "Abs")

    def time(executable, feed, runs):
        scripted.feeds.append(feed)
        return [scripted.cost(executable.model.proto.graph.node, len(feed["x"]))] * runs

    scripted = Clock()
    monkeypatch.setattr(OnnxExecutable, "time", time)
    monkeypatch.setattr(Variants, "budget_spent", lambda _: scripted.budget_spent)
    return scripted


def count(nodes, op_type):
    return sum(node.op_type == op_type for node in nodes)


def tuned(model=FIXED, rule=abs_as_max, **flags):
    return mo.convert_model(parse(model), extensions=[rule], tune=True, **flags)


def abs_count(result):
    return count(result.to_proto().graph.node, "Abs")


def test_a_tunable_rule_runs_only_under_tune():
    assert "Max" not in compiled(MODEL, extensions=[abs_as_max]).op_types
    assert compiled(MODEL, extensions=[abs_as_max], tune=True).fired("abs_as_max") == 2


def test_a_gain_is_kept_verified_and_listed(clock):
    result = tuned()
    assert abs_count(result) == 0
    assert result.verification.status == "verified"
    [kept] = result.report["tuning"]["kept"]
    assert kept == {"name": "abs_as_max", "sites": 2, "offered": 2, "ratio": pytest.approx(1 / 3)}
    assert "  abs_as_max  saves 66.7%, at 2 of 2 site(s)" in summary(result.report)


def test_a_loss_leaves_the_bytes_of_the_untuned_result(clock):
    clock.cost = lambda nodes, batch: len(nodes)
    result = tuned()
    assert result.to_proto().graph == mo.convert_model(parse(FIXED), no_verify=True).to_proto().graph
    assert result.report["tuning"]["not_kept"] == ["abs_as_max"]
    assert result.report["warnings"] == []


def test_a_spent_budget_ends_the_search_and_is_reported(clock):
    clock.budget_spent = 1
    result = tuned()
    assert clock.feeds == []
    assert any("give a larger --tune_budget" in line for line in summary(result.report))


def test_unlike_sites_are_chosen_apart(clock):
    def cost(nodes, batch):
        operands = {node.input[0] for node in nodes if node.op_type == "Abs"}
        return 2 + ("x" in operands) - ("wide" in operands)

    clock.cost = cost
    assert [node.input[0] for node in tuned().to_proto().graph.node if node.op_type == "Abs"] == ["wide"]


@pytest.mark.parametrize("losing_batch", [2, 64])
def test_it_must_not_lose_at_either_end_of_a_range(clock, losing_batch):
    clock.cost = lambda nodes, batch: len(nodes) if batch == losing_batch else 1 + count(nodes, "Abs")
    assert abs_count(tuned(MODEL, dims="N=2..64", opt_shape="x[8,4]")) == 2
    assert len(clock.feeds[0]["x"]) == 8


def test_a_rule_is_not_offered_its_own_result():
    @mo.rule("Sin", tunable=True)
    def mirror(op, build):
        return build.Neg(build.Sin(build.Neg(op.inputs[0])))

    assert compiled(MODEL, extensions=[mirror], tune=True).fired("mirror") == 1


def test_a_graph_transform_is_one_site(clock):
    @mo.graph_transform(tunable=True)
    def every_abs_as_max(graph, context):
        for op in graph.ops:
            if op.type == "Abs":
                build = context.builder(op)
                build.replace(op.output, abs_as_max.function(op, build))
                build.finish()

    result = tuned(rule=every_abs_as_max)
    assert abs_count(result) == 0
    assert result.report["tuning"]["kept"][0]["sites"] == 1


def test_a_wrong_rule_is_blamed_without_timing_again(clock):
    tuned(no_verify=True)
    timings_of_one_search = len(clock.feeds)

    @mo.rule("Abs", tunable=True)
    def abs_as_relu(op, build):
        return build.Relu(op.inputs[0])

    with pytest.raises(mo.MismatchError, match="first goes wrong in the transform 'abs_as_relu'"):
        tuned(rule=abs_as_relu)
    assert len(clock.feeds) == 2 * timings_of_one_search


def test_the_earlier_stage_of_a_lossy_compile_checks_the_rewrite_strictly(clock):
    @mo.rule("Abs", tunable=True)
    def nearly_abs(op, build):
        return build.Mul(abs_as_max.function(op, build), 1.004)

    with pytest.raises(mo.MismatchError, match="nearly_abs"):
        tuned(rule=nearly_abs, precision="fp16")


def test_a_rule_whose_result_does_not_run_is_left_out_with_a_warning(clock):
    @mo.rule("Abs", tunable=True)
    def abs_by_plugin(op, build):
        return build.op("com.example::Magnitude", op.inputs[0])

    result = tuned(rule=abs_by_plugin)
    assert abs_count(result) == 2
    assert "--tune left out 'abs_by_plugin'" in result.report["warnings"][0]


def test_explain_says_why_a_rule_declined(clock):
    @mo.rule("Abs", tunable=True)
    def choosy(op, build):
        raise mo.Unknown("it is too small")

    assert "it is too small" in " ".join(tuned(rule=choosy, explain="choosy").report["explanations"]["choosy"])


def test_the_cache_gives_the_same_bytes_without_timing(clock, tmp_path):
    cache = tmp_path / "timings.json"
    first = tuned(MODEL, timing_cache=cache)
    clock.feeds.clear()
    second = tuned(MODEL, timing_cache=cache)
    assert clock.feeds == []
    assert second.to_proto().SerializeToString() == first.to_proto().SerializeToString()
    assert second.report["tuning"]["from_cache"]
    assert second.report["tuning"]["kept"] == first.report["tuning"]["kept"]
    assert second.report["warnings"] == []


def test_the_cache_goes_by_structure_and_settings_and_not_by_names(clock, tmp_path):
    def is_found(model, **flags):
        return tuned(model, timing_cache=tmp_path / "t.json", no_verify=True, **flags).report["tuning"]["from_cache"]

    assert not is_found(FIXED)
    assert is_found(FIXED.replace("wide", "joined"))
    assert not is_found(FIXED.replace("Cos", "Tan"))
    assert not is_found(FIXED.replace("[2,4]", "[2,8]"))
    assert not is_found(FIXED, threads=2)
    assert is_found(FIXED)
    assert json.loads((tmp_path / "t.json").read_text())["format"] == 1


def test_a_cache_from_another_cpu_is_named_and_added_to(clock, tmp_path, monkeypatch):
    def report_on(cpu):
        monkeypatch.setattr("mo.tune.cache._cpu_name", lambda: cpu)
        return tuned(timing_cache=tmp_path / "t.json", no_verify=True).report

    assert report_on("first")["warnings"] == []
    [warning] = report_on("second")["warnings"]
    assert "only from another CPU" in warning
    assert report_on("first")["tuning"]["from_cache"]
    assert report_on("second")["tuning"]["from_cache"]


def test_a_bad_cache_is_refused_before_any_transform_runs(tmp_path):
    graphs_seen = []

    @mo.graph_transform()
    def note_graph(graph, context):
        graphs_seen.append(graph)

    (tmp_path / "file").write_text("notes")
    with pytest.raises(mo.UsageError, match="it is no timing cache"):
        tuned(rule=note_graph, timing_cache=tmp_path / "file")
    assert graphs_seen == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xff\x00engine", "it is no timing cache"),
        (b'{"decisions": {"12ab', "or is damaged"),
        (b'{"format": 1, "mo": "a report"}', "it is no timing cache"),
        (b'{"kind": "mo timing cache", "format": 2}', "it has format 2"),
    ],
)
def test_a_file_that_is_no_cache_is_refused_and_kept(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(mo.UsageError, match=cause):
        tuned(timing_cache=tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == content


def test_a_model_that_cannot_be_timed_is_written_untuned():
    model = parse(FIXED.replace("Cos", "com.example.Cos"))
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    result = tuned(model)
    assert abs_count(result) == 2
    assert "the model cannot be timed" in result.report["warnings"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"tune": True, "backend": "tensorrt"}, "--tune times ONNX"),
        ({"threads": 2}, "Add --tune or --benchmark"),
        ({"tune": True, "threads": 0}, "1 or more"),
        ({"tune_budget": 5}, "Add --tune"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        Options.parse(**flags)


def test_a_tunable_rule_cannot_approximate():
    with pytest.raises(mo.MoError, match="must be exact"):
        mo.rule("Abs", tunable=True, approximates=True)(abs_as_max.function)
