"""Which ops and types ONNX has at one opset."""

from __future__ import annotations

from mo.graph import Model, Op, schemas
from mo.ops.history.spelling import Inexpressible, is_expressible, spell
from mo.ops.record import record_of
from mo.options import Options
from mo.transform.capabilities import Capabilities, Feature, Obstacle

OLDEST_TARGET = 9
_DEFAULT_OPSET = 13  # for a model that imports no standard ops
NEVER = schemas.NEWEST_OPSET + 1

_FIRST_OPSET = {
    Feature.CUSTOM_OPS: 1,
    Feature.DATA_DEPENDENT_SHAPES: 1,
    Feature.GATHER_BYTES: 1,
    Feature.INTEGER_DATA_MOVEMENT: 1,
    Feature.SIZES_FROM_RATIOS: 1,
    Feature.VARIADIC_BROADCASTING: 8,
    Feature.ASYMMETRIC_QUANTIZATION: 10,
    Feature.CRD_DEPTH_TO_SPACE: 11,
    Feature.DYNAMIC_QUANTIZATION: 11,
    Feature.GEMM_WITHOUT_BIAS: 11,
    Feature.LOOP_WITHOUT_STATE: 11,
    Feature.INTEGER_MIN_MAX: 12,
    Feature.BFLOAT16: 13,
    Feature.RESHAPE_ALLOWZERO: 14,
    Feature.BLOCK_DEQUANTIZATION: 21,
    Feature.BLOCK_ZERO_POINTS: 21,
    Feature.ATTENTION_CACHE: 23,
    Feature.ATTENTION_ON_JOINED_HEADS: 23,
    Feature.EMPTY_ATTENTION: NEVER,  # ONNX Runtime refuses it
    Feature.FAST_PRELU: NEVER,  # ONNX Runtime's CPU kernel branches on each element's sign
    Feature.FLOAT32_MASK: NEVER,
    Feature.FUSED_NORMALIZATION: NEVER,
    Feature.HALF_GROUP_NORMALIZATION: NEVER,
    Feature.MASK_BROADCAST_OVER_QUERIES: NEVER,
    Feature.ONNX_RUNTIME_OPS: NEVER,
    Feature.SHARED_QDQ_PAIRS: NEVER,
    Feature.WIDE_MEANS: NEVER,  # which runtime will run it is not known
    Feature.NARROW_QUANTIZATION: NEVER,  # ONNX Runtime looks for a float32 op between them
    Feature.GATHER_FROM_QUANTIZED: NEVER,
    Feature.SUMS_QUANTIZED_RESIDUALS: NEVER,
}

_NEEDED_OPS = {
    Feature.DYNAMIC_QUANTIZATION: ("DynamicQuantizeLinear", "MatMulInteger"),
    Feature.INTEGER_MIN_MAX: ("Min", "Max"),
}


class OpsetCapabilities(Capabilities):
    opset: int
    runs_on_onnx_runtime = True
    keeps_rank = True

    def __init__(self, opset: int, standard_ops: bool = False) -> None:
        self.opset = opset
        self._standard_ops = standard_ops

    def has(self, op_type: str) -> bool:
        return schemas.exists(op_type, self.opset) and self.allows(op_type)

    def obstacle(self, op: Op) -> Obstacle | None:
        try:
            written_type = spell(op, self.opset).type
        except Inexpressible as reason:
            return Obstacle(str(reason), choose_opset(lowest_opset(op, self.opset)))
        if not self.allows(written_type):
            return Obstacle(f"{written_type} is not allowed", "Cut the model there with --input or --output.")
        return None

    def is_legal(self, op: Op) -> bool:
        record = record_of(op)
        is_written_out = self._standard_ops if record.in_onnx_runtime else record.decompose is not None
        if is_written_out or _is_fused_group_normalization(op):
            return False
        try:
            return self.allows(spell(op, self.opset).type)
        except Inexpressible:
            return False

    def supports(self, feature: Feature) -> bool:
        return self.opset >= _FIRST_OPSET[feature] and all(map(self.allows, _NEEDED_OPS.get(feature, ())))

    def can_spell(self, op: Op) -> bool:
        return is_expressible(op, self.opset)

    def schema(self, op_type: str) -> schemas.Schema | None:
        return schemas.schema(op_type, self.opset)

    def keeps_statistics_in_float32(self, norm: Op) -> bool:
        written = self.schema(norm.type)
        return written is not None and "stash_type" in written.attribute_types and norm.get("stash_type") == 1


def opset_to_write(model: Model, options: Options) -> int:
    return options.opset or model.opsets.get("", _DEFAULT_OPSET)


def lowest_opset(op: Op, after: int) -> int:
    """The first later opset that can spell the op, or `NEVER`."""
    return next((later for later in range(max(after + 1, OLDEST_TARGET), NEVER) if is_expressible(op, later)), NEVER)


def choose_opset(lowest: int) -> str:
    return f"The lowest opset that would do is {lowest}." if lowest < NEVER else "No later opset would do."


def _is_fused_group_normalization(op: Op) -> bool:
    """Unlike the ops that were fused into it, ONNX Runtime's refuses an empty input and loses digits to a big mean."""
    return op.type == "GroupNormalization" and op.type not in op.graph.model.read_at
