"""If and Loop: branches that are known, and results that nobody reads."""

from __future__ import annotations

from mo.graph import Data, Graph, Op
from mo.ops.inference import cannot_run
from mo.ops.shapes.control_flow import taken_branch
from mo.transform import Builder, rule


@rule("If")
def inline_known_branch(op: Op, build: Builder) -> list[Data] | None:
    """An If whose condition is known, or whose other branch cannot run, is the branch that it takes."""
    if (branch := taken_branch(op) or _only_branch_that_runs(op)) is None:
        return None
    for inner in branch.ops:
        op.graph.adopt(inner)
    return [output.data for output in branch.outputs]


def _only_branch_that_runs(op: Op) -> Graph | None:
    """The other cannot stay: once simpler ops let a runtime see its shapes, it refuses to load the whole model."""
    runnable = [body for body in op.bodies if not any(map(cannot_run, body.ops))]
    return runnable[0] if len(runnable) == 1 else None


@rule("If")
def drop_unused_branch_results(op: Op, build: Builder) -> None:
    """Remove the results of an If that nobody reads, and those that both branches just pass on."""
    for index in reversed(range(len(op.outputs))):
        ends = [body.outputs[index] for body in op.bodies]
        if ends[0].data is ends[1].data and op.outputs[index].user_count:
            build.replace(op.outputs[index], ends[0].data)
        if not op.outputs[index].user_count and len(op.outputs) > 1:
            for end in ends:
                end.graph.remove_output(end)
            op.graph.remove_result(op.outputs[index])
            build.edited_in_place = True


@rule("Loop")
def drop_unused_loop_state(op: Op, build: Builder) -> None:
    """Remove the states of a Loop that never change or that nothing depends on, and stacked results nobody reads."""
    body = op["body"]
    for index in reversed(range(len(op.outputs))):
        result, end = op.outputs[index], body.outputs[1 + index]
        state = body.inputs[2 + index] if 2 + index < len(op.inputs) else None
        if state is not None and end.data is state and len(op.outputs) > 1:
            body.replace_uses(state, op.inputs[2 + index])
            build.replace(result, op.inputs[2 + index])
        if result.user_count or len(op.outputs) == 1 or (state is not None and not _feeds_only(state, end)):
            continue
        # Until opset 11 a Loop had to carry something.
        if state is not None and len(op.inputs) == 3 and (build.context.target_opset or 11) < 11:
            continue
        body.remove_output(end)
        op.graph.remove_result(result)
        if state is not None:
            initial = op.inputs[2 + index]
            body.remove_input(state)
            op.graph.set_inputs(op, op.inputs[: 2 + index] + op.inputs[3 + index :])
            op.graph.remove_unused([initial.producer])
        build.edited_in_place = True


def _feeds_only(data: Data, end: Op) -> bool:
    reached: set[Op] = set()
    pending = data.users
    while pending:
        user = pending.pop()
        if user is not end and user not in reached:
            if user.graph is not end.graph or not user.outputs:
                return False
            reached.add(user)
            pending += [later for result in user.outputs for later in result.users]
    return True
