"""Changing the float type that ops compute in, with Casts where the two types meet."""

from __future__ import annotations

from mo.graph import Data, DType, Op
from mo.ops.families.generators import is_random
from mo.ops.inference import types_of
from mo.ops.record import Trait, has_trait, record_of
from mo.precision.weights import fits, rounded
from mo.transform import Context


def follows_operand_types(op: Op) -> bool:
    """Whether it is a standard op on tensors that computes in whichever float type it is given."""
    if op.schema is None or op.domain or op.bodies or is_random(op) or op.type in ("BitCast", "EyeLike"):
        return False
    return all(data.container is None and data.dtype is not None for data in (*op.inputs, *op.outputs) if data)


def takes_only_float32(op: Op, at: int) -> bool:
    return at in record_of(op).float32_operands


class Retyper:
    """Gives each op its operands in the type that it computes in, `wide` or `dtype`. A value is cast at most once."""

    def __init__(self, context: Context, wide: DType, dtype: DType) -> None:
        self.context, self.wide, self.dtype = context, wide, dtype
        self.lowered: set[Data] = set()  # the results that were `wide`, and are no longer
        self.counterparts: dict[Data, Data] = {}

    def gains(self, op: Op) -> bool:
        if op.type == "Cast":
            return op.output.dtype is self.wide or op.inputs[0] in self.lowered
        floats = [x for at, x in enumerate(op.inputs) if x.dtype is self.wide and not takes_only_float32(op, at)]
        if self.lowered.intersection(op.inputs):
            return True
        # These gain nothing from a cast of their own, and so take the type that reaches them.
        follows = has_trait(op, Trait.MOVES_DATA | Trait.COMPARISON | Trait.READS_SHAPE)
        return bool(floats) and (not follows or all(x.is_constant for x in floats))

    def lower(self, op: Op, sparing: int | None = None) -> None:
        results = [data for data in op.outputs if data.dtype is self.wide]
        for name in ("output_dtype", "precision") if has_trait(op, Trait.QUANTIZATION) else ():
            if op.get(name) == self.wide.code:  # without it, the scale's type holds
                op.graph.set_attribute(op, name, None)
        if op.type != "Cast":
            wrong = [
                x in self.lowered if takes_only_float32(op, at) or at == sparing else x.dtype is self.wide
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
            to = self.wide if data in self.lowered else self.dtype
            build = self.context.builder(data.producer or reader, data.graph)
            self.counterparts[data] = rounded(data, to) if data.is_constant else build.Cast(data, to=to.code)
        return self.counterparts[data]
