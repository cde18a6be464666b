"""Axes of size 1: those added to run a 1-D Conv or pool as 2-D, and those of a Squeeze without `axes`."""

from __future__ import annotations

from mo.graph import Data, Op, dims
from mo.ops import families
from mo.ops.families.windows import Window
from mo.ops.operands import known_elements, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule

_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
_TO_NCHW_AND_BACK = (0, 3, 1, 2), (0, 2, 3, 1)


@rule(*families.RESHAPES)
def drop_unit_spatial_axis(squeeze: Op, build: Builder) -> Data | None:
    """A Conv or pool whose axis of size 1 is squeezed away again is the op with one dimension fewer."""
    op = squeeze.inputs[0].made_by(*_WINDOWED)
    if op is None or len(op.outputs) > 1 or not op.output.sole_user or op.get("output_shape"):
        return None
    window = Window.of(op)
    x = shape(op.inputs[0])
    result = shape(op.output)
    count = len(window.kernel)
    if count < 2:
        return None
    for axis in range(count):
        is_unit = x[2 + axis] == result[2 + axis] == window.kernel[axis] == 1 and not window.padding(axis)
        if is_unit and squeeze.output.shape == result[: 2 + axis] + result[3 + axis :]:
            break
    else:
        return None
    source = op.inputs[0]
    squeeze_will_merge = source.made_by(*families.RESHAPES, "Transpose") or (
        source.made_by("Conv") and source.sole_user
    )
    if not squeeze_will_merge or not all(each.is_constant for each in op.inputs[1:]):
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
    if not (last and op and first and unsqueeze) or (first.get("perm"), last.get("perm")) != _TO_NCHW_AND_BACK:
        return None
    for axis in (1, 2):
        pairs = ((unsqueeze.inputs[0], unsqueeze.output), (squeeze.output, squeeze.inputs[0]))
        if all((*shape(narrow)[:axis], 1, *shape(narrow)[axis:]) == wide.shape for narrow, wide in pairs):
            planes = build.Unsqueeze(build.Transpose(unsqueeze.inputs[0], perm=(0, 2, 1)), [axis + 1])
            (result,) = build.copy(op, [planes, *op.inputs[1:]])
            return build.Transpose(build.Squeeze(result, [axis + 1]), perm=(0, 2, 1))
    return None


@rule("Squeeze")
def name_squeezed_axes(op: Op, build: Builder) -> Data | None:
    """A Squeeze without axes keeps a dim that may be 1, where its readers give the same either way."""
    sizes = shape(op.inputs[0])
    kept = [size for size in sizes if size != 1]
    maybe_unit = [at for at, size in enumerate(kept) if dims.equal(size, 1) is None]
    if op.input(1) or not maybe_unit:
        return None
    if not _readers_ignore_unit_axes(
        op.output, len(kept) if maybe_unit == [0] else None, len(kept) - 1 - maybe_unit[-1]
    ):
        return None
    units = [axis for axis, size in enumerate(sizes) if size == 1]
    return build.Squeeze(op.inputs[0], units) if units else op.inputs[0]


def _readers_ignore_unit_axes(data: Data, rank: int | None, trailing: int, depth: int = 8) -> bool:
    """Whether every reader gives the same result, with or without the axes of `data` that may have size 1.

    Give its `rank` if only the first axis may. `trailing` is the number of axes after the last one that may.
    """

    def ignores_unit_axes(user: Op) -> bool:
        if user.type == "Reshape" and user.inputs[1] is not data:
            return bool(user["allowzero"]) or _copies_no_size(user.inputs[1])
        if not user.outputs:
            return False
        others = [x for x in user.inputs if x and x is not data]
        if has_trait(user, Trait.UNARY | Trait.BROADCASTING):
            if rank is not None and any((x.rank or 0) >= rank for x in others):
                return True
            keeps_axes = all(x.rank is not None and x.rank <= trailing for x in others)
        elif user.type == "MatMul":
            keeps_axes = trailing > 0 and user.inputs[1] is not data and user.inputs[1].rank == 2
        else:
            keeps_axes = user.type in ("Softmax", "LogSoftmax") and -trailing <= user["axis"] < 0
        return keeps_axes and depth > 0 and _readers_ignore_unit_axes(user.output, rank, trailing, depth - 1)

    return all(map(ignores_unit_axes, data.users))


def _copies_no_size(target: Data) -> bool:
    """An entry of 0 in a Reshape's target copies the size of that axis."""
    return all(dims.equal(entry, 0) is False for entry in known_elements(target))
