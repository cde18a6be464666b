"""`--explain layout`: why each Transpose is still there."""

from __future__ import annotations

from mo.graph import Data, Graph, Op, Output, dims
from mo.middle.layout.following import follow
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.views import as_transpose
from mo.ops.families.rearranging import permutation
from mo.ops.orders import Order, inverse, moves_elements
from mo.ops.record import Trait, has_trait, record_of
from mo.target import Target
from mo.transform import Context, graph_transform

_MOST_OPS = 100  # how far the search for a cause goes
_LAYOUTS = {3: ("nwc", "ncw"), 4: ("nhwc", "nchw"), 5: ("ndhwc", "ncdhw")}


@graph_transform()
def explain_layout(graph: Graph, context: Context) -> None:
    """List the Transposes that are left, each with what forces it, if --explain or --report asks."""
    if "layout" in context.options.explain or context.options.report:
        lines = [line for op in graph.walk() if op.type == "Transpose" for line in _explained(op, context.target)]
        context.explanations["layout"] = lines or ["no Transpose is left"]


def _explained(op: Op, target: Target) -> list[str]:
    x = op.inputs[0]
    if x.shape is None:
        return [f"{op} stays, as the rank of its input is unknown"]
    perm = permutation(op)
    return [
        f"{op} turns {dims.show(x.shape)} into {dims.show(op.output.shape)}",
        f"  before it, {_cause(x, perm, target, downstream=False)}",
        f"  after it, {_cause(op.output, inverse(perm), target, downstream=True)}",
    ]


def _cause(start: Data, wanted: Order, target: Target, downstream: bool) -> str:
    """What stops the Transpose from travelling that way until it vanishes."""
    reached = [(start, wanted)]
    seen: set[Op] = set()
    for data, order in reached:
        if downstream:
            ends = [
                Endpoint(op, op.inputs.index(data), False) for op in data.users if not has_trait(op, Trait.READS_SHAPE)
            ]
        elif data.producer is not None:
            ends = [Endpoint(data.producer, data.producer.outputs.index(data), True)]
        elif data.graph is not None:
            return _interface("input", data.name, data.graph, order)
        elif data is start:
            return f"the constant '{data.name}' is shared, and a transposed copy would enlarge the file"
        else:
            continue
        for end in ends:
            if isinstance(op := end.op, Output):
                return _interface("output", op.name, op.graph, order)
            if op in seen or len(seen) > _MOST_OPS or as_transpose(op) is not None:
                continue
            seen.add(op)
            if (move := follow(end, order, target)) is None:
                return f"{op} {_refusal(op)}"
            if move.slowdown > 0:
                return f"{op} runs faster in this order"
            tensors, orders = (op.outputs, move.results) if downstream else (op.inputs, move.inputs)
            reached += [(tensors[at], to) for at, to in orders.items() if moves_elements(tensors[at].shape or (), to)]
    return "the ops could take either order, but that would move no fewer bytes"


def _refusal(op: Op) -> str:
    if has_trait(op, Trait.RESHAPE):
        return "merges axes, and needs them in this order"
    if op.bodies:
        return "keeps the order of what enters and leaves its body"
    if op.schema is None and op.domain != "mo" and record_of(op).axes is None:
        return "is unknown; an extension can say how it follows a layout, with OpDefinition(axes=...)"
    return "needs this order"


def _interface(kind: str, name: str, graph: Graph, order: Order) -> str:
    if graph.owner is not None:
        return f"the {kind} '{name}' of a body of {graph.owner} keeps its order"
    last, first = _LAYOUTS.get(len(order), ("", ""))
    to_first = (0, len(order) - 1, *range(1, len(order) - 1))
    if last and order in (to_first, inverse(to_first)):
        change = f"{last}->{first}" if order == to_first else f"{first}->{last}"
    else:
        letters = "abcdefghijklmnopqrstuvwxyz"[: len(order)]
        change = f"{letters}->{''.join(letters[axis] for axis in order)}"
    return f"the {kind} '{name}' keeps its order; to change that, add --layout \"{name}({change})\""
