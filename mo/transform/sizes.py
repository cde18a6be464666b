"""From symbolic dims back to ops. Each function raises `Unknown` if no tensor in reach has the dims that it needs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mo.graph import Data, Dim, Op, Shape, dims, dtypes
from mo.ops.operands import Unknown
from mo.transform.capabilities import Feature

if TYPE_CHECKING:
    from mo.transform.builder import Builder

_MAX_SIZE_OPS = 64  # how far back a target is searched for the tensors whose sizes it holds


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
    """The axes of size 1 that `longer` has beyond `shorter`, if the two differ in nothing else."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        if axis - len(extra) >= len(shorter) or shorter[axis - len(extra)] != size:
            if size != 1:
                return None
            extra.append(axis)
    return extra if extra and len(longer) - len(extra) == len(shorter) else None


def zero_would_copy(source: Shape | None, result: Shape) -> bool:
    """Whether an entry of the target may be 0 while the input's size at that axis is not."""
    return not all(
        dims.at_least(size, 1) or (source and axis < len(source) and dims.exact_divide(source[axis], size) is not None)
        for axis, size in enumerate(result)
    )


class DimMaterializer:
    """Computes dims from the shapes of the tensors that it was offered, the earliest first, and each only once."""

    def __init__(self, tensors: Iterable[Data]) -> None:
        self._with_dim: dict[Dim, Data] = {}
        self._with_shape: dict[Shape, Data] = {}
        self._made: dict[Shape, Data] = {}
        for data in tensors:
            self.offer(data)

    def offer(self, data: Data) -> None:
        if data.shape:
            self._with_shape.setdefault(data.shape, data)
            for size in data.shape:
                self._with_dim.setdefault(size, data)

    def vector(self, build: Builder, values: Shape) -> Data:
        if (fixed := dims.static(values)) is not None:
            return build.constant(list(fixed), dtypes.INT64)
        if values not in self._made:
            self._made[values] = self._make(build, values)
        return self._made[values]

    def scalar(self, build: Builder, size: Dim) -> Data:
        if (source := self._with_dim.get(size)) is None or not source.shape:
            return build.Squeeze(self.vector(build, (size,)), [0])
        return build.Gather(self.vector(build, source.shape), source.shape.index(size), axis=0)

    def _make(self, build: Builder, values: Shape) -> Data:
        if values in self._with_shape:
            return build.Shape(self._with_shape[values])
        source_shape = self._source_shape(values[0])
        if all(size in source_shape for size in values):
            return build.Gather(self.vector(build, source_shape), [source_shape.index(size) for size in values], axis=0)
        if len(values) == 1:
            return self._computed(build, values[0])
        runs: list[list[Dim]] = []
        for size in values:
            if runs and self._share_a_source(runs[-1][0], size):
                runs[-1].append(size)
            else:
                runs.append([size])
        return build.Concat(*(self.vector(build, tuple(run)) for run in runs), axis=0)

    def _share_a_source(self, first: Dim, size: Dim) -> bool:
        """Whether both are constants, or `size` can be read from the same shape as `first`."""
        if isinstance(size, int):
            return isinstance(first, int)
        return size in self._source_shape(first)

    def _source_shape(self, size: Dim) -> Shape:
        """The shape from which a symbolic `size` is read."""
        return () if isinstance(size, int) or size not in self._with_dim else self._with_dim[size].shape or ()

    def _computed(self, build: Builder, size: Dim) -> Data:
        def one(value: Dim) -> Data:
            return self.vector(build, (value,))

        assert not isinstance(size, int)
        atom = size.atom
        if isinstance(atom, dims.Symbol):
            raise Unknown
        if atom is None:
            (monomial, factor), *others = sorted(size.terms.items(), key=lambda term: (bool(term[0]), term[1]))
            term = dims.from_terms({monomial: factor})
            if others:
                return build.Sub(one(size - term), one(-term)) if factor < 0 else build.Add(one(size - term), one(term))
            last = factor if factor != 1 else dims.from_atom(monomial[-1])
            return build.Mul(one(term // last), one(last))
        if atom.kind == "div" and all(dims.at_least(arg, 0) for arg in atom.args):  # Div rounds toward zero
            return build.Div(*map(one, atom.args))
        if atom.kind in ("min", "max") and build.context.target.supports(Feature.INTEGER_MIN_MAX):
            return functools.reduce(build.Min if atom.kind == "min" else build.Max, map(one, atom.args))
        raise Unknown


def shape_sources(op: Op) -> list[Data]:
    """The tensors from whose shapes a Reshape's target is computed."""
    found = []
    pending = list(op.inputs[1:])
    for data in itertools.islice(pending, _MAX_SIZE_OPS):
        if data.made_by("Shape") and data.producer:
            found.append(data.producer.inputs[0])
        elif data.producer is not None and data.symbolic is not None:
            pending += data.producer.inputs
    return found
