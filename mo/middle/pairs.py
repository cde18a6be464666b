"""Per-tensor Q/DQ pairs with constant parameters. Ops that only move data commute with such a pair."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mo.graph import Data, DType, Op, dtypes
from mo.ops import families
from mo.transform import Builder

_INTEGERS = (dtypes.INT8, dtypes.UINT8, dtypes.INT16, dtypes.UINT16)
_SAFE_SCALES = (1e-30, 1e30)  # between these, rounding twice is sure to give what rounding once does
# Other ops that move data either fill in numbers of their own, or are rare in quantized models.
_REARRANGING = {*families.RESHAPES, "Transpose", "Slice", "Split", "Gather", "Expand", "Tile"}
_REARRANGING |= {"DepthToSpace", "SpaceToDepth"}


@dataclass(frozen=True)
class QdqParams:
    """The scale, zero point and integer type of a per-tensor QuantizeLinear or DequantizeLinear."""

    scale: float
    zero: int
    dtype: DType
    operands: tuple[Data, ...] = field(compare=False)  # the scale and any zero point

    @staticmethod
    def of(op: Op | None) -> QdqParams | None:
        """The parameters of a QuantizeLinear or DequantizeLinear, if it converts between float32 and integers."""
        if op is None or op.type not in ("QuantizeLinear", "DequantizeLinear") or op["block_size"]:
            return None
        real = op.inputs[0] if op.type == "QuantizeLinear" else op.output
        quantized = op.output if op.type == "QuantizeLinear" else op.inputs[0]
        if quantized.dtype is None or quantized.dtype not in _INTEGERS or op.get("precision"):
            return None
        operands = op.inputs[1:]
        if not all(x.is_constant and x.shape in ((), (1,)) for x in operands):
            return None
        scale = operands[0].uniform_value or 0
        zero = (operands[1].uniform_value or 0) if len(operands) > 1 else 0
        if not (real.dtype is operands[0].dtype is dtypes.FLOAT32 and _SAFE_SCALES[0] < scale < _SAFE_SCALES[1]):
            return None
        return QdqParams(scale, int(zero), quantized.dtype, operands)

    @property
    def range(self) -> tuple[float, float]:
        limits = np.iinfo(self.dtype.numpy)
        return (limits.min - self.zero) * self.scale, (limits.max - self.zero) * self.scale

    def quantize(self, build: Builder, data: Data) -> Data:
        if len(self.operands) == 1 and self.dtype is not dtypes.UINT8:  # the zero point gives the type
            scale = self.operands[0]
            return build.QuantizeLinear(data, scale, build.constant(np.zeros_like(scale.value), self.dtype))
        return build.QuantizeLinear(data, *self.operands)

    def dequantize(self, build: Builder, data: Data) -> Data:
        return build.DequantizeLinear(data, *self.operands)

    def round(self, build: Builder, data: Data) -> Data:
        return self.dequantize(build, self.quantize(build, data))


class QdqPair(NamedTuple):
    source: Data  # the input of the QuantizeLinear
    params: QdqParams


def pair_before(data: Data) -> QdqPair | None:
    """The Q/DQ pair that makes `data`, if one does."""
    last = data.made_by("DequantizeLinear")
    first = last and last.inputs[0].made_by("QuantizeLinear")
    params = QdqParams.of(first)
    return QdqPair(first.inputs[0], params) if first and params and params == QdqParams.of(last) else None


def moved_operands(op: Op, zero: int = 0) -> range:
    """The positions of the inputs whose elements `op` only rearranges, selects or pads with `zero`. Empty if none."""
    if op.type == "Concat":
        return range(len(op.inputs))
    if op.type == "Pad":
        only_moves = op["mode"] != "constant" or (op.inputs[2].uniform_value if op.input(2) else 0) == zero
    elif op.type == "Resize":
        only_moves = op["mode"] == "nearest" and op["coordinate_transformation_mode"] != "tf_crop_and_resize"
    else:
        only_moves = op.type in _REARRANGING or (op.type == "MaxPool" and len(op.outputs) == 1)
    return range(1 if only_moves else 0)
