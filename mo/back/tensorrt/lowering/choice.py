"""Which way an op is lowered. The ops that come of it are offered in their turn."""

from __future__ import annotations

from mo.back.legalization import legalize
from mo.back.lowering.table import cast, dtype
from mo.back.tensorrt.lowering import (  # noqa: F401  fill the table
    arithmetic,
    bits,
    containers,
    indexing,
    loops,
    matrices,
    pooling,
    quantization,
    resize,
    sampling,
    signals,
    types,
)
from mo.back.tensorrt.lowering.table import lowering_of
from mo.back.tensorrt.support import converter_for, objection_to_form, obstacle
from mo.graph import Data, DType, Op, dtypes
from mo.transform import Builder
from mo.transform.transforms import Replacement

# Types that TensorRT has, but not for every layer, and a type that holds all their values.
_STAND_INS: tuple[dict[DType | None, DType], ...] = (
    {dtypes.BOOL: dtypes.INT32},
    {dtypes.FLOAT16: dtypes.FLOAT32, dtypes.BFLOAT16: dtypes.FLOAT32},
)


def lowered(op: Op, build: Builder) -> Replacement:
    if op.type == "Cast":
        return types.legalize_cast(op, build)
    if types.can_be_carried(op) and not _moves_quantized_data(op):
        return types.in_carriers(op, build)
    return legalize(op, build, _in_another_type, lowering_of.find(op))


def _moves_quantized_data(op: Op) -> bool:
    return op.type in types.MOVEMENTS and op.output.dtype is dtypes.INT8 and obstacle(op) is None


def _in_another_type(op: Op, build: Builder) -> list[Data] | None:
    if op.bodies or not op.inputs or (converter := converter_for(op)) is None or objection_to_form(op, converter):
        return None
    for stand_ins in _STAND_INS:
        if op.inputs[0].dtype in stand_ins and types.admits(op, stand_ins):
            results = build.copy(op, [x and cast(build, x, stand_ins.get(x.dtype, dtype(x))) for x in op.inputs])
            if (maker := results[0].producer) and obstacle(maker) is None:
                return [_cast_back(build, new, dtype(old)) for old, new in zip(op.outputs, results, strict=True)]
    return None


def _cast_back(build: Builder, data: Data, to: DType) -> Data:
    """The maximum of no integers is the lowest one, which stands for false."""
    return build.Greater(data, 0) if to is dtypes.BOOL and data.dtype is not to else cast(build, data, to)
