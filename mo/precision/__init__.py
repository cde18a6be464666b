"""Sixteen-bit floats: `--precision` computes in them, and `--compress_to_fp16` only stores the weights so.
`--precision fp32` goes the other way (`float32`).

`mixed_precision` drives `--precision`. An op keeps float32 if the graph's structure calls for it (`float32_ops`), if a
run shows that it overflows (`overflow`) or that its rounding spoils an output (`rounding_search`), or for the sake of
Q/DQ ops (`quantized`). `retyping` adds the Casts.
"""

from __future__ import annotations

from mo.graph import Graph
from mo.options.combinations import NARROW_TYPES
from mo.precision.float32 import widen_to_float32
from mo.precision.float64 import narrow_float64
from mo.precision.interface import narrow_interface
from mo.precision.weights import store_as_float16
from mo.transform import Context, graph_transform


@graph_transform()
def convert_to_float32(graph: Graph, context: Context) -> None:
    """With --precision fp32, compute a float16, bfloat16 or float64 model in float32.

    That comes early, so that the other transforms work on what it makes. --quantize needs it for 16-bit floats too.
    """
    if not context.options.converts_to_float32:
        if context.options.widens_to_quantize:
            widen_to_float32(graph, context)
        return
    edits = graph.model.edits
    widen_to_float32(graph, context)
    narrow_float64(graph, context)
    if graph.model.edits != edits:
        context.warn("--precision fp32 converted the model's other floats to float32; without the flag they are kept")


@graph_transform()
def lower_precision(graph: Graph, context: Context) -> None:
    """With --precision, compute in float16 or bfloat16 wherever the graph's structure and a run allow it."""
    options = context.options
    narrow_interface(graph, context)
    if options.precision in NARROW_TYPES:
        from mo.precision.mixed_precision import convert_to_mixed_precision  # which a plain compile need not import

        convert_to_mixed_precision(graph, context)
    elif options.keep_precision and not (options.compress_to_fp16 or options.quantize or options.converts_to_float32):
        context.warn("--keep_precision does nothing here: it is for --precision, --compress_to_fp16 and --quantize")


@graph_transform()
def compress_weights(graph: Graph, context: Context) -> None:
    """With --compress_to_fp16, store float32 weights as float16, each with a Cast back."""
    if context.options.compress_to_fp16:
        store_as_float16(graph, context)
