"""Orthogonal rotations that prepare a transformer for --quantize, as in QuaRot and SliceGPT.

A few channels of a transformer's activations are far larger than the rest, and would take up the whole range of a
quantizer. A rotation spreads them over all channels. These transforms are exact, so the compile that is verified
against the source, which has no --quantize, repeats them (see `Context.rotated_for`).

    choosing.py     which streams and tables are rotated, and why the others are not
    matrices.py     the orthogonal matrices
    streams.py      finds a residual stream, with all that writes to it and reads from it
    rewriting.py    rotates one, in the weights
    heads.py        finds a language model's head, and the embedding table that it is tied to
    centring.py     takes out of a head the offset that all tokens share
    tied_tables.py  rotates an embedding table that is also the head, so that the two stay one tensor
    run_time.py     the rotations that no weight can take in, as float MatMuls
    editing.py      the edits in place that these share
"""

from __future__ import annotations

from dataclasses import replace

from mo.graph import Graph
from mo.quantize.requantizing import RemovedQuantization
from mo.transform import Context, graph_transform
from mo.transform.transforms import OptionalStep

_HADAMARD = OptionalStep(
    "rotate_down_projections", "Put a blocked Hadamard transform before each down projection of a rotated stream."
)
_CENTRING = OptionalStep("centre_heads", "First take out of a head, tied or not, a large offset that all tokens share.")


def _rotate_tied_tables(graph: Graph, context: Context) -> None:
    """With --quantize int8 or int4, rotate an embedding table that is also the head, and keep it one tensor."""
    if kind := _kind_to_rotate_for(context, rotate_tied_tables.name, ("int8", "int4")):
        from mo.quantize.rotation.choosing import centre_heads, rotate_tables  # which a plain compile need not import

        centred = [] if _CENTRING.name in context.skipped_steps else centre_heads(graph, context, kind)
        _explain(context, rotate_tied_tables.name, centred + rotate_tables(graph, context, kind))


rotate_tied_tables = replace(
    graph_transform(name="rotate_tied_tables")(_rotate_tied_tables), optional_steps=(_CENTRING,)
)


def _rotate_residual_stream(graph: Graph, context: Context) -> None:
    """With --quantize int8, rotate a transformer's residual stream in its weights, to spread outliers (QuaRot)."""
    if kind := _kind_to_rotate_for(context, rotate_residual_stream.name, ("int8",)):
        from mo.quantize.rotation.choosing import rotate_streams

        lines = rotate_streams(graph, context, kind, with_hadamard=_HADAMARD.name not in context.skipped_steps)
        _explain(context, rotate_residual_stream.name, lines)


rotate_residual_stream = replace(
    graph_transform(name="rotate_residual_stream")(_rotate_residual_stream), optional_steps=(_HADAMARD,)
)


def _kind_to_rotate_for(context: Context, topic: str, kinds: tuple[str, ...]) -> str | None:
    """The value of --quantize, if the rotation helps it. Otherwise None, and --explain is told why."""
    kind = context.options.quantize or context.rotated_for
    if kind not in kinds:
        reason = f"it helps only under --quantize {' or '.join(kinds)}"
    elif context.results.get(RemovedQuantization):
        reason = "the source is quantized, and its ranges hold only for the tensors as they are"
    else:
        return kind
    _explain(context, topic, [f"nothing was rotated: {reason}"])
    return None


def _explain(context: Context, topic: str, lines: list[str]) -> None:
    if topic in context.options.explain:
        context.explanations[topic] = lines
