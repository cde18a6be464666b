"""`--precision fp32`: a model of 16-bit or 64-bit floats computes in float32, with Casts at its inputs and outputs."""

from __future__ import annotations

from mo.graph import DType, Graph, Op, Tensor, dtypes
from mo.middle.keep_precision import kept_by_request
from mo.ops.record import Trait, has_trait, record_of
from mo.precision.retyping import Retyper, follows_operand_types
from mo.precision.weights import rounded
from mo.transform import Context


def widen_to_float32(graph: Graph, context: Context) -> None:
    """Convert float16 and bfloat16 ops and weights. The state of a loop, sequences and unknown ops keep their types."""
    ops = list(graph.walk())
    present = {data.dtype for op in ops for data in (*op.inputs, *op.outputs)}
    for dtype in (dtypes.FLOAT16, dtypes.BFLOAT16):
        if dtype in present:
            _widen(graph, context, dtype)


def _widen(graph: Graph, context: Context, dtype: DType) -> None:
    kept = kept_by_request(graph, context)
    retyper = Retyper(context, dtype, dtypes.FLOAT32)
    for op in list(graph.walk()):
        has_type = any(data.dtype is dtype or data in retyper.retyped for data in (*op.inputs, *op.outputs))
        if op.type == "If":
            retyper.retype_if_outputs(op, may_retype=op not in kept)
        elif op in kept or not has_type or not _can_run_in_float32(op):
            retyper.restore_inputs(op)
            for output in (output for body in op.bodies for output in body.outputs):
                retyper.restore_inputs(output)
        elif not has_trait(op, Trait.READS_SHAPE):  # which takes either type
            _widen_own_constant(op, dtype)
            retyper.retype(op)
    for output in graph.outputs:
        retyper.restore_inputs(output)


def _can_run_in_float32(op: Op) -> bool:
    if record_of(op).precisions:  # an op of another domain, which follows the type of its operands
        return all(data.dtype is not None for data in (*op.inputs, *op.outputs) if data)
    return follows_operand_types(op)


def _widen_own_constant(op: Op, dtype: DType) -> None:
    """The constants that `Retyper` leaves: the value that an op fills with, and a weight that is stored narrow."""
    if op.type == "ConstantOfShape" and op.output.dtype is dtype:
        op.graph.set_attribute(op, "value", Tensor.of(op["value"].array, dtypes.FLOAT32))
    elif op.type == "Cast" and op.inputs[0].is_constant and op.inputs[0].dtype is dtype:
        op.graph.set_input(op, 0, rounded(op.inputs[0], dtypes.FLOAT32))
