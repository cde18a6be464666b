"""Finding the cache that keys or values come from, and keeping the rest of the graph from reading its buffer."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import mo

from ..common import RESHAPES, shape
from .shapes import permutation

GROUP_QUERY_ATTENTION = "com.microsoft::GroupQueryAttention"
_MAX_OPS = 8  # between a cache and the attention that reads it


class Cache(NamedTuple):
    """`present` is `past` and then `new`. Each is [batch, heads, tokens, head size]."""

    past: mo.Data
    new: mo.Data
    present: mo.Data


def comes_from_cache(data: mo.Data) -> bool:
    """A quick look, which spares other attention the full one."""
    for _ in range(_MAX_OPS):
        if (op := data.producer) is None or not op.inputs:
            return False
        if op.type == "Concat" and op.inputs[0] in op.graph.inputs:
            return True
        data = op.inputs[0]
    return False


def cache_of(data: mo.Data) -> Cache:
    """`data` must be a past with the new tokens appended."""
    present = _before_idle_moves(data)
    concat = present.made_by("Concat")
    if concat is None or len(concat.inputs) != 2 or present.rank != 4 or concat["axis"] not in (2, -2):
        raise mo.Unknown("its keys and values are not a past with the new tokens appended")
    return Cache(concat.inputs[0], concat.inputs[1], present)


def _before_idle_moves(data: mo.Data) -> mo.Data:
    """The tensor before any Transposes and reshapes that cancel. The rule that asks may just have made them."""
    earliest = earlier = _before_idle_transposes(data)
    while op := earlier.made_by(*RESHAPES):
        earlier = _before_idle_transposes(op.inputs[0])
        if earlier.shape == data.shape:
            earliest = earlier
    return earliest


def _before_idle_transposes(data: mo.Data) -> mo.Data:
    earlier = data
    unmoved = order = tuple(range(len(shape(data))))
    while op := earlier.made_by("Transpose"):
        earlier, order = op.inputs[0], tuple(permutation(op)[axis] for axis in order)
        if order == unmoved:
            data = earlier
    return data


def require_private(build: mo.Builder, cache: Cache, attention: Collection[mo.Op]) -> None:
    """Only the ops of `attention` may read the cache, as any other would see the unused end of a shared buffer."""

    def readers(data: mo.Data) -> list[mo.Op]:
        return [op for op in data.users if op.type != "Shape" and op not in build.made and op not in attention]

    def leads_only_to_attention(op: mo.Op, depth: int) -> bool:
        if len(op.outputs) != 1 or depth > _MAX_OPS:
            return False
        return all(leads_only_to_attention(reader, depth + 1) for reader in readers(op.output))

    graph = build.context.main_graph
    if build.graph is not graph or cache.past not in graph.inputs:
        raise mo.Unknown("its past is not an input of the model")
    if not any(output.data is cache.present for output in graph.outputs):
        raise mo.Unknown("the model does not return its keys and values")
    others = [op for op in readers(cache.present) if op.outputs and not leads_only_to_attention(op, 1)]
    others += [op for op in readers(cache.past) if op is not cache.present.producer]
    if others:
        raise mo.Unknown(f"{others[0]} reads its cache too")


def inputs_beside_caches(graph: mo.Graph) -> list[mo.Data]:
    """Token ids, masks and positions, whose sizes are true also when the caches are longer than what they hold."""
    return [data for data in graph.inputs if data.rank in (1, 2, 3) or (data.rank == 4 and not _is_past(data))]


def _is_past(data: mo.Data) -> bool:
    return any(
        (op.type == "Concat" and op.inputs[0] is data)
        or (op.type == GROUP_QUERY_ATTENTION and data in op.inputs[3:5])
        or (op.type == "Attention" and data in op.inputs[4:6])
        for op in data.users
    )


@mo.graph_transform(phase="back", after="lower_to_opset", before="require_opset")
def measure_cache_by_mask(graph: mo.Graph, context: mo.Context) -> None:
    """Read the length of a GroupQueryAttention's past from the mask, as a shared buffer is longer than the past.

    That comes last, since other transforms read a size from whichever input has it.
    """
    attentions = [op for op in graph.ops if op.type == GROUP_QUERY_ATTENTION and op.input(3)]
    if not attentions:
        return
    others = inputs_beside_caches(graph)
    known_sizes = {size for data in others for size in shape(data)}
    for op in attentions:
        if op.inputs[0].rank != 3 or op.inputs[3].rank != 4:
            continue
        tokens, past = shape(op.inputs[0])[1], shape(op.inputs[3])[2]
        if isinstance(past, int) or past + tokens not in known_sizes:
            continue
        for reader in list(_shape_readers([*op.inputs[3:5], *op.outputs[1:3]], {past, past + tokens})):
            build = context.builder(reader)
            near = [*others, op.inputs[0]] if tokens not in known_sizes else others
            sizes = shape(reader.inputs[0])[reader["start"] : reader.get("end")]
            parts = [
                build.Sub(build.sizes([past + tokens], near), build.sizes([tokens], near))
                if size == past
                else build.sizes([size], near)
                for size in sizes
            ]
            build.replace(reader.output, build.Concat(*parts, axis=0))
            build.finish()


def _shape_readers(buffers: list[mo.Data], lengths: set[mo.Dim]) -> Iterator[mo.Op]:
    """The Shape ops that read these tensors, or others that take their length from them."""
    for data in buffers:
        for op in data.users:
            if op.type == "Shape":
                yield op
            elif op.type != GROUP_QUERY_ATTENTION:
                buffers += [x for x in op.outputs if x not in buffers and not lengths.isdisjoint(x.shape or ())]
