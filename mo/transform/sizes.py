"""From symbolic dims back to ops. Each function raises `Unknown` if no tensor in reach has the dims that it needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mo.graph import Data, Dim, Shape, dims, dtypes
from mo.ops.operands import Unknown

if TYPE_CHECKING:
    from mo.transform.builder import Builder


def constant_target(source: Shape | None, result: Shape) -> list[int] | None:
    """A Reshape target of numbers, 0 and -1 that always turns `source` into `result`, if there is one."""
    target = []
    for axis, size in enumerate(result):
        if isinstance(size, int) and size > 0:
            target.append(size)
        else:
            target.append(0 if source is not None and axis < len(source) and source[axis] == size else -1)
    if target.count(-1) > 1:
        return None
    # A runtime cannot work out the -1 when the other sizes multiply to zero.
    if -1 in target and not all(
        dims.at_least(size, 1) for size, entry in zip(result, target, strict=True) if not entry
    ):
        return None
    return target


def reshape(build: Builder, data: Data, shape: Shape, near: Sequence[Data] = ()) -> Data:
    if data.shape == shape:
        return data
    if data.tensor is not None and (fixed := dims.static(shape)) is not None:
        return build.constant(data.tensor.reshaped(fixed))
    result = reshape_by_constants(build, data, shape)
    if result is None:
        target = vector(build, shape, [data, *near])
        result = build.Reshape(data, target, allowzero=1 if _zero_would_copy(data.shape, shape) else None)
    result.shape = shape
    return result


def reshape_by_constants(build: Builder, data: Data, shape: Shape) -> Data | None:
    """One op with constant arguments that gives `data` this shape, if there is one."""
    if (target := constant_target(data.shape, shape)) is not None:
        return build.Reshape(data, target)
    if data.shape is None:
        return None
    if (added := _extra_ones(shape, data.shape)) is not None:
        return build.Unsqueeze(data, added)
    if (removed := _extra_ones(data.shape, shape)) is not None:
        return build.Squeeze(data, removed)
    for axis in range(len(data.shape) + 1):
        if shape == (dims.product(data.shape[:axis]), dims.product(data.shape[axis:])):
            return build.Flatten(data, axis=axis)
    return None


def _extra_ones(longer: Shape, shorter: Shape) -> list[int] | None:
    extra: list[int] = []
    for axis, size in enumerate(longer):
        if axis - len(extra) >= len(shorter) or shorter[axis - len(extra)] != size:
            if size != 1:
                return None
            extra.append(axis)
    return extra if extra and len(longer) - len(extra) == len(shorter) else None


def _zero_would_copy(source: Shape | None, result: Shape) -> bool:
    """Whether an entry of the target may be 0 while the input's size at that axis is not."""
    return not all(
        dims.at_least(size, 1) or (source and axis < len(source) and dims.exact_divide(source[axis], size) is not None)
        for axis, size in enumerate(result)
    )


def vector(build: Builder, values: Sequence[Dim], near: Sequence[Data] = ()) -> Data:
    tensors = [data for data in (*near, *build.graph.model.graph.inputs) if data.shape]
    parts, remaining = [], tuple(values)
    while remaining:
        numbers = next((at for at, size in enumerate(remaining) if not isinstance(size, int)), len(remaining))
        part, used = (build.constant(remaining[:numbers]), numbers) if numbers else _leading(build, remaining, tensors)
        parts.append(part)
        remaining = remaining[used:]
    if not parts:
        return build.constant([], dtypes.INT64)
    return parts[0] if len(parts) == 1 else build.Concat(*parts, axis=0)


def _leading(build: Builder, values: Shape, tensors: Sequence[Data]) -> tuple[Data, int]:
    """A vector of as many of the first `values` as one tensor's shape holds, and their count."""

    def held(data: Data) -> int:
        return next((at for at, size in enumerate(values) if size not in (data.shape or ())), len(values))

    best = max(tensors, key=held, default=None)
    if best is None or best.shape is None or not (count := held(best)):
        return _computed(build, values[0], tensors), 1
    whole = build.Shape(best)
    if values[:count] == best.shape:
        return whole, count
    return build.Gather(whole, [best.shape.index(size) for size in values[:count]], axis=0), count


def _computed(build: Builder, size: Dim, tensors: Sequence[Data]) -> Data:
    def one(value: Dim) -> Data:
        return vector(build, [value], tensors)

    assert not isinstance(size, int)
    atom = size.atom
    if isinstance(atom, dims.Symbol):
        raise Unknown
    if atom is None:
        (monomial, factor), *others = sorted(size.terms.items(), key=lambda term: not term[0])
        term = dims.from_terms({monomial: factor})
        if others:
            return build.Add(one(term), one(size - term))
        last = factor if factor != 1 else dims.from_atom(monomial[-1])
        return build.Mul(one(term // last), one(last))
    if atom.kind == "div" and all(dims.at_least(arg, 0) for arg in atom.args):  # Div rounds toward zero
        return build.Div(*map(one, atom.args))
    if atom.kind in ("min", "max") and (build.context.target_opset or 12) >= 12:  # they take integers from then on
        return functools.reduce(build.Min if atom.kind == "min" else build.Max, map(one, atom.args))
    raise Unknown
