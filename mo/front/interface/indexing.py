"""`[index]` in `--output`: a Slice or Gather at the interface, which `select_before_computing` then moves up.

An embedder's pooling is part of the index too: a mean over an axis, and normalization along another.
"""

from __future__ import annotations

from dataclasses import replace
from types import EllipsisType

from mo.errors import UsageError
from mo.front.interface.pooling import averaged, normalized
from mo.graph import Data, Graph, Output, dims
from mo.ops.inference import infer_graph
from mo.options.outputs import Index, IndexItem, Mean, Normalize
from mo.transform import Builder, Context, graph_transform

_END = 2**63 - 1


@graph_transform()
def index_outputs(graph: Graph, context: Context) -> None:
    """Keep only the part of an output that its index in --output selects, and pool it if the index says so."""
    indices = context.interface.output_indices
    if not indices:
        return
    if context.options.nms:
        raise UsageError("--nms reads whole outputs, so --output can have no index\n  Leave out the brackets.")
    infer_graph(graph)
    for output in graph.outputs:
        if output.name in indices:
            _index_output(output, indices[output.name], context.builder(output))


def _index_output(output: Output, index: Index, build: Builder) -> None:
    data = output.data
    if data.container is not None or any(each.name == output.name for each in output.graph.inputs):
        raise UsageError(f"--output: '{output.name}' is also an input, or is no tensor, so it can have no index")
    items = _by_axis(index)
    _check_against_shape(output, items)
    part = data
    for axis, item in reversed(items.items()):  # a mask needs the axes before its own whole
        if isinstance(item, Mean):
            part = averaged(build, part, axis, item.mask, output.name)
    for axis, item in items.items():
        if isinstance(item, slice) and item != slice(None):
            part = _sliced(build, part, axis, item)
    # An integer or a mean drops its axis, so the axes furthest from the end that they are counted from go first.
    dropped = sorted((axis for axis, item in items.items() if isinstance(item, int | Mean)), key=abs, reverse=True)
    for axis in dropped:
        if isinstance(items[axis], Mean):
            part = build.Squeeze(part, [axis])
        else:
            part = build.Gather(part, items[axis], axis=axis)
    for axis, item in items.items():
        if isinstance(item, Normalize):
            part = normalized(build, part, _without(dropped, axis), output.name)
    if part is data:
        return
    if data.name == output.name:  # which now belongs to the part
        data.name = f"{output.name}/whole"
    part.name = output.name
    output.port = replace(output.port, shape=None, proto=None)
    output.graph.set_inputs(output, [part])


def _without(dropped: list[int], axis: int) -> int:
    """Where an axis is once others are gone. It is counted from the same end as before."""
    if axis < 0:
        return axis + sum(axis < other < 0 for other in dropped)
    return axis - sum(0 <= other < axis for other in dropped)


def _by_axis(index: Index) -> dict[int, IndexItem]:
    """The axes after an ellipsis are counted from the end, so the rank need not be known."""
    items: dict[int, IndexItem] = {}
    offset = 0
    for position, item in enumerate(index):
        if isinstance(item, EllipsisType):
            offset = len(index)
        else:
            items[position - offset] = item
    return items


def _check_against_shape(output: Output, items: dict[int, IndexItem]) -> None:
    sizes = output.data.shape
    if sizes is None:
        return
    start = f"--output: '{output.name}' is {dims.show(sizes)}"
    if len(items) > len(sizes):
        raise UsageError(f"{start}, but its index has {len(items)} axes")
    for axis, item in items.items():
        size = sizes[axis]
        if isinstance(item, slice):
            if isinstance(size, int) and size and not range(size)[item]:
                raise UsageError(f"{start}, so its slice takes nothing of axis {axis % len(sizes)}")
        elif isinstance(item, int) and not -(longest := min(dims.bounds(size)[1], _END)) <= item < longest:
            raise UsageError(f"{start}, so the index {item} is beyond axis {axis % len(sizes)}")


def _sliced(build: Builder, data: Data, axis: int, item: slice) -> Data:
    start, stop, step = item.start, item.stop, item.step or 1
    if step < 0:
        # ONNX and NumPy clamp a backward slice differently, and agree on a forward one of the reversed axis.
        data = build.Slice(data, [-1], [-_END], [axis], [-1])
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
    bounds = (start or 0, _END if stop is None else stop, abs(step))
    start, stop, step = (max(-_END, min(bound, _END)) for bound in bounds)
    return build.Slice(data, [start], [stop], [axis], None if step == 1 else [step])
