"""Rewriting what TensorRT lacks in terms of what it has. `dispatch` picks the way, and the other modules offer them.

This module holds only the steps, so that a compile for another back end loads none of the rest.
"""

from __future__ import annotations

from mo.graph import Graph, Op
from mo.graph.graph import constant
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.transforms import Replacement


@graph_transform(backend="tensorrt")
def freeze_defaults(graph: Graph, context: Context) -> None:
    """Make constants of the inputs that have default values, with a warning."""
    frozen = [(data, data.port.default) for data in graph.inputs if data.port and data.port.default]
    for data, default in frozen:
        graph.replace_uses(data, constant(default, data.name))
        graph.remove_input(data)
    if frozen:
        others = f" and {len(frozen) - 1} more are" if frozen[1:] else " is"
        context.warn(f"an engine's inputs have no defaults, so '{frozen[0][0].name}'{others} fixed at the model's")


@graph_transform(backend="tensorrt")
def refuse_merged_decoder(graph: Graph, context: Context) -> None:
    """Refuse a decoder that holds its first and its later steps in one If, and give the command for each."""
    from mo.back.tensorrt.merged_decoders import refuse_if_merged

    refuse_if_merged(graph, context)


@graph_transform(backend="tensorrt")
def retype_for_tensorrt(graph: Graph, context: Context) -> None:
    """Give inputs and outputs of a type that TensorRT lacks the nearest one that it has, with a warning."""
    from mo.back.tensorrt.lowering.legal_types import retype_interface

    retype_interface(graph, context)


@rule(backend="tensorrt")
def lower_to_tensorrt(op: Op, build: Builder) -> Replacement:
    """Write each op that TensorRT cannot take as it is in other ops or other types."""
    from mo.back.tensorrt.lowering.dispatch import lowered

    return lowered(op, build)


@rule("MatMul", backend="tensorrt")
def fit_attention_to_kernel(op: Op, build: Builder) -> Replacement:
    """Give attention that is written out in 16-bit floats the form that TensorRT fuses into one kernel."""
    from mo.back.tensorrt.lowering.fusible_attention import fusible

    return fusible(op, build)


@rule(
    "Cast",
    "InstanceNormalization",
    "GroupNormalization",
    "GlobalAveragePool",
    "Flatten",
    "Reshape",
    "GridSample",
    backend="tensorrt",
)
def save_kernels(op: Op, build: Builder) -> Replacement:
    """In 16-bit floats, give ops the forms that TensorRT makes fewer kernels of."""
    from mo.back.tensorrt.lowering.kernel_forms import in_fewer_kernels

    return in_fewer_kernels(op, build)
