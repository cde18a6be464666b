"""Resize and GridSample."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.nearest_pixels import takes_same_pixels
from mo.back.tensorrt.support import FLOATS, Objection, converts, too_dynamic
from mo.graph import Data, Dim, Op, Shape, dims
from mo.ops.operands import elements, shape
from mo.ops.orders import inverse, permuted

_TRANSFORMATIONS = {
    "half_pixel": "HALF_PIXEL",
    "half_pixel_symmetric": "HALF_PIXEL",  # the same, where the scale is the ratio of the lengths
    "pytorch_half_pixel": "HALF_PIXEL",
    "asymmetric": "ASYMMETRIC",
    "align_corners": "ALIGN_CORNERS",
}
_ROUNDINGS = {"round_prefer_floor": "HALF_DOWN", "round_prefer_ceil": "HALF_UP", "floor": "FLOOR", "ceil": "CEIL"}
_INNERMOST = {"nearest": 3, "linear": 3, "cubic": 2}  # how many of the last axes the layer can resize
_OUTSIDE = {"zeros": "FILL", "border": "CLAMP", "reflection": "REFLECT"}


def given_sizes(op: Op) -> Data | None:
    """None for a Resize that goes by scales."""
    return op.inputs[3] if op.input(3) and op.inputs[3].shape != (0,) else None


def _resized(op: Op, before: Shape, sizes: Any) -> list[Dim | None]:
    """The result's shape. From scales it has None where a length would be rounded."""
    after: list[Dim | None] = list(before)
    for index, axis in enumerate(op.get("axes") or range(len(before))):
        if given_sizes(op):
            after[axis] = sizes[index]
        else:
            ratio = Fraction(float(sizes[index]))
            after[axis] = dims.exact_divide(before[axis] * ratio.numerator, ratio.denominator)
    return after


def _changed_axes(before: Shape, after: Any) -> list[int]:
    """A batch or channel count that may or may not stay is taken to, if other axes change. TensorRT checks that."""
    changed = [axis for axis, size in enumerate(after) if size != before[axis]]
    doubtful = [at for at in changed if at < 2 and (after[at] is None or dims.equal(after[at], before[at]) is None)]
    return [axis for axis in changed if axis not in doubtful] if len(changed) > 2 else changed


def _check_resize(op: Op) -> Objection:
    if op["coordinate_transformation_mode"] not in _TRANSFORMATIONS:
        return f"TensorRT's Resize has no {op['coordinate_transformation_mode']}"
    if op["antialias"] and op["mode"] != "nearest":
        return "TensorRT's Resize has no antialiasing"
    if given_sizes(op) and op["keep_aspect_ratio_policy"] != "stretch":
        return "TensorRT's Resize does not keep aspect ratios"
    if not given_sizes(op) and not op.inputs[2].is_constant:
        return too_dynamic("its scales are known only at run time")
    before = shape(op.inputs[0])
    after = _resized(op, before, elements(op.inputs[3]) if given_sizes(op) else op.inputs[2].value)
    if not given_sizes(op) and None in after:
        return "TensorRT's Resize follows the ratio of the lengths, which differs from a scale that leaves a fraction"
    if len(_changed_axes(before, after)) > _INNERMOST[op["mode"]]:
        return f"TensorRT's {op['mode']} Resize works on at most {_INNERMOST[op['mode']]} axes"
    if op["mode"] == "nearest":
        rules = op["coordinate_transformation_mode"], op["nearest_mode"]
        for axis in _changed_axes(before, after):
            if (new := after[axis]) is None or not takes_same_pixels(before[axis], new, *rules):
                return "TensorRT's nearest Resize may take other pixels at these lengths"
    return None


@converts("Resize", types=FLOATS, check=_check_resize)
def resize(op: Op, net: Layers) -> Operand:
    trt, x, before = net.trt, op.inputs[0], net.shape(op.inputs[0])
    after: Any = _resized(op, before, net.elements(op.inputs[3]) if given_sizes(op) else op.inputs[2].value)
    changed, order = _changed_axes(before, after), tuple(range(len(before)))
    if changed and changed[0] < len(before) - _INNERMOST[op["mode"]]:
        order = tuple(sorted(order, key=lambda axis: axis in changed))
    after = permuted(after, order)
    transformation = op["coordinate_transformation_mode"]
    selector = trt.ResizeSelector.UPPER if transformation == "pytorch_half_pixel" else trt.ResizeSelector.FORMULA
    size: dict[str, Any] = {"shape": after} if dims.static(after) else {"inputs": {1: net.sizes(after)}}
    y = net.add(
        "resize",
        net.tensor(net.transpose(x, order)),
        **size,
        resize_mode=getattr(trt.InterpolationMode, op["mode"].upper()),
        coordinate_transformation=getattr(trt.ResizeCoordinateTransformation, _TRANSFORMATIONS[transformation]),
        selector_for_single_pixel=selector,
        nearest_rounding=getattr(trt.ResizeRoundMode, _ROUNDINGS[op["nearest_mode"]]),
        cubic_coeff=op["cubic_coeff_a"],
        exclude_outside=bool(op["exclude_outside"]),
    )
    return net.transpose(y, inverse(order))


def _check_grid_sample(op: Op) -> Objection:
    rank = len(shape(op.inputs[0]))
    if rank != 4 and (rank != 5 or op["mode"] == "cubic" or not installed_edition().has_volume_sampling):
        return "TensorRT's GridSample takes images, and on RTX volumes if it is not cubic"
    return None if op.inputs[0].dtype is op.inputs[1].dtype else "its grid and its input differ in type"


@converts("GridSample", types=FLOATS, check=_check_grid_sample)
def grid_sample(op: Op, net: Layers) -> Operand:
    return net.add(
        "grid_sample",
        *op.inputs,
        interpolation_mode=getattr(net.trt.InterpolationMode, op["mode"].upper()),
        sample_mode=getattr(net.trt.SampleMode, _OUTSIDE[op["padding_mode"]]),
        align_corners=bool(op["align_corners"]),
    )
