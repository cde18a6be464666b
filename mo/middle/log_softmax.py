"""The one fusion that gives numbers where the source underflowed to minus infinity."""

from __future__ import annotations

from mo.graph import Data, Op, Output
from mo.ops import families
from mo.ops.operands import Unknown
from mo.transform import Builder, rule


@rule("Log", backend="onnx")
def merge_log_softmax(log: Op, build: Builder) -> Data | None:
    """The Log of a Softmax that ends the model is LogSoftmax."""
    softmax = log.inputs[0].made_by("Softmax")
    if softmax is None or not softmax.output.sole_user:
        return None
    if build.context.is_extended:
        raise Unknown("an extension may look for the two ops, or have written them out")
    if not _is_only_returned(log.output):
        raise Unknown("a later op may make another number of the minus infinity of a Softmax that underflows")
    return build.LogSoftmax(softmax.inputs[0], axis=softmax["axis"])


def _is_only_returned(data: Data) -> bool:
    while (user := data.sole_user) and user.type in ("Transpose", *families.RESHAPES):
        data = user.output
    return all(isinstance(user, Output) and user.graph.parent is None for user in data.users)
