"""Convolutions and pools that were given a spatial axis of size 1, because their framework lacks the 1-D op."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops import families
from mo.ops.families.windows import Window
from mo.ops.operands import shape
from mo.transform import Builder, rule

_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
_THERE_AND_BACK = (0, 3, 1, 2), (0, 2, 3, 1)


@rule(*families.RESHAPES)
def drop_unit_spatial_axis(squeeze: Op, build: Builder) -> Data | None:
    """A Conv or pool whose axis of size 1 is squeezed away again is the op with one dimension fewer."""
    op = squeeze.inputs[0].made_by(*_WINDOWED)
    if op is None or len(op.outputs) > 1 or not op.output.sole_user or op.get("output_shape"):
        return None
    window, x, result = Window.of(op), shape(op.inputs[0]), shape(op.output)
    count = len(window.kernel)
    for axis in range(count if count > 1 else 0):
        is_unit = x[2 + axis] == result[2 + axis] == window.kernel[axis] == 1 and not window.padding(axis)
        if is_unit and squeeze.output.shape == result[: 2 + axis] + result[3 + axis :]:
            break
    else:
        return None
    source = op.inputs[0]
    goes_on = source.made_by(*families.RESHAPES, "Transpose") or (source.made_by("Conv") and source.sole_user)
    if not goes_on or not all(each.is_constant for each in op.inputs[1:]):
        return None
    operands = [build.Squeeze(data, [2 + axis]) if index < 2 else data for index, data in enumerate(op.inputs)]
    per_axis = {
        name: [item for index, item in enumerate(values) if index % count != axis]
        for name in ("kernel_shape", "strides", "dilations", "pads", "output_padding")
        if (values := op.get(name))
    }
    return build.copy(op, operands, **per_axis)[0]


@rule(*families.RESHAPES)
def squeeze_before_transposing(squeeze: Op, build: Builder) -> Data | None:
    """The axis of size 1 is dropped next to the Conv or pool, inside the Transposes of a channels-last model."""
    last = squeeze.inputs[0].made_by("Transpose")
    op = last.inputs[0].made_by(*_WINDOWED) if last and last.output.sole_user else None
    first = op.inputs[0].made_by("Transpose") if op and op.output.sole_user and len(op.outputs) == 1 else None
    unsqueeze = first.inputs[0].made_by(*families.RESHAPES) if first else None
    if not (last and op and first and unsqueeze) or (first.get("perm"), last.get("perm")) != _THERE_AND_BACK:
        return None
    for axis in (1, 2):
        pairs = ((unsqueeze.inputs[0], unsqueeze.output), (squeeze.output, squeeze.inputs[0]))
        if all((*shape(narrow)[:axis], 1, *shape(narrow)[axis:]) == wide.shape for narrow, wide in pairs):
            planes = build.Unsqueeze(build.Transpose(unsqueeze.inputs[0], perm=(0, 2, 1)), [axis + 1])
            (result,) = build.copy(op, [planes, *op.inputs[1:]])
            return build.Transpose(build.Squeeze(result, [axis + 1]), perm=(0, 2, 1))
    return None
