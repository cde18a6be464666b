"""`--precision` in a graph that has QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mo.graph import DType, Op, dtypes
from mo.ops.record import Trait, has_trait

_HALF_A_STEP = 2.0**-8  # half a quantization step, as a fraction of the largest 8-bit value


def is_beside_quantization(op: Op) -> bool:
    """Whether the op, a producer of its inputs or a consumer of its outputs quantizes or dequantizes."""
    consumers = [user for data in op.outputs for user in data.users]
    producers = [data.producer for data in op.inputs if data.producer]
    return any(
        has_trait(each, Trait.QUANTIZATION) and not is_weight_only_dequantize(each)
        for each in (op, *consumers, *producers)
    )


def scales_integer_sums(op: Op) -> bool:
    """Whether it is the Mul that dequantizes the sums of an integer layer. These can be far beyond 16-bit floats."""
    casts = [cast for data in op.inputs if (cast := data.made_by("Cast"))]
    return op.type == "Mul" and any(cast.inputs[0].made_by("MatMulInteger", "ConvInteger") for cast in casts)


def is_weight_only_dequantize(op: Op) -> bool:
    """Block-quantized weights only save space: the op that reads them computes in floats, of any width."""
    return op.type == "DequantizeLinear" and op["block_size"] > 0 and op.inputs[0].is_constant


def is_fusable_qdq(op: Op) -> bool:
    """Whether it is a Q/DQ op that a runtime fuses into a quantized kernel. That of an int32 bias is not."""
    if op.type not in ("QuantizeLinear", "DequantizeLinear") or is_weight_only_dequantize(op):
        return False
    stored = op.output.dtype if op.type == "QuantizeLinear" else op.inputs[0].dtype
    return stored is not None and stored.bits <= 8 and op.inputs[1].dtype is dtypes.FLOAT32


def fused_with_float32_ops(ops: list[Op], can_lower: Callable[[Op], bool]) -> set[Op]:
    """The ops of each quantized kernel in which some op must keep float32.

    A Cast between a layer and its Q/DQ ops would stop their fusion, so they all keep the same type.
    """
    import networkx as nx  # takes 0.1 s, which most compiles can do without

    fusions: nx.Graph[Op] = nx.Graph()
    for op in ops:
        for data in op.inputs:
            if data.producer and _are_fused(data.producer, op):
                fusions.add_edge(data.producer, op)
    must_keep = {op for op in ops if op in fusions and not can_lower(op)}
    return {op for kernel in nx.connected_components(fusions) if not must_keep.isdisjoint(kernel) for op in kernel}


def _are_fused(producer: Op, consumer: Op) -> bool:
    if not is_fusable_qdq(producer):
        return False
    if producer.type == "QuantizeLinear":
        return is_fusable_qdq(consumer)
    return has_trait(consumer, Trait.WEIGHTED)


def scale_fits(op: Op, dtype: DType) -> bool:
    """Whether rounding a Q/DQ op's scale to `dtype` moves no value by more than half a quantization step."""
    if (scale := op.inputs[1].value) is None:
        return False
    with np.errstate(over="ignore"):
        error = np.abs(scale.astype(dtype.numpy).astype(np.float32) - scale)
    return bool((error <= scale * _HALF_A_STEP).all())
