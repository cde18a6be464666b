"""Orthogonal rotations that prepare a transformer for --quantize, as in QuaRot and SliceGPT.

A few channels of a transformer's activations are far larger than the rest, and would take up the whole range of a
quantizer. A rotation spreads them over all channels. These transforms are exact, so the compile that is verified
against the source, which has no --quantize, repeats them (see `Context.rotated_for`).

    matrices.py     the orthogonal matrices
    streams.py      finds a residual stream, with all that writes to it and reads from it
    rewriting.py    rotates one, in the weights
    tied_tables.py  rotates an embedding table that is also the head, so that the two stay one tensor
    run_time.py     the rotations that no weight can take in, as float MatMuls
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from mo.graph import Graph, Op
from mo.middle.keep_precision import kept_by_request
from mo.quantize.layers import WeightedLayer
from mo.quantize.requantizing import RemovedQuantization
from mo.quantize.rotation.rewriting import StreamRewriter
from mo.quantize.rotation.streams import NORMS, ResidualStream, linear_layers
from mo.quantize.rotation.tied_tables import find_tied_tables, rotate_table
from mo.transform import Context, graph_transform
from mo.transform.transforms import OptionalStep

_HADAMARD = OptionalStep(
    "rotate_down_projections", "Put a blocked Hadamard transform before each down projection of a rotated stream."
)


@graph_transform()
def rotate_tied_tables(graph: Graph, context: Context) -> None:
    """With --quantize int8 or int4, rotate an embedding table that is also the head, and keep it one tensor."""
    name = rotate_tied_tables.name
    if reason := _reason_not_to_rotate(context, ("int8", "int4")):
        _explain(context, name, [f"nothing was rotated: {reason}"])
        return
    quantizable = _Quantizable(graph, context)
    lines = []
    for table in find_tied_tables(graph):
        label = f"the table of {table.lookups[0].op} and {table.heads[0].op}"
        if all(head in quantizable for head in table.heads):
            rotate_table(table, context)
            context.rotated_for = _kind(context)
            lines.append(f"{label} was rotated")
        else:
            lines.append(f"{label} was left alone: the head stays in float")
    _explain(context, name, lines or ["no large embedding table is also a head"])


def _rotate_residual_stream(graph: Graph, context: Context) -> None:
    """With --quantize int8, rotate a transformer's residual stream in its weights, to spread outliers (QuaRot)."""
    name = rotate_residual_stream.name
    if reason := _reason_not_to_rotate(context, ("int8",)):
        _explain(context, name, [f"nothing was rotated: {reason}"])
        return
    norms = [op for op in graph.walk() if op.type in NORMS]
    if not norms:
        _explain(context, name, ["the graph has no LayerNormalization or RMSNormalization"])
        return
    quantizable = _Quantizable(graph, context)
    rewriter = StreamRewriter(context)
    layers = linear_layers(graph)
    lines = []
    left_alone = defaultdict[str, list[Op]](list)
    seen: set[Op] = set()
    for norm in norms:
        if norm in seen or not norm.is_alive:
            continue
        stream = ResidualStream(norm, layers)
        seen.update(stream.norms)
        reason = stream.obstacle()
        if not reason and not any(layers[op] in quantizable for op in stream.readers):
            reason = "all the layers that read it stay in float"
        if reason:
            left_alone[reason].append(norm)
            continue
        lines.append(f"the stream of {norm} was rotated: {stream.summary()}")
        blocked = []
        if _HADAMARD.name not in context.skipped_steps:
            blocked = [op for op in stream.down_projections() if layers[op] in quantizable]
        rewriter.rotate(stream, blocked)
        context.rotated_for = _kind(context)
        layers = linear_layers(graph)
    for reason, (first, *others) in left_alone.items():
        more = f" (as were {len(others)} more)" if others else ""
        lines.append(f"the stream of {first} was left alone{more}: {reason}")
    _explain(context, name, lines)


rotate_residual_stream = replace(
    graph_transform(name="rotate_residual_stream")(_rotate_residual_stream), optional_steps=(_HADAMARD,)
)


def _kind(context: Context) -> str | None:
    return context.options.quantize or context.rotated_for


def _reason_not_to_rotate(context: Context, kinds: tuple[str, ...]) -> str | None:
    if _kind(context) not in kinds:
        return f"it helps only under --quantize {' or '.join(kinds)}"
    if context.results.get(RemovedQuantization):
        return "the source is quantized, and its ranges hold only for the tensors as they are"
    return None


class _Quantizable:
    """The layers that the target has a quantized form for, and that --keep_precision does not name."""

    def __init__(self, graph: Graph, context: Context) -> None:
        self._context = context
        self._kept = kept_by_request(graph, context)

    def __contains__(self, layer: WeightedLayer) -> bool:
        kind = _kind(self._context)
        assert kind is not None
        return layer.op not in self._kept and bool(layer.forms_on(self._context.target, kind).forms)


def _explain(context: Context, topic: str, lines: list[str]) -> None:
    if topic in context.options.explain:
        context.explanations[topic] = lines
