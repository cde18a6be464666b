"""Convolutions and pools that were given a spatial axis of size 1, because their framework lacks the 1-D op."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops import families
from mo.ops.operands import shape
from mo.ops.shapes.convolution import Window
from mo.transform import Builder, rule


@rule(*families.RESHAPES)
def drop_unit_spatial_axis(squeeze: Op, build: Builder) -> Data | None:
    """A Conv or pool whose axis of size 1 is squeezed away again is the op with one dimension fewer."""
    op = squeeze.inputs[0].made_by("Conv", "ConvTranspose", "MaxPool", "AveragePool")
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
    if not source.made_by(*families.RESHAPES, "Transpose") or not all(each.is_constant for each in op.inputs[1:]):
        return None
    operands = [build.Squeeze(data, [2 + axis]) if index < 2 else data for index, data in enumerate(op.inputs)]
    per_axis = {
        name: [item for index, item in enumerate(values) if index % count != axis]
        for name in ("kernel_shape", "strides", "dilations", "pads", "output_padding")
        if (values := op.get(name))
    }
    return build.copy(op, operands, **per_axis)[0]
