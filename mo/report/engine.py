"""What the summary and the page say of an engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from mo.report.census import readable_size


def engine_lines(found: Mapping[str, Any] | None) -> Iterator[str]:
    if found is None:
        return
    figures = []
    if found["kernels"] is not None:
        figures += [f"{found['kernels']:,} kernels", f"{found['fused_attentions']} fused attentions"]
    if found["activation_bytes"] is not None:
        figures.append(f"{readable_size(found['activation_bytes'])} of activations")
    if figures:
        yield f"engine: {', '.join(figures)}; these are from the builder's log, and are not latency"
    if found["compute_capabilities"] == ["current"]:
        yield f"{found['edition']} built it for this GPU"
    else:
        yield f"{found['edition']} built it for GPUs of compute capability {', '.join(found['compute_capabilities'])}"
        yield "for any other card, such as an H100 or a Jetson, install the extra 'tensorrt' and build on that card"
