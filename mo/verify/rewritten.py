"""Outputs that the front phase made on purpose are not in the source. All that comes after can still be checked."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from mo.errors import MoError
from mo.options import Options
from mo.run import CannotRun
from mo.transform import Context, Transform
from mo.transform.context import InterfaceChanges
from mo.transform.plan import Plan
from mo.verify.blame import Blame
from mo.verify.outcome import Verification
from mo.verify.subjects import Subject, written
from mo.verify.verdict import verify

_AFTER_THE_FRONT = ("backend", "opset", "enable", "precision", "compress_to_fp16", "tolerance", "verify_inputs")


def against_rewritten_source(
    first: Verification,
    context: Context,
    subjects: Sequence[Subject],
    compile_again: Callable[[Options, Callable[[Plan], Plan]], Context],
    essential: Collection[Transform],
) -> Verification:
    """Compare with the graph as the front phase left it. If that cannot be done, the `first` check stands."""
    options, new = context.options, context.model.new_outputs

    def unoptimized(plan: Plan) -> Plan:
        kept = {phase: [x for x in steps if x in essential or phase == "front"] for phase, steps in plan.steps.items()}
        return Plan(kept, {**plan.cleanup, "middle": []})

    def with_whole_front(alter: Callable[[Plan], Plan]) -> Context:
        return compile_again(
            options, lambda plan: Plan({**(some := alter(plan)).steps, "front": plan.steps["front"]}, some.cleanup)
        )

    with contextlib.ExitStack() as files:
        try:
            plain = dataclasses.replace(options, backend="onnx", precision="fp32", compress_to_fp16=False)
            baseline = compile_again(plain, unoptimized)
            if baseline.model.new_outputs != new:  # a later phase changed them
                return first
            path = files.enter_context(written(baseline))
        except (MoError, CannotRun):
            return first
        second = verify(path, _as_if_unchanged(context), subjects, Blame(with_whole_front, essential))
    if second.status == "not verified":
        return first
    notes = [f"output '{name}' is new or changed on purpose, so what makes it was taken on trust" for name in new]
    return dataclasses.replace(
        second,
        status="partly verified",
        detail=f"{second.detail} as the config or an extension rewrote it",
        notes=(*notes, *second.notes),
        seconds=first.seconds + second.seconds,
    )


def _as_if_unchanged(context: Context) -> Context:
    """The baseline already has the result's inputs and outputs, so the flags that made them must not apply twice."""
    model = copy.copy(context.model)
    model.new_outputs = Counter()
    options = Options(**{name: getattr(context.options, name) for name in _AFTER_THE_FRONT})
    return Context(
        model, options, context.target, interface=InterfaceChanges(retyped_ports=context.interface.retyped_ports)
    )
