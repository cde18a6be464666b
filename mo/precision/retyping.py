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


def takes_only_float32(op: Op, index: int) -> bool:
    return index in record_of(op).float32_operands


class Retyper:
    """Changes ops from the type `old` to the type `new`. A tensor is cast at most once.

    Visit the ops in the graph's order, and call either `retype` or `restore_inputs` on each.
    """

    def __init__(self, context: Context, old: DType, new: DType) -> None:
        self.context = context
        self.old = old
        self.new = new
        self.retyped: set[Data] = set()  # the tensors that were `old` and are now `new`
        self._converted: dict[Data, Data] = {}  # each tensor's copy in the other type

    def is_worth_lowering(self, op: Op) -> bool:
        if op.type == "Cast":
            return op.output.dtype is self.old or op.inputs[0] in self.retyped
        if self.retyped.intersection(op.inputs):
            return True
        floats = [x for index, x in enumerate(op.inputs) if x.dtype is self.old and not takes_only_float32(op, index)]
        if not floats:
            return False
        if has_trait(op, Trait.MOVES_DATA | Trait.COMPARISON | Trait.READS_SHAPE):
            return all(data.is_constant for data in floats)  # such an op is not worth a Cast of its own
        return True

    def retype(self, op: Op, except_input: int | None = None) -> None:
        """Have the op compute in the new type. The input at `except_input` keeps the old one."""
        results = [data for data in op.outputs if data.dtype is self.old]
        if has_trait(op, Trait.QUANTIZATION):
            for name in ("output_dtype", "precision"):
                if op.get(name) == self.old.code:  # without the attribute, the op takes the type of its scale
                    op.graph.set_attribute(op, name, None)
        if op.type == "Cast":
            # Set even if it stays the same, so that the clean-up checks whether the Cast has become a no-op.
            op.graph.set_attribute(op, "to", self.new.code if results else op["to"])
        else:
            indices = []
            for index, data in enumerate(op.inputs):
                if takes_only_float32(op, index) or index == except_input:
                    has_wrong_type = data in self.retyped
                else:
                    has_wrong_type = data.dtype is self.old
                if has_wrong_type:
                    indices.append(index)
            self._convert_inputs(op, indices)
        for data, dtype in zip(op.outputs, types_of(op), strict=False):
            data.dtype = dtype or data.dtype
        self.retyped.update(data for data in results if data.dtype is self.new)

    def retype_if_outputs(self, op: Op, may_retype: bool) -> None:
        """An output of an If has the new type if a branch computes it so, which saves a KV cache two Casts a token."""
        schema = self.context.target.schema("If")
        may_retype &= schema is not None and f"tensor({self.new})" in schema.allowed["V"]
        for result, *branch_outputs in zip(op.outputs, *(body.outputs for body in op.bodies), strict=False):
            still_old = [output for output in branch_outputs if output.data not in self.retyped]
            any_is_new = len(still_old) < len(branch_outputs)
            if may_retype and any_is_new and all(fits(output.data, self.new) for output in still_old):
                for output in still_old:
                    self._convert_inputs(output, [0])
                result.dtype = self.new
                self.retyped.add(result)
            else:
                for output in branch_outputs:
                    self.restore_inputs(output)

    def restore_inputs(self, op: Op) -> None:
        """Cast back the retyped inputs of an op that keeps the old type."""
        self._convert_inputs(op, [index for index, data in enumerate(op.inputs) if data in self.retyped])

    def _convert_inputs(self, op: Op, indices: list[int]) -> None:
        if not indices:
            return
        inputs = list(op.inputs)
        for index in indices:
            inputs[index] = self._in_other_type(inputs[index], op)
        op.graph.set_inputs(op, inputs)

    def _in_other_type(self, data: Data, reader: Op) -> Data:
        if data not in self._converted:
            to = self.old if data in self.retyped else self.new
            build = self.context.builder(data.producer or reader, data.graph)
            self._converted[data] = rounded(data, to) if data.is_constant else build.Cast(data, to=to.code)
        return self._converted[data]
