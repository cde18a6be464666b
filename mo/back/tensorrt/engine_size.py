"""Saying when an engine's profiles have made it much larger than its weights."""

from __future__ import annotations

from mo.transform import Context

_GROWTH = 1.4
_KERNEL_BYTES = 2e6  # about the most that a profile's kernels add


def warn_of_repeated_weights(context: Context, engine_bytes: int, profiles: int) -> None:
    """Each profile has its own kernels, and the weights are stored once for each layout that those read."""
    if profiles < 2:
        return
    tensors = {data.tensor for op in context.model.graph.walk() for data in op.inputs if data.tensor is not None}
    weight_bytes = sum(tensor.nbytes for tensor in tensors)
    if engine_bytes - profiles * _KERNEL_BYTES > _GROWTH * weight_bytes > _KERNEL_BYTES:
        context.warn(
            f"the engine takes {engine_bytes / 1e6:,.0f} MB for {weight_bytes / 1e6:,.0f} MB of weights, as its "
            f"{profiles} profiles keep them in different layouts. A profile of exactly one row and one token does "
            "that: let its batch or its tokens range over 1..2, or give one profile"
        )
