"""The one fusion that gives numbers where the source underflowed. It yields to users' rules."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops.operands import Unknown
from mo.transform import Builder, rule


@rule("Log", backend="onnx")
def merge_log_softmax(log: Op, build: Builder) -> Data | None:
    """The Log of a Softmax is LogSoftmax."""
    softmax, context = log.inputs[0].made_by("Softmax"), build.context
    if softmax is None or not softmax.output.sole_user or softmax.graph is not log.graph:
        return None
    if not context.users_op_types.isdisjoint(("Log", "Softmax", "LogSoftmax")):
        raise Unknown("a rule of yours looks for one of these ops")
    if "LogSoftmax" in context.model.read_at:
        raise Unknown("the source has LogSoftmax too, so an extension may have written this one out")
    if context.must_be_exact(log.output):
        raise Unknown("a later op may tell the minus infinity of a Softmax that underflows from a finite number")
    return build.LogSoftmax(softmax.inputs[0], axis=softmax["axis"])
