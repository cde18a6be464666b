"""Which tensors get quantizers, given the layers that are quantized."""

from __future__ import annotations

from collections.abc import Container, Iterable

from mo.graph import Data, Op
from mo.ops.record import Trait, has_trait
from mo.quantize.layers import Layer
from mo.transform.capabilities import Capabilities, Feature


class Placement:
    """Between layers whose results are quantized, the ops that the target can run on integers stay in integers."""

    def __init__(self, layers: Iterable[Layer], target: Capabilities, kept: Container[Op]) -> None:
        self._kept = kept
        self.readers = {layer.op: layer for layer in layers if layer.quantizes_input}
        self.writers = {after_clamp(x.result): x for x in self.readers.values() if x.form and x.form.quantizes_result}
        self.links: dict[Data, Op] = {}  # those ops, by their results
        self.residuals: dict[Op, tuple[int, Data]] = {}  # the Adds after convolutions, each with its other operand
        self.range_sources: dict[Data, Data] = {}  # an op that only picks values needs one range on both sides
        self.tensors: dict[Data, Layer] = {}  # all that are quantized, each with a layer that tells its type and axis
        if self.writers:
            self._find_links(next(iter(self.writers.values())), target)
        if target.supports(Feature.SUMS_QUANTIZED_RESIDUALS):
            self._find_residuals()
        self.tensors |= self.writers | {layer.input: layer for layer in self.readers.values()}

    def is_integer(self, data: Data) -> bool:
        """Whether it is made as integers, so that all its readers get it rounded."""
        return data in self.writers or data in self.links

    def stays_integer(self, data: Data) -> bool:
        return all(user in self.readers or self._is_link(user) for user in data.users)

    def may_balance(self, data: Data) -> bool:
        """Only weights can undo a balance for free, and a Clip would not commute with it."""
        if data in self.links or any(self._is_link(user) or user in self.residuals for user in data.users):
            return False
        return not (data in self.writers and data.made_by("Clip"))

    def _is_link(self, op: Op) -> bool:
        return bool(op.outputs) and self.links.get(after_clamp(op.output)) is op

    def _find_links(self, first: Layer, target: Capabilities) -> None:
        for op in first.op.graph.ops:
            if op not in self._kept and target.runs_on_integers(op) and all(map(self.is_integer, _operands(op))):
                self.links[after_clamp(op.output)] = op
        for data in reversed(list(self.links)):
            if not any(user in self.readers or self._is_link(user) for user in data.users):
                del self.links[data]
        for data, op in self.links.items():
            self.tensors[data] = first
            if has_trait(op, Trait.SELECTS) or op.type == "Resize":
                self.range_sources[data] = self.range_sources.get(op.inputs[0], op.inputs[0])

    def _find_residuals(self) -> None:
        for layer in self.readers.values():
            add = layer.result.sole_user
            if layer.is_convolution and add and add.type == "Add" and add.graph is layer.op.graph:
                other = add.inputs[at := int(add.inputs[0] is layer.result)]
                is_residual = other is not layer.result and not other.is_constant and other.rank == layer.result.rank
                if is_residual and add not in self.residuals and add not in self._kept:
                    self.residuals[add], self.tensors[other] = (at, other), layer


def after_clamp(data: Data) -> Data:
    """A quantizer does the work of a Relu or a Clip before it."""
    user = data.sole_user
    if user is None or user.type not in ("Relu", "Clip") or user.graph is not data.graph:
        return data
    return user.output if all(bound.is_constant for bound in user.inputs[1:] if bound) else data


def _operands(op: Op) -> list[Data]:
    return list(op.inputs[:1] if op.type == "Resize" else op.inputs)
