"""`--precision`: ops compute in sixteen bits, with Casts where they meet those that cannot."""

from __future__ import annotations

from mo.errors import UsageError
from mo.graph import Data, DType, Graph, Op, dtypes
from mo.middle.precision import quantized
from mo.middle.precision.keeping import kept_by_request
from mo.middle.precision.overflow import overflowing_ops, report_overflow
from mo.middle.precision.ranges import Kind, float32_ops
from mo.middle.precision.weights import fits, rounded
from mo.ops.families.generators import is_random
from mo.ops.inference import types_of
from mo.ops.record import Trait, has_trait, record_of
from mo.options.options import NARROW_TYPES
from mo.target import Feature
from mo.transform import Context

_STEP = "lower_precision"
_MASKED = -(2.0**15)  # hides a score, and leaves room to add one without overflow


def compute_narrowly(graph: Graph, context: Context) -> None:
    options = context.options
    dtype = dtypes.from_numpy(NARROW_TYPES[options.precision])
    if dtype is dtypes.BFLOAT16 and not context.target.supports(Feature.BFLOAT16):
        raise UsageError(f"--precision bf16 needs opset 13 or later, not {context.target.opset}\n  Add --opset 22.")
    ops, (sensitive, kinds) = list(graph.walk()), float32_ops(graph, dtype, context.target)
    wide_masks = {op for op in ops if op.type == "Attention" and op.input(3) and kinds.get(op.inputs[3]) is Kind.WIDE}
    sensitive.update(op for op in wide_masks if any(scores.user_count for scores in op.outputs[3:]))
    kept = _reasons_to_keep(graph, context, dtype, sensitive, {data for data in kinds if kinds[data] is Kind.WIDE})
    if _STEP in options.explain:
        lines = [f"{op} keeps fp32: {kept[op]}" for op in ops if op in kept]
        context.explanations[_STEP] = lines or ["no op had to keep fp32"]
    retyper = _Retyper(context, dtype)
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
    if op.schema is None or op.domain or op.bodies or is_random(op) or op.type in ("BitCast", "EyeLike"):
        return False
    if any(data.container is not None or data.dtype is None for data in (*op.inputs, *op.outputs) if data):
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
    if not all(name in op.schema.allowed[op.schema.input_variable(at)] for at in operands if not _stays(op, at)):
        return False
    if name not in schema.allowed[schema.input_variable(first)] and has_trait(op, Trait.WEIGHTED):
        context.warn(f"{op.type} has no {dtype} at opset {target.opset}, so it stays float32: try --opset 22")
    return name in schema.allowed[schema.input_variable(first)]


def _would_have_one_float_type(op: Op, dtype: DType) -> bool:
    """With no schema to say which operands may differ, only an op that is all of float32 is changed, and whole."""
    types = {data.dtype for data in (*op.inputs, *op.outputs) if data}
    return all(each is not None and (not each.is_float or each in (dtypes.FLOAT32, dtype)) for each in types)


def _stays(op: Op, at: int) -> bool:
    return at in record_of(op).float32_operands


class _Retyper:
    """Gives each op its operands in the type that it computes in. A value is cast at most once."""

    def __init__(self, context: Context, dtype: DType) -> None:
        self.context, self.dtype = context, dtype
        self.lowered: set[Data] = set()  # the results that were float32, and are no longer
        self.counterparts: dict[Data, Data] = {}

    def gains(self, op: Op) -> bool:
        if op.type == "Cast":
            return op.output.dtype is dtypes.FLOAT32 or op.inputs[0] in self.lowered
        floats = [x for at, x in enumerate(op.inputs) if x.dtype is dtypes.FLOAT32 and not _stays(op, at)]
        if self.lowered.intersection(op.inputs):
            return True
        # These gain nothing from a cast of their own, and so take the type that reaches them.
        follows = has_trait(op, Trait.MOVES_DATA | Trait.COMPARISON | Trait.READS_SHAPE)
        return bool(floats) and (not follows or all(x.is_constant for x in floats))

    def lower(self, op: Op, sparing: int | None = None) -> None:
        results = [data for data in op.outputs if data.dtype is dtypes.FLOAT32]
        for name in ("output_dtype", "precision") if has_trait(op, Trait.QUANTIZATION) else ():
            if op.get(name) == dtypes.FLOAT32.code:  # without it, the scale's type holds
                op.graph.set_attribute(op, name, None)
        if op.type != "Cast":
            wrong = [
                x in self.lowered if _stays(op, at) or at == sparing else x.dtype is dtypes.FLOAT32
                for at, x in enumerate(op.inputs)
            ]
            self._swap(op, wrong)
        else:  # also if it stays as it is, so that the clean-up sees whether it has become idle
            op.graph.set_attribute(op, "to", self.dtype.code if results else op["to"])
        for data, dtype in zip(op.outputs, types_of(op), strict=False):
            data.dtype = dtype or data.dtype
        self.lowered.update(data for data in results if data.dtype is self.dtype)

    def lower_results(self, op: Op, may_lower: bool) -> None:
        """A result of an If stays narrow if the branches have it so, which spares a cache two Casts at every step."""
        schema = self.context.target.schema("If")
        may_lower &= schema is not None and f"tensor({self.dtype})" in schema.allowed["V"]
        for result, *ends in zip(op.outputs, *(body.outputs for body in op.bodies), strict=False):
            wide = [end for end in ends if end.data not in self.lowered]
            if may_lower and len(wide) < len(ends) and all(fits(end.data, self.dtype) for end in wide):
                for end in wide:
                    self._swap(end, [True])
                result.dtype = self.dtype
                self.lowered.add(result)
            else:
                for end in ends:
                    self.restore(end)

    def restore(self, op: Op) -> None:
        self._swap(op, [data in self.lowered for data in op.inputs])

    def _swap(self, op: Op, wrong: list[bool]) -> None:
        if any(wrong):
            pairs = zip(op.inputs, wrong, strict=True)
            op.graph.set_inputs(op, [self._counterpart(data, op) if swap else data for data, swap in pairs])

    def _counterpart(self, data: Data, reader: Op) -> Data:
        if data not in self.counterparts:
            to = dtypes.FLOAT32 if data in self.lowered else self.dtype
            build = self.context.builder(data.producer or reader, data.graph)
            self.counterparts[data] = rounded(data, to) if data.is_constant else build.Cast(data, to=to.code)
        return self.counterparts[data]
