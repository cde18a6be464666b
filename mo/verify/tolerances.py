"""How far each tensor of a result may be from its source's."""

from __future__ import annotations

import functools
from typing import NamedTuple

import onnx

from mo.graph import Data, DType, Graph, dtypes
from mo.measure.weightless import WeightlessProto
from mo.ops.record import Trait, has_trait

_QUANTIZING = {"QuantizeLinear", "DynamicQuantizeLinear"}


class Precision(NamedTuple):
    tolerance: float  # relative to a value's own size plus the typical size in its tensor
    perturbation: float  # the relative noise of a perturbation trial, well above the error of one rounding

    @property
    def has_sixteen_bits(self) -> bool:
        """Whether it is fp16 or bf16, or has as few digits, as TF32 does."""
        return self.perturbation > FP32.perturbation

    def coarser(self, other: Precision) -> Precision:
        if self is other:
            return self
        return Precision(max(self.tolerance, other.tolerance), max(self.perturbation, other.perturbation))


FP32 = Precision(2e-4, 4e-6)
TF32 = Precision(1e-2, 2e-3)  # a GPU multiplies float32 with 10 bits of mantissa
FP16 = Precision(2e-2, 2e-3)
BF16 = Precision(1e-1, 1.6e-2)
QUANTIZED = Precision(5e-2, 4e-6)
_BY_TYPE: dict[DType | None, Precision] = {dtypes.FLOAT16: FP16, dtypes.BFLOAT16: BF16}


def precisions(graph: Graph, finest: Precision, allows_for_quantizing: bool) -> dict[Data, Precision]:
    """For each tensor, that of the coarsest arithmetic on its way, where that is coarser than `finest`."""
    found: dict[Data, Precision] = {}
    for op in graph.ops:
        if has_trait(op, Trait.READS_SHAPE):
            continue
        precision = finest
        for each in (op, *(inner for body in op.bodies for inner in body.walk())):
            if allows_for_quantizing and each.type in _QUANTIZING and not each.inputs[0].is_constant:
                precision = precision.coarser(QUANTIZED)
            for data in (*each.inputs, *each.outputs):
                if coarse := found.get(data) or _BY_TYPE.get(data.dtype):
                    precision = precision.coarser(coarse)
        if precision != finest:
            found.update(dict.fromkeys(op.outputs, precision))
    return found


def precisions_of_types(graph: Graph) -> dict[str, Precision]:
    """By the names of tensors and outputs. Quantizing is left out, as the other model is expected to do the same."""
    found = precisions(graph, FP32, allows_for_quantizing=False)
    return {data.name: found[data] for data in found} | {
        x.name: found[x.data] for x in graph.outputs if x.data in found
    }


def quantizes(model: WeightlessProto) -> bool:
    return any(kind.rpartition("::")[2] in _QUANTIZING for kind in model.op_types)


def coarsest_in(model: WeightlessProto) -> Precision:
    """The coarsest precision of the types that the model names anywhere."""
    graphs = [scope for scope in model.scopes() if isinstance(scope, onnx.GraphProto)]
    codes = {x.type.tensor_type.elem_type for graph in graphs for x in (*graph.input, *graph.output, *graph.value_info)}
    codes |= {x.data_type for graph in graphs for x in graph.initializer}
    for attribute in (attribute for node in model.nodes() for attribute in node.attribute):
        codes.add(attribute.i if attribute.name == "to" or attribute.name.endswith("type") else attribute.t.data_type)
    found = [precision for dtype, precision in _BY_TYPE.items() if dtype and dtype.code in codes]
    return functools.reduce(Precision.coarser, found, QUANTIZED if quantizes(model) else FP32)
