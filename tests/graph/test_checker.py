import pytest

from mo.errors import MoError
from mo.graph import Data, Graph
from mo.graph.checker import check


def read_removed_op(graph, ops):
    gone = graph.add_op("Neg", [graph.inputs[0]], name="gone", sources=("gone",))
    graph.remove_unused([gone])
    graph.set_input(ops["add"], 0, gone.output)


def read_removed_input(graph, ops):
    count = graph.inputs[1]
    graph.set_input(ops["y"], 0, None)
    graph.remove_input(count)
    graph.set_input(ops["y"], 0, count)


def read_from_no_scope(graph, ops):
    Graph(graph.model, graph).add_op("Neg", [ops["add"].output], name="stray", sources=("stray",))


BREAKAGES = [
    ("lost track of its source", lambda graph, ops: setattr(ops["mul"], "sources", ())),
    ("users of 'count'", lambda graph, ops: setattr(ops["relu"], "inputs", (graph.inputs[1],))),
    ("users of 'x'", lambda graph, ops: graph.inputs[0]._users.clear()),
    ("not where it says", lambda graph, ops: setattr(ops["mul"], "graph", graph)),
    ("users of 'add'", read_from_no_scope),
    ("cannot see", lambda graph, ops: graph.set_input(ops["add"], 0, ops["mul"].output)),
    ("producer was removed", read_removed_op),
    ("nothing provides", lambda graph, ops: graph.set_input(ops["add"], 0, Data("ghost", graph))),
    ("nothing provides", read_removed_input),
    ("an output of Relu", lambda graph, ops: setattr(ops["relu"].output, "producer", ops["add"])),
    ("a body of Loop", lambda graph, ops: setattr(ops["y"]["body"], "owner", None)),
    ("cycle", lambda graph, ops: graph.set_input(ops["add"], 0, ops["y"].output)),
]


@pytest.mark.parametrize(("message", "damage"), BREAKAGES, ids=[message for message, _ in BREAKAGES])
def test_breakage_is_found(graph, ops, message, damage):
    check(graph.model)
    damage(graph, ops)
    with pytest.raises(MoError, match=message):
        check(graph.model)
