import numpy as np
import onnx
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.random_graphs import random_graph, show
from tests.support import assert_same, compiled, run


def check_shapes(model, feed):
    """ONNX Runtime joins an empty tensor of the wrong shape without complaint, and leaves the result undefined."""
    fixed = onnx.ModelProto.FromString(model.SerializeToString())
    for info in fixed.graph.input:
        info.CopyFrom(onnx.helper.make_tensor_value_info(info.name, 1, feed[info.name].shape))
    onnx.shape_inference.infer_shapes(fixed, strict_mode=True)


def check_random_graph(random, report=note, **flags):
    model, feeds = random_graph(random, run)
    report(show(model))
    result = compiled(model, **flags)
    report(show(result.proto))
    # Layout minimises the bytes moved, which its own tests check, and may spend ops on that.
    if not flags and all(node.op_type != "Transpose" for node in model.graph.node):
        assert len(result.op_types) <= len(model.graph.node)
    for index, feed in enumerate(feeds):
        try:
            check_shapes(model, feed)
            wanted = run(model, feed)
        except Exception:
            assert index, "the graph was grown on the first feed"
            continue
        if all(np.isfinite(value).all() for value in wanted):
            report(str({name: value.shape for name, value in feed.items()}))
            assert_same(run(result.proto, feed), wanted, tolerance=1e-3)


@settings(max_examples=250, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_a_random_graph_keeps_its_numbers_and_gains_ops_only_for_layout(random):
    check_random_graph(random)
