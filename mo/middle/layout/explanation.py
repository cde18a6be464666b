"""`--explain layout`: why each Transpose is still there."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_lowercase

from mo.graph import Data, Graph, Op, Output, dims
from mo.middle.layout.following import follow
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.views import as_transpose
from mo.ops.families.rearranging import permutation
from mo.ops.orders import Order, inverse, moves_elements
from mo.ops.record import Trait, has_trait, record_of
from mo.options.command_line import quoted
from mo.options.layouts import Labels, LayoutSpec
from mo.transform import Context, graph_transform
from mo.transform.interface import fed_inputs, port_name

_MOST_OPS = 100  # how far the search for a cause goes
_LAYOUTS = {3: ("nwc", "ncw"), 4: ("nhwc", "nchw"), 5: ("ndhwc", "ncdhw")}


@graph_transform()
def explain_layout(graph: Graph, context: Context) -> None:
    """List the Transposes that are left, each with what forces it, if --explain or --report asks."""
    if "layout" in context.options.explain or context.options.report:
        lines = [line for op in graph.walk() if op.type == "Transpose" for line in _explained(op, context)]
        context.explanations["layout"] = lines or ["no Transpose is left"]


def _explained(op: Op, context: Context) -> list[str]:
    x = op.inputs[0]
    if x.shape is None:
        return [f"{op} stays, as the rank of its input is unknown"]
    perm = permutation(op)
    return [
        f"{op} turns {dims.show(x.shape)} into {dims.show(op.output.shape)}",
        f"  before it, {_cause(x, perm, context, downstream=False)}",
        f"  after it, {_cause(op.output, inverse(perm), context, downstream=True)}",
    ]


def _cause(start: Data, wanted: Order, context: Context, downstream: bool) -> str:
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
            return _interface("input", data.name, data.graph, order, context)
        elif data is start:
            return f"the constant '{data.name}' is shared, and a transposed copy would enlarge the file"
        else:
            continue
        for end in ends:
            if isinstance(op := end.op, Output):
                return _interface("output", op.name, op.graph, order, context)
            if op in seen or len(seen) > _MOST_OPS or as_transpose(op) is not None:
                continue
            seen.add(op)
            if (move := follow(end, order, context.target)) is None:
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


def _interface(kind: str, name: str, graph: Graph, order: Order, context: Context) -> str:
    if graph.owner is not None:
        return f"the {kind} '{name}' of a body of {graph.owner} keeps its order"
    fed, options = [data.name for data in fed_inputs(graph)], context.options
    if kind == "input" and name not in fed:
        return f"the input '{name}' has a default value, and so keeps its order"
    flags = {f"--{flag}": getattr(options, flag) for flag in ("layout", "source_layout", "target_layout")}
    given = {flag: spec for flag, specs in flags.items() if (spec := _entry(specs, name, fed, context))}
    if asking := next((flag for flag, spec in given.items() if spec.target), None):
        return f"the {kind} '{name}' has the order that {asking} asks for"
    labels = next((spec.source for spec in given.values()), None)
    old = _spelled_out(labels, len(order)) if labels else _usual(order, kind == "input" and options.batch is not None)
    source, target = _written(old), _written(tuple(old[axis] for axis in order))
    both, first, second = (quoted(f"{name}({layouts})") for layouts in (f"{source}->{target}", source, target))
    # A second use of a flag replaces the first, and one flag cannot mix entries with and without names.
    if options.layout:
        advice = f"put {both} in --layout"
    elif options.source_layout or options.target_layout:
        advice = f"put {first} in --source_layout and {second} in --target_layout"
    else:
        advice = f"add --layout {both}"
    if given:
        advice += ", in place of its entry"
    if any(spec.name is None for specs in flags.values() for spec in specs) and (len(fed) > 1 or not given):
        advice += ", and name the other entries"
    return f"the {kind} '{name}' keeps its order; to change that, {advice}"


def _entry(specs: Sequence[LayoutSpec], name: str, fed: list[str], context: Context) -> LayoutSpec | None:
    """Entries without names go with the inputs, in order."""
    if specs and specs[0].name is None:
        return dict(zip(fed, specs, strict=False)).get(name)
    return next((spec for spec in specs if port_name(str(spec.name), context) == name), None)


def _usual(order: Order, names_batch: bool) -> Labels:
    """Labels for a tensor that has none. --batch skips an input whose layout has no n."""
    last, first = _LAYOUTS.get(len(order), ("", ""))
    to_first = (0, len(order) - 1, *range(1, len(order) - 1))
    if last and order in (to_first, inverse(to_first)):
        return tuple(last if order == to_first else first)
    letters = tuple(ascii_lowercase[: len(order)])
    return ("n", *letters[1:]) if names_batch else letters


def _spelled_out(labels: Labels, rank: int) -> Labels:
    """A label for each axis. The user's own stay, since other flags read them."""
    spare = (letter for letter in ascii_lowercase if letter not in (*labels, *"ncdhw"))
    each = (x for label in labels for x in ("?" * (rank - len(labels) + 1) if label == "..." else [label]))
    return tuple(next(spare) if label == "?" else label for label in each)


def _written(labels: Labels) -> str:
    return "".join(labels) if all(len(label) == 1 for label in labels) else f"[{','.join(labels)}]"
