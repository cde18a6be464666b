"""Tables that many ops compute from constants, such as a detector's anchors, which are too large to fold op by op."""

from __future__ import annotations

from mo.graph import Data, Graph, Op, Tensor
from mo.middle.folding import fold_constants, stored_bytes
from mo.ops.interpreter import Interpreter, can_run
from mo.ops.operands import Unknown
from mo.ops.record import record_of
from mo.transform import Context, graph_transform

_SHARE = 0.01  # of the weights, which the tables may add to the file
_MAX_BYTES = 1 << 20
_MIN_OPS = 3  # for each table, since a lone Expand or Cast is the better way to store one


@graph_transform()
def fold_tables(graph: Graph, context: Context) -> None:
    """Replace long computations on constants by their results, if together these add at most 1% to the weights."""
    if fold_constants.name not in context.summaries:  # disabling it turns off all folding
        return
    weights = {data.tensor for op in graph.ops for data in op.inputs if data.tensor is not None}
    allowance = min(_SHARE * sum(tensor.nbytes for tensor in weights), _MAX_BYTES)
    group = _constant_ops(graph, allowance)
    tables = [data for op in group for data in op.outputs if any(user not in group for user in data.users)]
    if not tables or len(group) < _MIN_OPS * len(tables) or sum(stored_bytes(x) or 0 for x in tables) > allowance:
        return
    if any(_magnifies_rounding(user, data) for op in group for data in op.outputs for user in data.users):
        return
    interpreter = Interpreter()
    try:
        for op in group:
            interpreter.run(op)
    except Unknown:
        return
    for data in tables:
        if isinstance(tensor := interpreter[data], Tensor) and data.producer is not None:
            tensor.growth = tensor.nbytes
            build = context.builder(data.producer)
            build.replace(data, build.constant(tensor))
            build.finish()


def _constant_ops(graph: Graph, most_bytes: float) -> dict[Op, None]:
    """In order, those that depend only on constants, and neither read nor give a larger tensor."""
    group: dict[Op, None] = {}

    def is_known(data: Data) -> bool:
        return data.producer in group if data.tensor is None else not data.tensor.is_compressed

    for op in graph.ops:
        if all(map(is_known, op.reads)) and not op.bodies and can_run(op):
            sizes = map(stored_bytes, (*op.reads, *op.outputs))
            if all(size is not None and size <= most_bytes for size in sizes):
                group[op] = None
    return group


def _magnifies_rounding(op: Op, data: Data) -> bool:
    """As the Sin of a large angle does, whose last bit NumPy and a runtime may not agree on."""
    return data.dtype is not None and data.dtype.is_float and data in map(op.input, record_of(op).exact_operands)
