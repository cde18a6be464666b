"""How large a model may be. Each limit is far above real models, and keeps a small file from asking for vast work."""

from __future__ import annotations

from mo.errors import MoError
from mo.graph.graph import Graph

MOST_NODES = 1_000_000  # with local functions inlined
DEEPEST_CALLS = 64
DEEPEST_BODIES = 30  # protobuf reads 100 levels, and a body takes three
DEEPEST_LOOPS = 8  # a loop's body is inferred until its shapes settle, so the work multiplies with each level
MOST_AXES = 32  # NumPy iterates over no more


def check_node_count(count: int) -> None:
    if count > MOST_NODES:
        raise MoError(
            f"the model has over {MOST_NODES:,} nodes once its local functions are inlined, which is mo's limit\n"
            "  Split the model, or export repeated work as a Loop."
        )


def check_rank(subject: object, rank: int) -> None:
    if rank > MOST_AXES:
        raise MoError(
            f"{subject} has {rank:,} axes, and mo's limit is {MOST_AXES}\n  Export the model with fewer axes."
        )


def check_body_depth(parent: Graph) -> None:
    """To be called before a body is read into `parent`."""
    depth, scope = 1, parent
    while scope.parent is not None:
        depth, scope = depth + 1, scope.parent
    if depth > DEEPEST_BODIES:
        raise MoError(f"bodies are nested over {DEEPEST_BODIES} deep, which is mo's limit\n  Flatten the control flow.")


def check_loop_depth(graph: Graph, depth: int = 0) -> None:
    if depth > DEEPEST_LOOPS:
        raise MoError(f"loops are nested over {DEEPEST_LOOPS} deep, which is mo's limit\n  Flatten the control flow.")
    for op in graph.ops:
        for body in op.bodies:
            check_loop_depth(body, depth + (op.type != "If"))
