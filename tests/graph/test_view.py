import networkx as nx
import pytest

from mo.front.onnx.loader import load_onnx
from mo.graph import ABSENT, Op
from tests.support import parse

NESTED = """g (float[2] x, bool c) => (y) <float[2] w = {1, 2}> {
    far = Relu(x)
    y = If(c) <
        then_branch = a () => (t) {
            near = Neg(x)
            t = If(c) <
                then_branch = aa () => (u) { u = Add(far, near) }, else_branch = ab () => (v) { v = Mul(far, w) }
            >
        },
        else_branch = b () => (e) { e = Add(x, x) }
    >
}"""


def names(nodes):
    return {node.type if isinstance(node, Op) else node.name for node in nodes}


def assert_consistent(root, strangers=()):
    """Iteration, membership and both directions of the edges are worked out apart, and must agree."""
    everything = {node for scope in root.scopes() for node in scope.networkx} | {ABSENT, "x", *strangers}
    for scope in root.scopes():
        view = scope.networkx
        assert {node for node in everything if node in view} == set(view)
        assert len(view) == len(list(view))
        assert set(view.edges) == set(view.in_edges)
        assert all(isinstance(a, Op) != isinstance(b, Op) for a, b in view.edges)


def test_an_owner_depends_on_what_its_bodies_capture(graph, ops):
    assert names(nx.descendants(graph.networkx, ops["relu"])) == {"relu", "Loop", "y", "mo::Output"}
    assert names(nx.ancestors(graph.networkx, ops["add"])) == {"x", "w"}
    assert ops["mul"] not in graph.networkx
    assert_consistent(graph)


def test_a_body_starts_at_what_it_captures_at_any_depth():
    graph = load_onnx(parse(NESTED)).graph
    owner = graph.ops[-1]
    body = owner["then_branch"].networkx
    assert names(graph.networkx.predecessors(owner)) == {"c", "x", "far"}
    assert names(node for node, degree in body.in_degree if not degree) == {"c", "x", "far"}
    assert "w" in names(owner["then_branch"].ops[-1]["else_branch"].networkx) - names(body)
    assert_consistent(graph)


def test_it_follows_edits(graph, ops):
    view = graph.networkx
    before = view.copy()
    assert len(view) == len(before)
    neg = graph.add_op("Neg", [graph.inputs[0]], name="neg", sources=("neg",))
    graph.replace_uses(ops["add"].output, neg.output)
    graph.remove_unused([ops["add"]])
    assert names(set(before) - set(view)) == {"Add", "add", "w"}
    assert nx.has_path(view, neg, graph.outputs[0])
    assert_consistent(graph, before)
    graph.remove_output(graph.outputs[0])
    graph.remove_input(graph.inputs[1])
    assert list(view) == graph.inputs
    assert_consistent(graph, before)


ALGORITHMS = {
    "topological_sort": lambda g, x, y: list(nx.topological_sort(g)),
    "shortest_path": lambda g, x, y: nx.shortest_path(g, x, y),
    "dijkstra": lambda g, x, y: nx.single_source_dijkstra_path_length(g, x),
    "components": lambda g, x, y: list(nx.weakly_connected_components(g)),
    "strong components": lambda g, x, y: nx.number_strongly_connected_components(g),
    "dominators": lambda g, x, y: nx.immediate_dominators(g, x),
    "post-dominators": lambda g, x, y: nx.immediate_dominators(g.reverse(copy=False), y),
    "reverse": lambda g, x, y: set(g.reverse().edges),
    "undirected": lambda g, x, y: set(nx.articulation_points(g.to_undirected())),
    "undirected view": lambda g, x, y: nx.is_connected(g.to_undirected(as_view=True)),
    "subgraph": lambda g, x, y: set(g.subgraph(nx.descendants(g, x)).copy().edges),
    "closure": lambda g, x, y: set(nx.transitive_closure_dag(g).edges),
    "longest path": lambda g, x, y: nx.dag_longest_path_length(g),
    "minimum cut": lambda g, x, y: nx.minimum_node_cut(g, x, y),
    "relabel": lambda g, x, y: set(nx.convert_node_labels_to_integers(g).edges),
}


@pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)
def test_algorithms_answer_as_on_an_ordinary_digraph(graph, algorithm):
    ends = graph.inputs[0], graph.outputs[0]
    assert algorithm(graph.networkx, *ends) == algorithm(nx.DiGraph(graph.networkx), *ends)


def test_isomorphism_can_tell_ops_by_type():
    a, b, c = (
        load_onnx(parse(f"g (float[2] x) => (y) {{ y = {kind}(x) }}")).graph.networkx for kind in ("Sin", "Sin", "Cos")
    )
    by_type = nx.isomorphism.categorical_node_match("type", None)
    assert nx.is_isomorphic(a, c)
    assert nx.is_isomorphic(a, b, by_type)
    assert not nx.is_isomorphic(a, c, by_type)


@pytest.mark.parametrize(
    "change",
    [
        lambda g, op: g.add_edge(op.output, op),
        lambda g, op: g.remove_node(op),
        lambda g, op: g.update(nodes=["new"]),
        lambda g, op: nx.set_node_attributes(g, 1, "cost"),
        lambda g, op: g.edges[op, op.output].update(weight=2),
    ],
)
def test_only_a_copy_can_be_changed(graph, ops, change):
    with pytest.raises(nx.NetworkXError):
        change(graph.networkx, ops["relu"])
    copy = graph.networkx.copy()
    change(copy, ops["relu"])
    assert not nx.utils.graphs_equal(copy, graph.networkx.copy())
