"""`--precision`: convert ops to float16 or bfloat16, with Casts around the ops that must keep float32."""

from __future__ import annotations

from mo.errors import UsageError, some_of
from mo.graph import Data, DType, Graph, Op, dtypes
from mo.graph.schemas import Schema
from mo.middle.keep_precision import kept_by_request
from mo.ops.record import Trait, has_trait, record_of
from mo.options.combinations import NARROW_TYPES
from mo.precision import quantized
from mo.precision.attention_masks import MASK_INPUT, bring_mask_into_range
from mo.precision.float32_ops import ValueKind, find_float32_ops
from mo.precision.float64 import narrow_float64
from mo.precision.measuring import reporting_failure, require_runtime_to_measure
from mo.precision.overflow import overflowing_ops, report_overflow
from mo.precision.retyping import Retyper, follows_operand_types, takes_only_float32
from mo.precision.rounding_search import find_lossy_ops
from mo.transform import Context
from mo.transform.capabilities import Feature

_TRANSFORM = "lower_precision"  # its name in --explain


def convert_to_mixed_precision(graph: Graph, context: Context) -> None:
    dtype = dtypes.from_numpy(NARROW_TYPES[context.options.precision])
    if dtype is dtypes.BFLOAT16 and not context.target.supports(Feature.BFLOAT16):
        raise UsageError(f"--precision bf16 needs opset 13 or later, not {context.target.opset}\n  Add --opset 22.")
    narrow_float64(graph, context)
    ops = list(graph.walk())
    sensitive, kinds = find_float32_ops(graph, dtype, context.target)
    wide_range = {data for data, kind in kinds.items() if kind is ValueKind.WIDE_RANGE}
    with_wide_mask = {op for op in ops if op.type == "Attention" and op.input(MASK_INPUT) in wide_range}
    # Shifting the mask would change the scores, so an Attention whose scores are read keeps float32.
    sensitive.update(op for op in with_wide_mask if any(scores.user_count for scores in op.outputs[3:]))
    kept = _reasons_to_keep_float32(graph, context, dtype, sensitive, wide_range)
    if _TRANSFORM in context.options.explain:
        lines = [f"{op} keeps fp32: {kept[op]}" for op in ops if op in kept]
        context.explanations[_TRANSFORM] = lines or ["no op had to keep fp32"]

    retyper = Retyper(context, dtypes.FLOAT32, dtype)
    for op in ops:
        if op.type == "If":
            retyper.retype_if_outputs(op, may_retype=op not in kept)
        elif op in kept or not retyper.is_worth_lowering(op) or not _can_run_in(op, dtype, context):
            retyper.restore_inputs(op)
            for body in op.bodies:
                for output in body.outputs:
                    retyper.restore_inputs(output)
        elif op in with_wide_mask:
            _lower_attention_with_wide_mask(op, retyper, context)
        else:
            retyper.retype(op)
    for output in graph.outputs:
        retyper.restore_inputs(output)


def _lower_attention_with_wide_mask(op: Op, retyper: Retyper, context: Context) -> None:
    """The mask stays float32 if the target takes it so. Otherwise it is shifted into range before its Cast."""
    if context.target.supports(Feature.FLOAT32_MASK):
        retyper.retype(op, except_input=MASK_INPUT)
    else:
        bring_mask_into_range(op, context.builder(op))
        retyper.retype(op)


def _reasons_to_keep_float32(
    graph: Graph, context: Context, dtype: DType, sensitive: set[Op], wide_range: set[Data]
) -> dict[Op, str]:
    """The ops that keep float32 even if the target could run them in `dtype`, each with its reason for --explain."""
    ops = list(graph.walk())
    can_lower_qdq = context.target.supports(Feature.NARROW_QUANTIZATION)
    kept = dict.fromkeys(sensitive, "by the graph's structure, its values may be too large, too small or too exact")
    kept |= dict.fromkeys(kept_by_request(graph, context), "--keep_precision names it")
    for op in ops:
        if can_lower_qdq:
            if quantized.is_fusable_qdq(op) and not quantized.scale_fits(op, dtype):
                kept[op] = f"{dtype} cannot hold its scale"
        elif quantized.is_beside_quantization(op) or quantized.scales_integer_sums(op):
            kept[op] = "it is beside quantization"

    def can_lower(op: Op) -> bool:
        return op not in kept and _can_run_in(op, dtype, context)

    if context.measures_precision:
        measured = _measured_reasons(graph, context, dtype, list(filter(can_lower, ops)), wide_range)
        context.measures_precision = bool(measured)
        kept = measured | kept
    if can_lower_qdq:
        for op in quantized.fused_with_float32_ops(ops, can_lower):
            kept.setdefault(op, "it shares a kernel with an op that does")
    return kept


