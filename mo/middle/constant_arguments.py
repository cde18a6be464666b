"""Replace shapes, bounds and sizes that are computed at run time by equivalent constants."""

from __future__ import annotations

from mo.graph import Data, Dim, Op, dims, dtypes
from mo.ops.operands import Unknown, elements, known_elements, listed_axes, shape
from mo.ops.symbolic import is_exact_in
from mo.transform import Builder, rule
from mo.transform.sizes import reshape_by_constants

_TO_THE_END = 2**63 - 1


@rule("Reshape")
def constant_reshape_target(op: Op, build: Builder) -> Data | None:
    """Write a computed Reshape target as a constant with 0 and -1, where that is provably the same."""
    x, target = op.inputs
    if target.is_constant:
        # With no 0 in the target `allowzero` has no effect, and older opsets lack it.
        return build.Reshape(x, target) if op["allowzero"] and 0 not in (target.ints or ()) else None
    entries = list(elements(target))
    for axis, size in enumerate((x.shape or ())[: len(entries)]):
        if entries[axis] == size:
            entries[axis] = 0  # copies the input's size
    needs_allowzero = op["allowzero"] and (0 in elements(target) or (-1 in entries and x.may_be_empty))
    if all(isinstance(entry, int) for entry in entries) and not needs_allowzero:
        return build.Reshape(x, entries)
    return reshape_by_constants(build, x, shape(op.output))


@rule("Expand")
def constant_expand_target(op: Op, build: Builder) -> Data | None:
    """An Expand need only be told the sizes that it changes, and one that only adds axes is an Unsqueeze."""
    x = op.inputs[0]
    result = shape(op.output)
    padded = (1,) * (len(result) - len(shape(x))) + shape(x)
    if padded == result:
        return build.Unsqueeze(x, list(range(len(result) - len(shape(x))))) if x.rank != len(result) else x
    target = dims.static(tuple(1 if old == new else new for old, new in zip(padded, result, strict=True)))
    return None if op.inputs[1].is_constant or target is None else build.Expand(x, list(target))


@rule("Slice")
def constant_slice_bounds(op: Op, build: Builder) -> Data | None:
    """Count a Slice's computed bounds from the end of the axis, where that makes them constant."""
    x, starts, ends = op.inputs[:3]
    if (starts.is_constant and ends.is_constant) or (op.input(4) and op.inputs[4].uniform_value != 1):
        return None
    axes = known_elements(op.inputs[3]) if op.input(3) else range(len(elements(starts)))
    sizes = [shape(x)[axis] for axis in axes if isinstance(axis, int)]
    if len(sizes) != len(axes):
        return None
    bounds = [
        [_constant_bound(*pair) for pair in zip(known_elements(each), sizes, strict=True)] for each in (starts, ends)
    ]
    return build.Slice(x, *bounds, list(axes))


def _constant_bound(position: Dim, size: Dim) -> int:
    if isinstance(position, int):
        return position
    if dims.at_least(position, size):
        return _TO_THE_END
    if isinstance(from_end := position - size, int) and dims.at_least(position, 0):
        return from_end
    raise Unknown


@rule("Resize")
def constant_resize_scales(op: Op, build: Builder) -> Data | None:
    """Computed sizes that are whole multiples of the input's become scales. Other ratios would sample elsewhere."""
    x = op.inputs[0]
    sizes = op.input(3)
    if sizes is None or sizes.is_constant or op["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return None
    pairs = [(shape(x)[axis], shape(op.output)[axis]) for axis in listed_axes(op, op.get("axes"))]
    scales = [1 if old == new else dims.exact_divide(new, old) for old, new in pairs]
    if not all(isinstance(scale, int) and scale > 0 for scale in scales):
        return None
    if not all(old == new or is_exact_in(dtypes.FLOAT32, new) for old, new in pairs):  # runtimes scale in float32
        return None
    return build.copy(op, [x, None, [float(scale) for scale in scales if isinstance(scale, int)]])[0]
