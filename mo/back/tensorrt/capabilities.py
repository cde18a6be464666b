"""The installed TensorRT, as transforms see it."""

from __future__ import annotations

from dataclasses import dataclass, field

import mo.back.tensorrt.converters  # noqa: F401  fill the table
from mo.back import cpu_costs
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.quantized_forms import quantized_forms
from mo.back.tensorrt.support import Converter, converters, obstacle
from mo.graph import Model, Op
from mo.ops.orders import Order
from mo.transform import Context
from mo.transform.capabilities import Capabilities, Feature, Obstacle, QuantizedForm

_LACKING = {
    Feature.ONNX_RUNTIME_OPS,
    Feature.ASYMMETRIC_QUANTIZATION,
    Feature.DYNAMIC_QUANTIZATION,
    Feature.ATTENTION_CACHE,
    Feature.ATTENTION_ON_JOINED_HEADS,
    Feature.BLOCK_ZERO_POINTS,
    Feature.CUSTOM_OPS,
    Feature.DATA_DEPENDENT_SHAPES,
    Feature.GATHER_BYTES,
    Feature.INTEGER_DATA_MOVEMENT,
    Feature.SIZES_FROM_RATIOS,
}


@dataclass
class LoweringCaveats:
    """What the lowerings of one compile have to tell the builder and the verifier."""

    needs_full_float32: bool = False  # a MatMul was made that TF32 is too coarse for
    narrowed_nodes: list[str] = field(default_factory=list)  # those that compute in float32 in place of float64
    doubts: list[str] = field(default_factory=list)  # the other lowerings that are not exact on every input


def caveats_of(context: Context) -> LoweringCaveats:
    assert isinstance(context.target, TensorRTCapabilities)
    return context.target.caveats


class TensorRTCapabilities(Capabilities):
    needs_input_ranges = True
    needs_fixed_loop_shapes = True
    needs_qdq_form = True

    def __init__(self, model: Model) -> None:
        self._model = model  # its extensions may bring converters
        self.caveats = LoweringCaveats()

    def has(self, op_type: str) -> bool:
        if getattr(self._model.definitions.get(op_type), converters.aspect, None):
            return True
        found = converters.built_in.get(op_type)
        return isinstance(found, Converter) and not (found.requires and found.requires(installed_edition()))

    def obstacle(self, op: Op) -> Obstacle | None:
        return obstacle(op)

    def supports(self, feature: Feature) -> bool:
        return feature not in _LACKING

    def keeps_statistics_in_float32(self, norm: Op) -> bool:
        """Its layer always does. But Casts around the other norms cost nothing, and save a kernel in BERT."""
        return norm.type in ("InstanceNormalization", "GroupNormalization")

    def slowdown(self, op: Op, order: Order, new_type: str) -> float:
        """No costs have been measured on a GPU, so a CPU's stand in."""
        return cpu_costs.slowdown(op, order, new_type)

    def quantized_forms(self, layer: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
        return quantized_forms(layer, shape, kind)
