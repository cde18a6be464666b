"""Which tensors get a QuantizeLinear and DequantizeLinear pair, given the layers that are quantized."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from mo.graph import Data, Op
from mo.ops.record import Trait, has_trait
from mo.quantize.layers import WeightedLayer
from mo.transform.capabilities import Capabilities, Feature


class Residual(NamedTuple):
    """The other operand of an Add that follows a convolution."""

    input_index: int
    data: Data


class QuantizerPlacement:
    """Between layers whose results are quantized, the ops that the target can run on integers stay in integers."""

    def __init__(self, layers: Iterable[WeightedLayer], target: Capabilities, kept_ops: Container[Op]) -> None:
        self._kept_ops = kept_ops
        self._consumers = {layer.op: layer for layer in layers if layer.quantizes_input}
        # By their results: the layers that give integers, and the ops without weights that run on integers.
        self.producers = {after_clamp(x.result): x for x in self._consumers.values() if x.quantizes_result}
        self.integer_ops: dict[Data, Op] = {}
        self.residuals: dict[Op, Residual] = {}  # by the Add
        self.range_sources: dict[Data, Data] = {}  # an op that only picks values has the range of its input
        self.tensors: dict[Data, WeightedLayer] = {}  # all that get a pair, each with a layer that tells type and axis
        if self.producers:
            self._find_integer_ops(target)
        if target.supports(Feature.SUMS_QUANTIZED_RESIDUALS):
            self._find_residuals()
        self.tensors |= self.producers
        self.tensors |= {layer.input: layer for layer in self._consumers.values()}

    def is_integer(self, data: Data) -> bool:
        """Whether it is computed as integers, so that all its readers get it rounded."""
        return data in self.producers or data in self.integer_ops

    def may_smooth(self, data: Data) -> bool:
        """Only weights can undo a smoothing scale for free, and a Clip does not commute with one."""
        if data in self.integer_ops:
            return False
        if any(self._is_integer_op(user) or user in self.residuals for user in data.users):
            return False
        return not (data in self.producers and data.made_by("Clip"))

    def _reads_integers(self, op: Op) -> bool:
        return op in self._consumers or self._is_integer_op(op)

    def _is_integer_op(self, op: Op) -> bool:
        return bool(op.outputs) and self.integer_ops.get(after_clamp(op.output)) is op

    def _find_integer_ops(self, target: Capabilities) -> None:
        """Forwards, take the ops that read only integers. Backwards, drop those that lead to no quantized layer."""
        first_producer = next(iter(self.producers.values()))
        for op in first_producer.op.graph.ops:
            operands = op.inputs[:1] if op.type == "Resize" else op.inputs
            if op not in self._kept_ops and target.runs_on_integers(op) and all(map(self.is_integer, operands)):
                self.integer_ops[after_clamp(op.output)] = op
        for data in reversed(list(self.integer_ops)):
            if not any(map(self._reads_integers, data.users)):
                del self.integer_ops[data]
        for data, op in self.integer_ops.items():
            self.tensors[data] = first_producer
            if has_trait(op, Trait.SELECTS) or op.type == "Resize":
                self.range_sources[data] = self.range_sources.get(op.inputs[0], op.inputs[0])

    def _find_residuals(self) -> None:
        for layer in self._consumers.values():
            add = layer.result.sole_user
            if not layer.is_convolution or add is None or add.type != "Add" or add.graph is not layer.op.graph:
                continue
            index = 1 if add.inputs[0] is layer.result else 0
            other = add.inputs[index]
            is_residual = other is not layer.result and not other.is_constant and other.rank == layer.result.rank
            if is_residual and add not in self.residuals and add not in self._kept_ops:
                self.residuals[add] = Residual(index, other)
                self.tensors[other] = layer


def after_clamp(data: Data) -> Data:
    """The result of the Relu or Clip that alone reads `data`, or else `data`. A quantizer does such an op's work."""
    user = data.sole_user
    if user is None or user.type not in ("Relu", "Clip") or user.graph is not data.graph:
        return data
    has_constant_bounds = all(bound.is_constant for bound in user.inputs[1:] if bound)
    return user.output if has_constant_bounds else data
