"""A merged decoder holds its first step and its later ones in the branches of an If, which TensorRT cannot build."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from mo.back.tensorrt.corners import input_axes
from mo.back.tensorrt.profile import settled_corners
from mo.back.tensorrt.range_flags import range_flags
from mo.errors import MoError
from mo.graph import Data, Graph, Op, dims, dtypes
from mo.ops.inference import infer_graph
from mo.options.command_line import flag_words, is_typable, quoted
from mo.transform import Context
from mo.transform.interface import switch_of, unread_inputs


def refuse_if_merged(graph: Graph, context: Context) -> None:
    for op in graph.ops:
        if op.type == "If" and (switch := _switch(op)) and any(_grows_a_cache(op, body) for body in op.bodies):
            raise MoError(_advice(op, switch, context))


def _switch(op: Op) -> Data | None:
    """The scalar boolean input that alone decides the branch, such as `use_cache_branch`."""
    data = switch_of(op)
    is_flag = data in op.graph.inputs and data.dtype is dtypes.BOOL and data.shape is not None
    return data if is_flag and dims.product(data.shape or ()) == 1 else None


def _grows_a_cache(op: Op, body: Graph) -> bool:
    """Whether it gives back, with more appended, an input that the other branch does not read."""
    others = {data for other in op.bodies if other is not body for data in other.captures()}
    caches = set(op.graph.inputs) - others
    for end in body.outputs:
        producer = end.data.producer
        while producer and producer.type == "Identity":
            producer = producer.inputs[0].producer
        appends = producer and (producer.type == "Concat" or producer.type.endswith("Attention"))
        if producer and appends and any(x in caches and dims.static(x.shape) is None for x in producer.inputs):
            return True
    return False


def _advice(op: Op, switch: Data, context: Context) -> str:
    infer_graph(op.graph, learn=True)
    others = [f"--{name}" for name, value in context.options.typed.items() if not is_typable(value)]
    adding = f", adding your {', '.join(others)}" if others else ""
    return "\n  ".join(
        [
            f"this is a merged decoder: '{switch.name}' chooses between two models in {op}, and an engine holds one",
            f"Build an engine for each{adding}:",
            *(_command(op, switch, value, context) for value in (False, True)),
        ]
    )


def _command(op: Op, switch: Data, value: bool, context: Context) -> str:
    """The command that builds an engine for the branch that `switch` takes at this value."""
    options = context.options
    source = context.source_path or Path("model.onnx")
    taken = op["then_branch" if value else "else_branch"]
    other = op["else_branch" if value else "then_branch"]
    step = "with_past" if value == _grows_a_cache(op, op["then_branch"]) else "first"
    target = options.output_path(source.stem)
    flags: dict[str, Any] = {"output_dir": None} | {
        name: given for name, given in options.typed.items() if is_typable(given)
    }
    flags |= {"output_dir": target.with_stem(f"{target.stem}.{step}"), "model_name": None, "backend": None}
    axes = list(input_axes(op.graph, unread_inputs(op.graph, [other])))
    flags |= range_flags(context, axes, settled_corners(context, next(iter(options.profile), ())), [taken])
    if options.input or options.input_shape:  # whose entries pair up, or may list the switch
        flag = "freeze_placeholder_with_value"
        earlier = list(map(str, options.freeze_placeholder_with_value))
    else:
        flag = "input"
        earlier = list(filter(None, [flags.get("input")]))
    flags[flag] = ",".join([*earlier, f"{switch.name}->{value}"])
    return " ".join(["mo", quoted(str(source)), *flag_words(flags)])
