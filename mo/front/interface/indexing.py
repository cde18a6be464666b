"""`[index]` in `--output`: a Slice or Gather at the interface, which `select_before_computing` then moves up."""

from __future__ import annotations

from dataclasses import replace

from mo.errors import UsageError
from mo.graph import Data, Graph, Output, dims
from mo.ops.inference import infer_graph
from mo.options.outputs import Index
from mo.transform import Builder, Context, graph_transform

_END = 2**63 - 1


@graph_transform()
def index_outputs(graph: Graph, context: Context) -> None:
    """Keep only the part of an output that its index in --output selects."""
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
    for axis, item in items.items():
        if isinstance(item, slice) and item != slice(None):
            part = _sliced(build, part, axis, item)
    # An integer drops its axis, so the axes furthest from the end that they are counted from go first.
    for axis in sorted(items, key=abs, reverse=True):
        if isinstance(items[axis], int):
            part = build.Gather(part, items[axis], axis=axis)
    if part is data:
        return
    if data.name == output.name:  # which now belongs to the part
        data.name = f"{output.name}/whole"
    part.name = output.name
    output.port = replace(output.port, shape=None, proto=None)
    output.graph.set_inputs(output, [part])


def _by_axis(index: Index) -> dict[int, int | slice]:
    """The axes after an ellipsis are counted from the end, so the rank need not be known."""
    items: dict[int, int | slice] = {}
    offset = 0
    for position, item in enumerate(index):
        if isinstance(item, int | slice):
            items[position - offset] = item
        else:
            offset = len(index)
    return items


def _check_against_shape(output: Output, items: dict[int, int | slice]) -> None:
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
        elif not -dims.bounds(size)[1] <= item < dims.bounds(size)[1] or abs(item) > _END:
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
