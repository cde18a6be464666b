"""`--precision`: ops compute in sixteen bits, with Casts where they meet those that cannot."""

from __future__ import annotations

from mo.errors import UsageError
from mo.graph import Data, DType, Graph, Op, dtypes
from mo.middle.keep_precision import kept_by_request
from mo.ops.record import Trait, has_trait, record_of
from mo.options.options import NARROW_TYPES
from mo.precision import quantized
from mo.precision.float64 import narrow_float64
from mo.precision.overflow import overflowing_ops, report_overflow
from mo.precision.ranges import Kind, float32_ops
from mo.precision.retyping import Retyper, follows_operand_types, takes_only_float32
from mo.transform import Context
from mo.transform.capabilities import Feature

_STEP = "lower_precision"
_MASKED = -(2.0**15)  # hides a score, and leaves room to add one without overflow


def compute_narrowly(graph: Graph, context: Context) -> None:
    options = context.options
    dtype = dtypes.from_numpy(NARROW_TYPES[options.precision])
    if dtype is dtypes.BFLOAT16 and not context.target.supports(Feature.BFLOAT16):
        raise UsageError(f"--precision bf16 needs opset 13 or later, not {context.target.opset}\n  Add --opset 22.")
    narrow_float64(graph, context)
    ops, (sensitive, kinds) = list(graph.walk()), float32_ops(graph, dtype, context.target)
    wide_masks = {op for op in ops if op.type == "Attention" and op.input(3) and kinds.get(op.inputs[3]) is Kind.WIDE}
    sensitive.update(op for op in wide_masks if any(scores.user_count for scores in op.outputs[3:]))
    kept = _reasons_to_keep(graph, context, dtype, sensitive, {data for data in kinds if kinds[data] is Kind.WIDE})
    if _STEP in options.explain:
        lines = [f"{op} keeps fp32: {kept[op]}" for op in ops if op in kept]
        context.explanations[_STEP] = lines or ["no op had to keep fp32"]
    retyper = Retyper(context, dtypes.FLOAT32, dtype)
    for op in ops:
        if op.type == "If":
            retyper.lower_results(op, may_lower=op not in kept)
        elif op not in kept and retyper.gains(op) and _has_type(op, dtype, context):
            keeps_mask = op in wide_masks and context.target.supports(Feature.FLOAT32_MASK)
            if op in wide_masks and not keeps_mask:
                op.graph.set_input(op, 3, context.builder(op).Max(op.inputs[3], _MASKED))
            retyper.lower(op, sparing=3 if keeps_mask else None)
        else:
            for each in (op, *(end for body in op.bodies for end in body.outputs)):
                retyper.restore(each)
    for output in graph.outputs:
        retyper.restore(output)


def _reasons_to_keep(
    graph: Graph, context: Context, dtype: DType, sensitive: set[Op], wide: set[Data]
) -> dict[Op, str]:
    """The ops that keep float32 although they may have the type."""
    ops, narrows_quantization = list(graph.walk()), context.target.supports(Feature.NARROW_QUANTIZATION)
    kept = dict.fromkeys(sensitive, "by the graph's structure, its values may be too large, too small or too exact")
    kept |= dict.fromkeys(kept_by_request(graph, context), "--keep_precision names it")
    if narrows_quantization:
        unheld = (op for op in ops if quantized.marks_a_kernel(op) and not quantized.holds_scale(op, dtype))
        kept |= dict.fromkeys(unheld, f"{dtype} cannot hold its scale")
    else:
        kept |= dict.fromkeys(filter(quantized.is_beside_quantization, ops), "it is beside quantization")

    def can_lower(op: Op) -> bool:
        return op not in kept and _has_type(op, dtype, context)

    if dtype is dtypes.FLOAT16:
        large = {op: peak for op, peak in overflowing_ops(graph, context, wide).items() if op not in kept}
        report_overflow({op: peak for op, peak in large.items() if can_lower(op)}, context)
        kept |= {op: f"it meets values of up to {peak:.3g}" for op, peak in large.items()}
    if narrows_quantization:
        kept = dict.fromkeys(quantized.held_back(ops, can_lower), "it shares a kernel with an op that does") | kept
    return kept


def _has_type(op: Op, dtype: DType, context: Context) -> bool:
    """Whether the target can run the op in `dtype`."""
    target = context.target
    if precisions := record_of(op).precisions:
        return context.options.precision in precisions and _would_have_one_float_type(op, dtype)
    if op.schema is None or not follows_operand_types(op):
        return False
    if has_trait(op, Trait.NORMALIZATION) and (
        not target.keeps_statistics_in_float32(op) or any(x.user_count for x in op.outputs[1:])
    ):
        return False
    if op.type == "Cast":
        return True
    if has_trait(op, Trait.QUANTIZATION) and not quantized.unpacks_weights(op):
        return quantized.marks_a_kernel(op)
    written = target.schema(op.type)
    if written is None and dtype is dtypes.BFLOAT16:
        return False  # it will be written in other ops, which may lack the type
    schema, name = written or op.schema, f"tensor({dtype})"
    first = next((at for at, data in enumerate(op.inputs) if data.dtype in (dtypes.FLOAT32, dtype)), None)
    if first is None:
        return False
    operands = (at for at, data in enumerate(op.inputs) if data.dtype is dtypes.FLOAT32)
    if not all(
        name in op.schema.allowed[op.schema.input_variable(at)] for at in operands if not takes_only_float32(op, at)
    ):
        return False
    if name not in schema.allowed[schema.input_variable(first)] and has_trait(op, Trait.WEIGHTED):
        context.warn(f"{op.type} has no {dtype} at opset {target.opset}, so it stays float32: try --opset 22")
    return name in schema.allowed[schema.input_variable(first)]


def _would_have_one_float_type(op: Op, dtype: DType) -> bool:
    """With no schema to say which operands may differ, only an op that is all of float32 is changed, and whole."""
    types = {data.dtype for data in (*op.inputs, *op.outputs) if data}
    return all(each is not None and (not each.is_float or each in (dtypes.FLOAT32, dtype)) for each in types)
