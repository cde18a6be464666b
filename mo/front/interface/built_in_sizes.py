"""Whether a model has the sizes that it was exported for built in, so that an input cannot be given others.

Verification cannot tell, since the source is wrong in the same way at the new sizes. So a copy of the graph is inferred
at the old sizes and at the new, and the two sets of shapes are compared.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from mo.errors import ShapeError
from mo.front.interface.batch.setting import fold_small_constants
from mo.graph import Data, Graph, Op, Shape, dims
from mo.graph.copying import copied
from mo.graph.facts import Facts
from mo.ops.axes import Labelling
from mo.ops.inference import infer_graph
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, record_of
from mo.options.shapes import Range, Size, Sizes
from mo.transform import Context
from mo.transform.interface import batch_axis

StaticShapes: TypeAlias = dict[Data, tuple[int, ...]]


class _ResizedAxis(NamedTuple):
    """An axis of an input that was fixed, and is given another size or a range."""

    data: Data
    axis: int
    old: int
    new: Size


class _FlattenedGrid(NamedTuple):
    """A height and a width that were flattened into one axis, as strides along that axis."""

    cell: int  # from one cell to the next
    extent: int  # from one whole grid to the next


Grids: TypeAlias = dict[int, _FlattenedGrid]
"""By axis, the grids that have as many cells as before but another row length, as when 480x640 becomes 640x480.
Their shapes fit either way, so shape inference alone finds no conflict."""


def find_built_in_size(graph: Graph, requested: Mapping[Data, Sizes], context: Context) -> str | None:
    """What ties the model to the old sizes, if anything does. Call this before the new ones are declared."""
    resized = list(_resized_axes(requested, context))
    if not resized:
        return None
    model, copy_of = copied(graph.model)
    exported = {copy_of[x]: _shape_for_one_sample(x, context) for x in graph.inputs if x.port and x.port.shape}
    try:
        _infer_static_shapes(model.graph, exported)
        fold_small_constants(model.graph)
        old = _infer_static_shapes(model.graph, exported)
    except ShapeError:  # the declared sizes are stale, so nothing can be learned from them
        return None
    reasons = []
    for trial in _trial_sizes(resized):
        shapes = {data: list(shape) for data, shape in exported.items()}
        for each, size in zip(resized, trial, strict=True):
            shapes[copy_of[each.data]][each.axis] = size
        try:
            new = _infer_static_shapes(model.graph, {data: tuple(shape) for data, shape in shapes.items()})
            reason = _ShapeComparison(model.graph, old, new).first_conflict()
        except ShapeError as error:
            reason = str(error).partition("\n")[0]
        if reason is None:
            return None
        first = resized[0].data
        reasons.append(f"with '{first.name}' at {dims.show(shapes[copy_of[first]])}, {reason}")
    return reasons[0]


def _resized_axes(requested: Mapping[Data, Sizes], context: Context) -> Iterator[_ResizedAxis]:
    """A batch of 1 is left out, since Reshapes are rewritten to take another."""
    for data, sizes in requested.items():
        if data.shape is None or len(data.shape) != len(sizes):
            continue
        for axis, (old, new) in enumerate(zip(data.shape, sizes, strict=True)):
            if isinstance(old, int) and old > 0 and old != new and (old, axis) != (1, batch_axis(data, context)):
                yield _ResizedAxis(data, axis, old, new)


def _shape_for_one_sample(data: Data, context: Context) -> Shape:
    batch = batch_axis(data, context)
    return tuple(1 if at == batch and not isinstance(size, int) else size for at, size in enumerate(data.shape or ()))


def _trial_sizes(resized: list[_ResizedAxis]) -> list[tuple[int, ...]]:
    """Sizes to stand for the ranges. A model may need multiples of its stride, so it passes if any of them fits."""

    def choices(old: int, new: Size) -> list[int]:
        if not isinstance(new, Range):
            return [new] * 5
        sizes = [2 * old, old // 2, old + 32, new.low, new.high]
        return [int(size) if 0 < size < math.inf and size != old else 2 * old for size in sizes]

    return list(dict.fromkeys(zip(*(choices(each.old, each.new) for each in resized), strict=True)))


def _infer_static_shapes(graph: Graph, inputs: Mapping[Data, Shape]) -> StaticShapes:
    graph.model.facts = Facts()
    for data, shape in inputs.items():
        assert data.port is not None
        graph.declare_input(data, replace(data.port, shape=shape))
    infer_graph(graph)
    tensors = (data for op in graph.ops for data in (*op.inputs, *op.outputs))
    return {data: sizes for data in tensors if (sizes := dims.static(data.shape)) is not None and 0 not in sizes}


def _strides(shape: tuple[int, ...]) -> list[int]:
    """The number of elements from each axis on, and a last 1."""
    return [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]


class _ShapeComparison:
    """One walk over a graph whose shapes fit both the old sizes and the new."""

    def __init__(self, graph: Graph, old: StaticShapes, new: StaticShapes) -> None:
        self.graph = graph
        self.old = old
        self.new = new
        self.known = {data for data in old if data in new and len(old[data]) == len(new[data])}
        self.grids: dict[Data, Grids] = {}
        self.from_inputs = {data for data in graph.inputs if not (data.port and data.port.default)}

    def first_conflict(self) -> str | None:
        for op in self.graph.ops:
            if self.from_inputs.isdisjoint(op.reads):
                continue
            self.from_inputs.update(op.outputs)
            if has_trait(op, Trait.RESHAPE):
                if self.known.issuperset((op.inputs[0], op.output)) and not self._reshapes_alike(op):
                    source, result = dims.show(op.inputs[0].shape), dims.show(op.output.shape)
                    return f"{op} would mix up the axes of {source} to make {result}"
            elif any(self.grids.get(data) for data in op.inputs) and (table := self._propagate_grids(op)):
                return f"{op} would read '{table.name}', which has a value for each cell of the old grid"
        return None

    def _reshapes_alike(self, op: Op) -> bool:
        return self._keeps_boundaries(op.inputs[0], op.output) and self._keeps_grids(op.inputs[0], op.output)

    def _keeps_boundaries(self, source: Data, result: Data) -> bool:
        """Whether the axis boundaries that the Reshape kept at the old sizes are kept at the new.

        If not, a -1 in its target has absorbed the change.
        """
        before = list(zip(_strides(self.old[source]), _strides(self.new[source]), strict=True))
        after = list(zip(_strides(self.old[result]), _strides(self.new[result]), strict=True))
        if len(self.old[result]) > 1 and self.old[result][0] == 1:
            del after[0]  # or rows that spill into the batch would pass
        shared = {old for old, _ in before} & {old for old, _ in after}
        return shared == {old for old, _ in set(before) & set(after)}

    def _keeps_grids(self, source: Data, result: Data) -> bool:
        """Note which axis each grid goes to. False if one is cut into rows of the old length."""
        old, new = _strides(self.old[result]), _strides(self.new[result])
        found = self.grids[result] = {}
        for cell, extent in self._grid_strides(source):
            cuts = [axis for axis, stride in enumerate(new) if cell < stride < extent]
            if cuts and all(old[axis] == new[axis] for axis in cuts):
                return False
            for axis, size in enumerate(self.new[result]):
                if new[axis + 1] <= cell and extent <= new[axis] and size == self.old[result][axis]:
                    found[axis] = _FlattenedGrid(cell // new[axis + 1], extent // new[axis + 1])
        return True

    def _grid_strides(self, data: Data) -> Iterator[_FlattenedGrid]:
        """The grids in `data`, with strides in elements: those flattened earlier, and one not yet flattened."""
        old = self.old[data]
        new = self.new[data]
        strides = _strides(new)
        for axis, grid in self.grids.get(data, {}).items():
            yield _FlattenedGrid(grid.cell * strides[axis + 1], grid.extent * strides[axis + 1])
        changed = [axis for axis in range(len(new)) if old[axis] != new[axis]]
        if changed and math.prod(old) == math.prod(new):
            yield _FlattenedGrid(strides[changed[-1] + 1], strides[changed[0]])

    def _propagate_grids(self, op: Op) -> Data | None:
        """Pass the operands' grids on to the results. Return any constant that the op lays over a grid."""
        first = op.inputs[0]
        is_dense = op.type in ("MatMul", "Gemm") and not op.get("transA") and op.inputs[1] not in self.from_inputs
        if is_dense and len(first.shape or ()) - 1 in self.grids.get(first, {}):
            return op.inputs[1]
        labelling = _labelling(op)
        operands = list(zip(op.inputs, labelling.inputs, strict=False))
        by_label = {}  # the grid on the axes of each label, and their size
        for data, labels in operands:
            for axis, grid in self.grids.get(data, {}).items():
                if axis < len(labels) and labels[axis] is not None:
                    by_label[labels[axis]] = grid, self.new[data][axis]
        for data, labels in operands:
            is_table = data not in self.from_inputs and has_trait(op, Trait.BROADCASTING)
            if is_table and any(label in by_label and _varies_along(data, axis) for axis, label in enumerate(labels)):
                return data
        for data, labels in zip(op.outputs, labelling.outputs, strict=False):
            self.grids[data] = {}
            for axis, label in enumerate(labels):
                if label in by_label and data in self.known and self.new[data][axis] > 1:
                    grid, operand_size = by_label[label]
                    size = self.new[data][axis]
                    if size != operand_size:  # as after a Concat of pyramid levels
                        grid = _FlattenedGrid(1, size)
                    self.grids[data][axis] = grid
        return None


def _labelling(op: Op) -> Labelling:
    with contextlib.suppress(Unknown):
        if axes := record_of(op).axes:
            return axes.labels(op)
    return Labelling([], [])


def _varies_along(constant: Data, axis: int) -> bool:
    if constant.shape is None or constant.shape[axis] == 1 or constant.made_by("ConstantOfShape"):
        return False
    values = constant.value
    return values is None or bool((values != values.take([0], axis)).any())
