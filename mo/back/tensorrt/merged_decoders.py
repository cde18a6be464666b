"""A merged decoder holds its first step and its later ones in the branches of an If, which TensorRT cannot build."""

from __future__ import annotations

from pathlib import Path

from mo.back.tensorrt.profile import given_corners
from mo.back.tensorrt.range_flags import range_flags
from mo.errors import MoError
from mo.graph import Data, Graph, Op, dims, dtypes
from mo.ops.inference import infer_graph
from mo.options.command_line import flag_words, is_typable, quoted
from mo.transform import Context


def refuse_if_merged(graph: Graph, context: Context) -> None:
    for op in graph.ops if "If" in graph.model.op_types else ():
        if op.type == "If" and (switch := _switch(op)) and any(_grows_a_cache(op, body) for body in op.bodies):
            raise MoError(_advice(op, switch, context))


def _switch(op: Op) -> Data | None:
    """The input of one truth value that alone decides the branch."""
    data = op.inputs[0]
    while source := data.made_by("Identity", "Cast", "Squeeze", "Reshape"):
        data = source.inputs[0]
    is_flag = data in op.graph.inputs and data.dtype is dtypes.BOOL and data.shape is not None
    return data if is_flag and dims.product(data.shape or ()) == 1 else None


def _grows_a_cache(op: Op, body: Graph) -> bool:
    """Whether it gives back, with more appended, an input that the other branch does not read."""
    others = {data for other in op.bodies if other is not body for data in other.captures()}
    caches = set(op.graph.inputs) - others
    for end in body.outputs:
        maker = end.data.producer
        while maker and maker.type == "Identity":
            maker = maker.inputs[0].producer
        appends = maker and (maker.type == "Concat" or maker.type.endswith("Attention"))
        if maker and appends and any(x in caches and dims.static(x.shape) is None for x in maker.inputs):
            return True
    return False


def _advice(op: Op, switch: Data, context: Context) -> str:
    options, files = context.options, context.model.files
    infer_graph(op.graph, learn=True)
    source = files[0] if files else Path("model.onnx")
    target = options.output_path(source.stem)
    flags = {name: value for name, value in options.typed.items() if is_typable(value)}
    flags |= {"model_name": None, "backend": None, "output_dir": None}
    flags |= range_flags(context, given_corners(context, next(iter(options.profile), ())), op.bodies)
    # --input is shorter, but its entries pair up with those of --input_shape.
    freezing = "freeze_placeholder_with_value" if options.input_shape or options.input else "input"
    earlier = [flags.get("input")] if freezing == "input" else options.freeze_placeholder_with_value
    commands = []
    for value in (False, True):
        step = "with_past" if value == _grows_a_cache(op, op["then_branch"]) else "first"
        output = target.with_stem(f"{target.stem}.{step}")
        own = {"output_dir": output} | {name: x for name, x in flags.items() if x is not None}
        words = flag_words(own | {freezing: ",".join([*map(str, filter(None, earlier)), f"{switch.name}->{value}"])})
        commands.append(" ".join(["mo", quoted(str(source)), *words]))
    others = [f"--{name}" for name, value in options.typed.items() if not is_typable(value) and name not in flags]
    return "\n  ".join(
        [
            f"this is a merged decoder: '{switch.name}' chooses between two models in {op}, and an engine holds one",
            f"Build an engine for each{', with your ' * bool(others)}{', '.join(others)}:",
            *commands,
        ]
    )