def _measured_reasons(
    graph: Graph, context: Context, dtype: DType, candidates: list[Op], wide_range: set[Data]
) -> dict[Op, str]:
    """The ops that a run shows to overflow, and then those whose rounding spoils an output."""
    kept: dict[Op, str] = {}
    with reporting_failure(context):
        require_runtime_to_measure()
        if dtype is dtypes.FLOAT16:
            peaks = overflowing_ops(graph, context, wide_range)
            report_overflow({op: peaks[op] for op in candidates if op in peaks}, context)
            kept = {op: f"it meets values of up to {peak:.3g}" for op, peak in peaks.items()}
        if lossy := find_lossy_ops(context, [op for op in candidates if op not in kept], dtype, wide_range):
            kept |= dict.fromkeys(lossy, "rounding its values spoils an output, as by underflow or cancellation")
            count = "1 op keeps" if len(lossy) == 1 else f"{len(lossy)} ops keep"
            context.warn(
                f"{context.options.precision} loses too many digits, by underflow or cancellation, "
                f"so {count} fp32: {some_of([str(op) for op in lossy])}"
            )
    return kept


def _can_run_in(op: Op, dtype: DType, context: Context) -> bool:
    """Whether the target can run the op in `dtype`."""
    if precisions := record_of(op).precisions:
        return context.options.precision in precisions and _has_no_other_float_type(op, dtype)
    if op.schema is None or not follows_operand_types(op):
        return False
    if has_trait(op, Trait.NORMALIZATION):
        statistics_are_read = any(data.user_count for data in op.outputs[1:])
        if statistics_are_read or not context.target.keeps_statistics_in_float32(op):
            return False
    if op.type == "Cast":
        return True
    if has_trait(op, Trait.QUANTIZATION) and not quantized.is_weight_only_dequantize(op):
        return quantized.is_fusable_qdq(op)
    return _schemas_allow(op, dtype, context)


def _schemas_allow(op: Op, dtype: DType, context: Context) -> bool:
    """Whether the op's type constraints allow `dtype`, both in the IR and at the opset that will be written."""
    assert op.schema is not None
    target_schema = context.target.schema(op.type)
    if target_schema is None and dtype is dtypes.BFLOAT16:
        return False  # it will be decomposed into other ops, which may lack the type

    def allows(schema: Schema, index: int) -> bool:
        return f"tensor({dtype})" in schema.allowed[schema.input_variable(index)]

    float_inputs = [index for index, data in enumerate(op.inputs) if data.dtype in (dtypes.FLOAT32, dtype)]
    if not float_inputs:
        return False
    for index in float_inputs:
        needs_cast = op.inputs[index].dtype is dtypes.FLOAT32 and not takes_only_float32(op, index)
        if needs_cast and not allows(op.schema, index):
            return False
    if allows(target_schema or op.schema, float_inputs[0]):
        return True
    if has_trait(op, Trait.WEIGHTED):
        context.warn(f"{op.type} has no {dtype} at opset {context.target.opset}, so it stays float32: try --opset 22")
    return False


def _has_no_other_float_type(op: Op, dtype: DType) -> bool:
    """A custom op has no schema to say which inputs may differ in type, so all of its floats must end up as `dtype`."""
    types = {data.dtype for data in (*op.inputs, *op.outputs) if data}
    return all(each is not None and (not each.is_float or each in (dtypes.FLOAT32, dtype)) for each in types)
