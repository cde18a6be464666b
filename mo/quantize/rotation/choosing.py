"""Which streams and tables to rotate for a kind of quantization. Each function returns its lines for --explain."""

from __future__ import annotations

from collections import defaultdict

from mo.graph import Graph, Op
from mo.middle.keep_precision import kept_by_request
from mo.quantize.layers import WeightedLayer
from mo.quantize.rotation.centring import LEAST_OFFSET_SHARE, centre, offset_share
from mo.quantize.rotation.heads import find_vocabularies
from mo.quantize.rotation.rewriting import StreamRewriter
from mo.quantize.rotation.streams import NORMS, ResidualStream, linear_layers
from mo.quantize.rotation.tied_tables import rotate_table
from mo.transform import Context


def centre_heads(graph: Graph, context: Context, kind: str) -> list[str]:
    quantizable = _Quantizable(graph, context, kind)
    lines = []
    for vocabulary in find_vocabularies(graph):
        share = offset_share(vocabulary)
        if share >= LEAST_OFFSET_SHARE and all(head in quantizable for head in vocabulary.heads):
            centre(vocabulary, context)
            context.rotated_for = kind
            lines.append(f"the head {vocabulary.head.op} was centred: its offset had {share:.0%} of its power")
    return lines


def rotate_tables(graph: Graph, context: Context, kind: str) -> list[str]:
    quantizable = _Quantizable(graph, context, kind)
    lines = []
    for table in find_vocabularies(graph):
        if not table.lookups:
            continue
        label = f"the table of {table.lookups[0].op} and {table.head.op}"
        if all(head in quantizable for head in table.heads):
            rotate_table(table, context)
            context.rotated_for = kind
            lines.append(f"{label} was rotated")
        else:
            lines.append(f"{label} was left alone: the head stays in float")
    return lines or ["no large embedding table is also a head"]


def rotate_streams(graph: Graph, context: Context, kind: str, with_hadamard: bool) -> list[str]:
    norms = [op for op in graph.walk() if op.type in NORMS]
    if not norms:
        return ["the graph has no LayerNormalization or RMSNormalization"]
    quantizable = _Quantizable(graph, context, kind)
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
        if with_hadamard:
            blocked = [op for op in stream.down_projections() if layers[op] in quantizable]
        rewriter.rotate(stream, blocked)
        context.rotated_for = kind
        layers = linear_layers(graph)
    for reason, (first, *others) in left_alone.items():
        more = f" (as were {len(others)} more)" if others else ""
        lines.append(f"the stream of {first} was left alone{more}: {reason}")
    return lines


class _Quantizable:
    """The layers that the target has a quantized form for, and that --keep_precision does not name."""

    def __init__(self, graph: Graph, context: Context, kind: str) -> None:
        self._target = context.target
        self._kind = kind
        self._kept = kept_by_request(graph, context)

    def __contains__(self, layer: WeightedLayer) -> bool:
        return layer.op not in self._kept and bool(layer.forms_on(self._target, self._kind).forms)
