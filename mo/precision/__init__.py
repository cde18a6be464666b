"""Sixteen-bit floats: for the weights alone, or for computing.

This module holds only the steps, so that a compile without their flags loads little of the rest.
"""

from __future__ import annotations

from mo.graph import Graph
from mo.options.options import NARROW_TYPES
from mo.precision.interface import narrow_interface
from mo.transform import Context, graph_transform


@graph_transform()
def lower_precision(graph: Graph, context: Context) -> None:
    """With --precision, compute in float16 or bfloat16 wherever the graph's structure and a run allow it."""
    options = context.options
    narrow_interface(graph, context)
    if options.precision in NARROW_TYPES:
        from mo.precision.computing import compute_narrowly

        compute_narrowly(graph, context)
    elif options.keep_precision and not (options.compress_to_fp16 or options.quantize):
        context.warn("--keep_precision does nothing here: it is for --precision, --compress_to_fp16 and --quantize")


@graph_transform()
def compress_weights(graph: Graph, context: Context) -> None:
    """With --compress_to_fp16, store float32 weights as float16, each with a Cast back."""
    if context.options.compress_to_fp16:
        from mo.precision.weights import store_as_float16

        store_as_float16(graph, context)
