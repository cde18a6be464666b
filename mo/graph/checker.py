"""What must hold of the IR between any two transforms."""

from __future__ import annotations

from collections.abc import Iterator

from mo.errors import MoError
from mo.graph.graph import Graph
from mo.graph.model import Model
from mo.graph.nodes import Data, Op


def check(model: Model) -> None:
    """Raise an error that lists what is broken, if anything is."""
    if faults := list(_faults(model)):
        raise MoError("the graph is inconsistent:\n  " + "\n  ".join(faults[:10]))


def _faults(model: Model) -> Iterator[str]:
    reached: set[Op | Data] = set()
    declared = {data for scope in model.graph.scopes() for data in scope.inputs}
    reached.update(declared)
    for scope in model.graph.scopes():
        for op in (*scope.ops, *scope.outputs):  # sorting also finds cycles
            reached.update((op, *filter(None, op.inputs), *op.outputs))
            yield from _op_faults(op, scope)
    for data in reached - declared:
        if isinstance(data, Data) and data.producer is None and data.tensor is None:
            yield f"an op reads {data}, which nothing provides"
    for node in model.store:
        if node not in reached:
            yield f"{node} is in the store but in no scope"
        elif isinstance(node, Data) and set(node.users) != set(model.store.successors(node)):
            yield f"the users of {node} are not its edges"


def _op_faults(op: Op, scope: Graph) -> Iterator[str]:
    store = scope.model.store
    if op not in store or op.graph is not scope:
        yield f"{op} is not where it says it is"
        return
    if not op.sources:
        yield f"{op} has lost track of its source nodes"
    if set(store.predecessors(op)) != set(filter(None, op.inputs)) or set(store.successors(op)) != set(op.outputs):
        yield f"the inputs and outputs of {op} are not its edges"
    for data in filter(None, op.inputs):
        if not scope.sees(data):
            yield f"{op} reads {data} from a scope that it cannot see"
        elif data.producer is not None and not data.producer.is_alive:
            yield f"{op} reads {data}, whose producer was removed"
    if any(data.producer is not op or data.graph is not scope for data in op.outputs):
        yield f"an output of {op} does not point back to it"
    if any(body.owner is not op or body.parent is not scope for body in op.bodies):
        yield f"a body of {op} does not point back to it"
