"""`--precision`: ops compute in sixteen bits, with Casts where they meet those that cannot."""

from __future__ import annotations

from mo.errors import UsageError
from mo.graph import Data, DType, Graph, Op, dtypes
from mo.middle.precision.ranges import Kind, float32_ops
from mo.middle.precision.weights import rounded
from mo.ops.families.generators import is_random
from mo.ops.inference import types_of
from mo.ops.record import Trait, has_trait, record_of
from mo.target import Feature
from mo.transform import Context, graph_transform

_TYPES = {"fp16": dtypes.FLOAT16, "bf16": dtypes.BFLOAT16}
_MASKED = -(2.0**15)  # hides a score, and leaves room to add one without overflow


@graph_transform()
def lower_precision(graph: Graph, context: Context) -> None:
    """With --precision, compute in float16 or bfloat16 wherever that is safe. The interface keeps its types."""
    if (dtype := _TYPES.get(context.options.precision)) is None:
        return
    if dtype is dtypes.BFLOAT16 and not context.target.supports(Feature.BFLOAT16):
        raise UsageError(f"--precision bf16 needs opset 13 or later, not {context.target.opset}\n  Add --opset 22.")
    kept, kinds = float32_ops(graph, dtype)
    retyper = _Retyper(context, dtype)
    ops = list(graph.walk())
    kept.update(op for op in ops if _is_quantized(op))
    wide_masks = {op for op in ops if op.type == "Attention" and op.input(3) and kinds.get(op.inputs[3]) is Kind.WIDE}
    kept.update(op for op in wide_masks if any(scores.user_count for scores in op.outputs[3:]))
    for op in ops:
        if op not in kept and retyper.gains(op) and _has_type(op, dtype, context):
            keeps_mask = op in wide_masks and context.target.supports(Feature.FLOAT32_MASK)
            if op in wide_masks and not keeps_mask:
                op.graph.set_input(op, 3, context.builder(op).Max(op.inputs[3], _MASKED))
            retyper.lower(op, sparing=3 if keeps_mask else None)
        else:
            retyper.restore(op)
    for scope in graph.scopes():
        for output in scope.outputs:
            retyper.restore(output)


def _is_quantized(op: Op) -> bool:
    """Runtimes look for a float32 op between DequantizeLinear and QuantizeLinear."""
    readers = (user for data in op.outputs for user in data.users)
    near = filter(None, (op, *readers, *(data.producer for data in op.inputs)))
    return any(has_trait(each, Trait.QUANTIZATION) and not _unpacks_weights(each) for each in near)


def _unpacks_weights(op: Op) -> bool:
    """Weights in blocks are only stored small. What reads them computes in floats, of any width."""
    return op.type == "DequantizeLinear" and op["block_size"] > 0 and op.inputs[0].is_constant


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
    written = target.schema(op.type)
    if written is None and dtype is dtypes.BFLOAT16:
        return False  # it will be written in other ops, which may lack the type
    schema, name = written or op.schema, f"tensor({dtype})"
    first = next(at for at, data in enumerate(op.inputs) if data.dtype in (dtypes.FLOAT32, dtype))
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
        if op.type != "Cast":
            wrong = [
                x in self.lowered if _stays(op, at) or at == sparing else x.dtype is dtypes.FLOAT32
                for at, x in enumerate(op.inputs)
            ]
            self._swap(op, wrong)
        elif results:
            op.graph.set_attribute(op, "to", self.dtype.code)
        for data, dtype in zip(op.outputs, types_of(op), strict=False):
            data.dtype = dtype or data.dtype
        self.lowered.update(data for data in results if data.dtype is self.dtype)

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
