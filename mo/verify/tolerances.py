"""How far each tensor of a result may be from its source's. That follows from the source and the flags alone."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import onnx

from mo.graph import DType, dtypes
from mo.graph.nesting import bodies
from mo.measure.dataflow import Dataflow
from mo.measure.difference import RELATIVE_TOLERANCES
from mo.measure.weightless import WeightlessProto

_QUANTIZING = {"QuantizeLinear", "DynamicQuantizeLinear"}
_FUSED_QUANTIZING = ("QLinear", "DynamicQuantize", "QGemm", "QAttention")  # how the types of such ops start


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


FP32 = Precision(RELATIVE_TOLERANCES[dtypes.FLOAT32], 4e-6)
TF32 = Precision(1e-2, 2e-3)  # a GPU multiplies float32 with 10 bits of mantissa
FP16 = Precision(RELATIVE_TOLERANCES[dtypes.FLOAT16], 2e-3)
BF16 = Precision(RELATIVE_TOLERANCES[dtypes.BFLOAT16], 1.6e-2)
QUANTIZED = Precision(5e-2, 4e-6)
_BY_TYPE: dict[DType | None, Precision] = {dtypes.FLOAT16: FP16, dtypes.BFLOAT16: BF16}
_BY_CODE = {dtype.code: precision for dtype, precision in _BY_TYPE.items() if dtype}
BY_FLAG = {"fp32": FP32, "fp16": FP16, "bf16": BF16}  # the values of --precision
_BITS = {FP16: 1, BF16: 2, QUANTIZED: 4}  # for `Dataflow.propagate`


def precision_of_type(dtype: DType | None) -> Precision:
    return _BY_TYPE.get(dtype, FP32)


def coarsest_of(precisions: Iterable[Precision]) -> Precision:
    return functools.reduce(Precision.coarser, precisions, FP32)


def source_precisions(
    source: WeightlessProto, flow: Dataflow, ports: Mapping[str, Precision], quantizers: Iterable[str]
) -> dict[str, Precision]:
    """For the source's tensors, that of the coarsest arithmetic on their way, where that is coarser than float32.

    `ports` are the inputs and outputs that a flag narrows, and `quantizers` the types of the ops that count as coarse.
    """
    graph = source.proto.graph
    functions = {(function.domain, function.name): function for function in source.proto.functions}
    quantizers = set(quantizers)
    marks = {info.name: _bit_of_type(info.type.tensor_type.elem_type) for info in graph.input}
    constants = {tensor.name: _bit_of_type(tensor.data_type) for tensor in graph.initializer}
    marks = {name: mark for name, mark in marks.items() if name not in constants}
    varying = flow.propagate(dict.fromkeys(marks, 1)) | dict.fromkeys(marks, 1) if quantizers else {}

    def mark_of(node: onnx.NodeProto, is_varying: bool) -> int:
        mark = _BITS[QUANTIZED] if is_varying and node.op_type in quantizers else 0
        for code in _types_named_by(node):
            mark |= _bit_of_type(code)
        function = functions.get((node.domain, node.op_type))
        for inner in function.node if function else []:
            mark |= mark_of(inner, is_varying)
        for body in bodies(node):
            for tensor in body.initializer:
                mark |= _bit_of_type(tensor.data_type)
            for inner in body.node:
                mark |= mark_of(inner, is_varying)
        return mark

    for node in flow.nodes:
        mark = mark_of(node.proto, is_varying=bool(varying.get(node.results[0])))
        if node.type == "Constant":
            constants[node.results[0]] = mark
            continue
        if node.type != "Cast":  # widening a weight that is stored in 16 bits is exact
            for name in node.reads:
                mark |= constants.get(name, 0)
        if mark:
            marks.update(dict.fromkeys(node.results, mark))
    for name, precision in ports.items():
        marks[name] = marks.get(name, 0) | _BITS[precision]
    if not any(marks.values()):
        return {}
    received = flow.propagate(marks)
    masks = {name: received.get(name, 0) | marks.get(name, 0) for name in (*received, *marks)}
    return {name: coarsest_of(x for x, bit in _BITS.items() if mask & bit) for name, mask in masks.items() if mask}


def quantizer_types(source: WeightlessProto, can_cut: bool, expands_fused_ops: bool) -> set[str]:
    """The source's ops after which a value may be a quantization level off.

    Where the models can be cut before a QuantizeLinear, such a value shows as a tie, and needs no wider tolerance.
    """
    if can_cut and (quantizes(source) or not expands_fused_ops):
        return set()
    types = {kind.rpartition("::")[2] for kind in source.op_types}
    return {kind for kind in types if kind in _QUANTIZING or kind.startswith(_FUSED_QUANTIZING)}


def _bit_of_type(code: int) -> int:
    return _BITS[_BY_CODE[code]] if code in _BY_CODE else 0


def _types_named_by(node: onnx.NodeProto) -> list[int]:
    """The element types in its attributes."""
    return [x.i if x.name == "to" or x.name.endswith("type") else x.t.data_type for x in node.attribute]


def quantizes(model: WeightlessProto) -> bool:
    return any(kind.rpartition("::")[2] in _QUANTIZING for kind in model.op_types)


def coarsest_in(model: WeightlessProto) -> Precision:
    """The coarsest precision of the types that the model names anywhere."""
    graphs = [scope for scope in model.scopes() if isinstance(scope, onnx.GraphProto)]
    codes = {x.type.tensor_type.elem_type for graph in graphs for x in (*graph.input, *graph.output, *graph.value_info)}
    codes |= {x.data_type for graph in graphs for x in graph.initializer}
    codes.update(code for node in model.nodes() for code in _types_named_by(node))
    return coarsest_of(_BY_CODE[code] for code in codes if code in _BY_CODE)
