"""Which way an op is lowered. The ops that come of it are offered in their turn."""

from __future__ import annotations

from mo.back.tensorrt.lowering import (  # noqa: F401  fill the table
    arithmetic,
    attention,
    bits,
    containers,
    index_masks,
    legal_types,
    loops,
    matrices,
    pooling,
    quantization,
    resize,
    sampling,
    signals,
)
from mo.back.tensorrt.support import converter_for, has_too_many_axes, lowering_of, objection_to_form, obstacle
from mo.export.lowering.decomposition import legalize
from mo.export.lowering.pieces import cast, dtype
from mo.graph import Data, DType, Op, dtypes
from mo.ops.record import Trait, has_trait
from mo.transform import Builder
from mo.transform.transforms import Replacement

# Types that TensorRT has, but not for every layer, and a type that holds all their values.
_PROMOTIONS: tuple[dict[DType | None, DType], ...] = (
    {dtypes.BOOL: dtypes.INT32},
    {dtypes.FLOAT16: dtypes.FLOAT32, dtypes.BFLOAT16: dtypes.FLOAT32},
)


def lowered(op: Op, build: Builder) -> Replacement:
    if has_too_many_axes(op) and converter_for(op):  # other ops would have as many
        return None
    if op.type == "Cast":
        return legal_types.legalize_cast(op, build)
    if legal_types.can_be_retyped(op) and not _moves_quantized_data(op) and not resize.interpolates_integers(op):
        return legal_types.in_legal_types(op, build)
    return legalize(op, build, _promoted, lowering_of.find(op))


def _moves_quantized_data(op: Op) -> bool:
    only_copies = has_trait(op, Trait.MOVES_DATA) or op.type == "Where"
    return only_copies and op.output.dtype is dtypes.INT8 and obstacle(op) is None


def _promoted(op: Op, build: Builder) -> list[Data] | None:
    if op.bodies or not op.inputs or (converter := converter_for(op)) is None or objection_to_form(op, converter):
        return None
    for wider in _PROMOTIONS:
        if op.inputs[0].dtype in wider and legal_types.admits(op, wider):
            results = build.copy(op, [x and cast(build, x, wider.get(x.dtype, dtype(x))) for x in op.inputs])
            if (maker := results[0].producer) and obstacle(maker) is None:
                return [_cast_back(build, new, dtype(old)) for old, new in zip(op.outputs, results, strict=True)]
    return None


def _cast_back(build: Builder, data: Data, to: DType) -> Data:
    """The maximum of no integers is the lowest one, which stands for false."""
    return build.Greater(data, 0) if to is dtypes.BOOL and data.dtype is not to else cast(build, data, to)
