from hypothesis import HealthCheck, given, settings

from mo.middle.layout.views import nominal_bytes
from mo.ops.orders import moves_elements
from tests.middle.layout.random_graphs import channels_last_models
from tests.support import compiled, compiled_and_compared


def bytes_transposed(graph):
    transposes = [op for op in graph.walk() if op.type == "Transpose"]
    return sum(nominal_bytes(op.output) for op in transposes if moves_elements(op.inputs[0].shape, op["perm"]))


@given(channels_last_models())
@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_numbers_are_equal_and_no_more_bytes_are_transposed(case):
    model, batch = case
    result = compiled_and_compared(model, sizes=[batch], tolerance=1e-3)
    unchosen = compiled(model, disable="choose_layout")
    assert bytes_transposed(result.graph) <= bytes_transposed(unchosen.graph)
