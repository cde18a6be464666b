import pytest

import mo
from tools.false_alarms import FAILURES, ending_of, random_case


@pytest.mark.parametrize("seed", range(6))
def test_a_random_graph_under_random_flags_is_not_rejected(seed):
    model, flags = random_case(seed)
    if "backend" in flags:
        pytest.importorskip("tensorrt_rtx")
    ending, message = ending_of(model, flags)
    assert ending not in FAILURES, message


def test_a_wrong_rewrite_is_listed():
    @mo.graph_transform()
    def shift(graph, context):
        op = graph.outputs[0].data.producer
        build = context.builder(op)
        build.replace(op.output, build.Add(build.copy(op)[0], 1.0))
        build.finish()

    model, _ = random_case(0)
    assert ending_of(model, {"extensions": [shift]})[0] == "rejected"


def test_a_level_that_is_tipped_by_subtracting_the_mean_in_sixteen_bits_is_no_fault():
    pytest.importorskip("tensorrt_rtx")
    model, flags = random_case(324)
    assert {"mean_values", "precision"} <= flags.keys()
    assert ending_of(model, flags)[0] == "verified"


def test_a_rebatched_result_need_not_take_a_size_that_only_the_unoptimized_graph_takes():
    model, flags = random_case(2227)  # its first Reshape refuses a width of 0
    assert "batch" in flags
    assert ending_of(model, flags)[0] == "verified"
