"""What the transforms that adapt a model's inputs and outputs share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from mo.errors import UsageError
from mo.graph import Data, Graph, Op, Port, dims, dtypes
from mo.ops.inference import forget, infer_op
from mo.options.layouts import LayoutSpec, layouts_by_name
from mo.transform.builder import Builder
from mo.transform.context import Context


def fed_inputs(graph: Graph) -> list[Data]:
    """The inputs that a flag means when it names none: tensors, and not those that have a default."""
    return [data for data in graph.inputs if data.container is None and not (data.port and data.port.default)]


def switch_of(op: Op) -> Data:
    """What an If's condition was before it was cast or reshaped."""
    data = op.inputs[0]
    while source := data.made_by("Identity", "Cast", "Squeeze", "Reshape"):
        data = source.inputs[0]
    return data


def unread_inputs(graph: Graph, untaken: Iterable[Graph] = ()) -> set[Data]:
    """Those that nothing reads but the `untaken` branches, and those that a frozen switch rules out."""
    dead = list(untaken)
    for op in graph.ops if "If" in graph.model.op_types else ():
        if op.type == "If" and (switch := switch_of(op)).dtype is dtypes.BOOL and switch.value is not None:
            dead.append(op["else_branch" if switch.value.all() else "then_branch"])
    ops = {op for body in dead for scope in body.scopes() for op in (*scope.ops, *scope.outputs)}
    return {data for data in graph.inputs if ops.issuperset(data.users)}


def dim_names(data: Data) -> list[str]:
    """What an input calls each of its axes, or "". A name outlasts the flag that fixed its size or made it a sum."""
    if data.port is None or data.port.shape is None:
        return []
    written = [dim.dim_param for dim in data.port.proto.type.tensor_type.shape.dim] if data.port.proto else []
    names = []
    for axis, size in enumerate(data.port.shape):
        atom = None if isinstance(size, int) else size.atom
        own = written[axis] if len(written) == len(data.port.shape) else ""
        names.append(own if own not in ("", "?") else atom.name if isinstance(atom, dims.Symbol) else "")
    return ["" if name == "?" else name for name in names]


def port_name(typed: str, context: Context) -> str:
    """A node or a port that --input or --output named stands, in other flags too, for the tensor that it became."""
    return context.interface.port_names.get(typed, typed)


def named_layouts(graph: Graph, context: Context) -> dict[str, LayoutSpec]:
    flags = {
        flag: [
            replace(spec, name=spec.name and port_name(spec.name, context)) for spec in getattr(context.options, flag)
        ]
        for flag in ("layout", "source_layout", "target_layout")
    }
    return layouts_by_name(flags, [data.name for data in fed_inputs(graph)], [end.name for end in graph.outputs])


def known_rank(data: Data, name: str, flag: str) -> int:
    if data.rank is None:
        raise UsageError(f"{flag} needs the rank of '{name}', which the model does not give\n  Add --input_shape.")
    return data.rank


def infer_leniently(graph: Graph) -> None:
    forget(graph)
    for op in graph.walk():
        infer_op(op, lenient=True)


def adapt_input(
    context: Context, data: Data, port: Port, restore: Callable[[Builder, Data], Data], keeps_values: bool = False
) -> None:
    """Declare an input as `port`, and have its readers read what `restore` makes of it.

    An output of the same name can only be the input as it is fed, which will do if `restore` just moves elements.
    """
    graph = context.model.graph
    if data not in fed_inputs(graph):
        raise UsageError(f"input '{data.name}' has a default value or is no tensor, so it must stay as it is")
    build = Builder(context, graph, data.name, (data.name,))
    graph.declare_input(data, port)
    echoes = [end for end in graph.outputs if end.name == data.name]
    restored = restore(build, data)
    if echoes and restored is not data and not keeps_values:
        raise UsageError(
            f"'{data.name}' is both an input and an output, so it can be neither preprocessed nor given another type\n"
            "  List the other outputs in --output."
        )
    graph.replace_uses(data, restored, sparing={*build.made, *echoes})
    graph.remove_unused(build.made)
