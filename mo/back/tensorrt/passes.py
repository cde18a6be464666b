"""The transforms that run only for an engine, in their order."""

from __future__ import annotations

from mo.back.tensorrt.lowering.dispatch import lowered
from mo.back.tensorrt.lowering.fusible_attention import fusible
from mo.back.tensorrt.lowering.kernel_forms import in_fewer_kernels
from mo.back.tensorrt.lowering.legal_types import retype_interface
from mo.back.tensorrt.merged_decoders import refuse_if_merged
from mo.front.interface.freezing import make_defaults_constant
from mo.graph import Graph, Op
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.transforms import Replacement


@graph_transform(phase="front", before="set_shapes")
def freeze_engine_defaults(graph: Graph, context: Context) -> None:
    """Make constants of the inputs that have default values, with a warning, unless freeze_defaults is disabled."""
    if "freeze_defaults" in context.options.disable:
        return
    if frozen := make_defaults_constant(graph):
        others = f" and {len(frozen) - 1} more are" if frozen[1:] else " is"
        context.warn(f"an engine's inputs have no defaults, so '{frozen[0]}'{others} fixed at the model's")


@graph_transform(phase="front")
def refuse_merged_decoder(graph: Graph, context: Context) -> None:
    """Refuse a decoder that holds its first and its later steps in one If, and give the command for each."""
    refuse_if_merged(graph, context)


@graph_transform(phase="back", before="explain_layout")
def retype_for_tensorrt(graph: Graph, context: Context) -> None:
    """Give inputs and outputs of a type that TensorRT lacks the nearest one that it has, with a warning."""
    retype_interface(graph, context)


@rule(phase="back", before="explain_layout")
def lower_to_tensorrt(op: Op, build: Builder) -> Replacement:
    """Write each op that TensorRT cannot take as it is in other ops or other types."""
    return lowered(op, build)


@rule("MatMul", phase="back", before="explain_layout")
def fit_attention_to_kernel(op: Op, build: Builder) -> Replacement:
    """Give attention that is written out in 16-bit floats the form that TensorRT fuses into one kernel."""
    return fusible(op, build)


@rule(
    "Cast",
    "InstanceNormalization",
    "GroupNormalization",
    "GlobalAveragePool",
    "Flatten",
    "Reshape",
    "GridSample",
    phase="back",
    before="explain_layout",
)
def save_kernels(op: Op, build: Builder) -> Replacement:
    """In 16-bit floats, give ops the forms that TensorRT makes fewer kernels of."""
    return in_fewer_kernels(op, build)


PASSES = (
    freeze_engine_defaults,
    refuse_merged_decoder,
    retype_for_tensorrt,
    lower_to_tensorrt,
    fit_attention_to_kernel,
    save_kernels,
)
