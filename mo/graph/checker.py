"""What must hold of the IR between any two transforms."""

from __future__ import annotations

from collections import defaultdict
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
    declared = {data for scope in model.graph.scopes() for data in scope.inputs}
    users: dict[Data, set[Op]] = defaultdict(set, {data: set() for data in declared})
    for scope in model.graph.scopes():
        for op in (*scope.ops, *scope.outputs):  # sorting also finds cycles
            users |= {data: set() for data in op.outputs if data not in users}
            for data in filter(None, op.inputs):
                users[data].add(op)
            yield from _op_faults(op, scope)
    for data, found in users.items():
        if data.producer is None and data.tensor is None and data not in declared:
            yield f"an op reads {data}, which nothing provides"
        if set(data.users) != found:
            yield f"the users of {data} are not the ops that read it"


def _op_faults(op: Op, scope: Graph) -> Iterator[str]:
    if not op.is_alive or op.graph is not scope:
        yield f"{op} is not where it says it is"
        return
    if not op.sources:
        yield f"{op} has lost track of its source nodes"
    for data in filter(None, op.inputs):
        if not scope.sees(data):
            yield f"{op} reads {data} from a scope that it cannot see"
        elif data.producer is not None and not data.producer.is_alive:
            yield f"{op} reads {data}, whose producer was removed"
    if any(data.producer is not op or data.graph is not scope for data in op.outputs):
        yield f"an output of {op} does not point back to it"
    if any(body.owner is not op or body.parent is not scope for body in op.bodies):
        yield f"a body of {op} does not point back to it"
