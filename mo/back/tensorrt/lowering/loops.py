"""Loops in the form that TensorRT's take."""

from __future__ import annotations

from mo.back.tensorrt.support import lowering_of
from mo.graph import Op
from mo.transform import Builder


@lowering_of("Loop")
def _count_trips(op: Op, build: Builder) -> None:
    """A condition that the body only passes on is known before the first iteration, so it joins the trip count."""
    trips, condition, body = op.input(0), op.input(1), op["body"]
    if trips and condition and not condition.is_constant and body.outputs[0].data is body.inputs[1]:
        count = build.Where(build.reshape(condition, ()), trips, 0)
        op.graph.set_inputs(op, [count, build.constant(True), *op.inputs[2:]])
        build.edited_in_place = True
