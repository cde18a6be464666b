"""`--explain layout`: why each Transpose is still there."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_lowercase

from mo.graph import Data, Graph, Op, Output, dims
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.propagation import propagate_order
from mo.middle.layout.views import as_transpose
from mo.ops.families.rearranging import permutation
from mo.ops.orders import Order, inverse, moves_elements, permuted
from mo.ops.record import Trait, has_trait, record_of
from mo.options import Options
from mo.options.command_line import quoted
from mo.options.layouts import Labels, LayoutSpec
from mo.transform import Context, graph_transform
from mo.transform.interface import fed_inputs, port_name

_MAX_OPS = 100  # how far the search for a cause goes
_LAYOUTS = {3: ("nwc", "ncw"), 4: ("nhwc", "nchw"), 5: ("ndhwc", "ncdhw")}


@graph_transform()
def explain_layout(graph: Graph, context: Context) -> None:
    """List the Transposes that are left, each with what forces it, if --explain or --report asks."""
    if "layout" in context.options.explain or context.options.report:
        lines = [line for op in graph.walk() if op.type == "Transpose" for line in _explanation(op, context)]
        context.explanations["layout"] = lines or ["no Transpose is left"]


def _explanation(op: Op, context: Context) -> list[str]:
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
    """What stops the Transpose from being pushed downstream, or upstream, until it cancels."""
    reached = [(start, wanted)]
    seen: set[Op] = set()
    for data, order in reached:
        if downstream:
            ends = [
                Endpoint(op, op.inputs.index(data), is_output=False)
                for op in data.users
                if not has_trait(op, Trait.READS_SHAPE)
            ]
        elif data.producer is not None:
            ends = [Endpoint(data.producer, data.producer.outputs.index(data), is_output=True)]
        elif data.graph is not None:
            return _interface_cause("input", data.name, data.graph, order, context)
        elif data is start:
            return f"the constant '{data.name}' is shared, and a transposed copy would enlarge the file"
        else:
            continue
        for end in ends:
            if isinstance(op := end.op, Output):
                return _interface_cause("output", op.name, op.graph, order, context)
            if op in seen or len(seen) > _MAX_OPS or as_transpose(op) is not None:
                continue
            seen.add(op)
            if (move := propagate_order(end, order, context.target)) is None:
                return f"{op} {_refusal(op)}"
            if move.slowdown > 0:
                return f"{op} runs faster in this order"
            tensors = op.outputs if downstream else op.inputs
            orders = move.outputs if downstream else move.inputs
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


def _interface_cause(kind: str, name: str, graph: Graph, order: Order, context: Context) -> str:
    """Why an input or output keeps its order, and the flag that would change it."""
    if graph.owner is not None:
        return f"the {kind} '{name}' of a body of {graph.owner} keeps its order"
    options = context.options
    fed = [data.name for data in fed_inputs(graph)]
    if kind == "input" and name not in fed:
        return f"the input '{name}' has a default value, and so keeps its order"
    flags = {f"--{flag}": getattr(options, flag) for flag in ("layout", "source_layout", "target_layout")}
    entries = {flag: spec for flag, specs in flags.items() if (spec := _entry_for(specs, name, fed, context))}
    for flag, spec in entries.items():
        if spec.target:
            return f"the {kind} '{name}' has the order that {flag} asks for"
    labels = next((spec.source for spec in entries.values()), None)
    if labels:
        labels = _label_per_axis(labels, len(order))
    else:
        labels = _default_labels(order, names_batch=kind == "input" and options.batch is not None)
    advice = _flag_advice(name, labels, order, options)
    # A second use of a flag replaces the first, and one flag cannot mix entries with and without names.
    if entries:
        advice += ", in place of its entry"
    if any(spec.name is None for specs in flags.values() for spec in specs) and (len(fed) > 1 or not entries):
        advice += ", and name the other entries"
    return f"the {kind} '{name}' keeps its order; to change that, {advice}"


def _flag_advice(name: str, labels: Labels, order: Order, options: Options) -> str:
    """What to type, in the layout flags that the command already uses."""
    source = _format_labels(labels)
    target = _format_labels(permuted(labels, order))
    change = quoted(f"{name}({source}->{target})")
    if options.layout:
        return f"put {change} in --layout"
    if options.source_layout or options.target_layout:
        source_entry = quoted(f"{name}({source})")
        target_entry = quoted(f"{name}({target})")
        return f"put {source_entry} in --source_layout and {target_entry} in --target_layout"
    return f"add --layout {change}"


def _entry_for(specs: Sequence[LayoutSpec], name: str, fed: list[str], context: Context) -> LayoutSpec | None:
    """Entries without names go with the inputs, in order."""
    if specs and specs[0].name is None:
        return dict(zip(fed, specs, strict=False)).get(name)
    return next((spec for spec in specs if port_name(str(spec.name), context) == name), None)


def _default_labels(order: Order, names_batch: bool) -> Labels:
    """Labels for a tensor that has none. With `names_batch` the first is n, since --batch skips a layout without it."""
    rank = len(order)
    if rank in _LAYOUTS:
        channels_last, channels_first = _LAYOUTS[rank]
        to_channels_first = (0, rank - 1, *range(1, rank - 1))
        if order == to_channels_first:
            return tuple(channels_last)
        if order == inverse(to_channels_first):
            return tuple(channels_first)
    letters = tuple(ascii_lowercase[:rank])
    return ("n", *letters[1:]) if names_batch else letters


def _label_per_axis(labels: Labels, rank: int) -> Labels:
    """Replace `?` and `...` by unused letters. The user's own labels stay, since other flags read them."""
    unused = (letter for letter in ascii_lowercase if letter not in (*labels, *"ncdhw"))
    result: list[str] = []
    for label in labels:
        if label == "...":
            result += [next(unused) for _ in range(rank - len(labels) + 1)]
        elif label == "?":
            result.append(next(unused))
        else:
            result.append(label)
    return tuple(result)


def _format_labels(labels: Labels) -> str:
    return "".join(labels) if all(len(label) == 1 for label in labels) else f"[{','.join(labels)}]"
