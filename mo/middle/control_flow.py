"""If and Loop: branches that are known, and results that nobody reads."""

from __future__ import annotations

from mo.graph import Data, Graph, Op, dims, dtypes
from mo.ops.families.control_flow import taken_branch
from mo.ops.inference import cannot_run
from mo.ops.operands import symbolic
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature

_COUNTERS = (dtypes.INT32, dtypes.INT64)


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
    """Remove the results of an If that nobody reads, that both branches just pass on, or that repeat another."""
    pairs = [(yes.data, no.data) for yes, no in zip(*(body.outputs for body in op.bodies), strict=True)]
    firsts = dict(reversed(list(zip(pairs, op.outputs, strict=True))))
    for index in reversed(range(len(op.outputs))):
        ends, (yes, no) = [body.outputs[index] for body in op.bodies], pairs[index]
        if op.outputs[index].user_count:
            build.replace(op.outputs[index], yes if yes is no else firsts[yes, no])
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
        if state is not None and len(op.inputs) == 3 and not build.context.target.supports(Feature.LOOP_WITHOUT_STATE):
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


@rule("Loop")
def count_trips(op: Op, build: Builder) -> None:
    """A Loop that runs while a counter is below a size has that size as its trip count, as TensorFlow's layers do."""
    body, given = op["body"], op.input(1)
    test = body.outputs[0].data.made_by("Less")
    if op.input(0) or given is None or test is None or body.inputs[0].shape != () or test.output.shape != ():
        return
    following, limit = map(_before_casts, test.inputs)
    step = following.made_by("Add")
    index = next((at for at, state in enumerate(body.inputs) if at > 1 and step and state is step.inputs[0]), None)
    if step is None or index is None or body.outputs[index - 1].data is not following or limit.graph is body:
        return
    counter, size = body.inputs[index], symbolic(limit)
    if counter.dtype not in _COUNTERS or (op.inputs[index].uniform_value, step.inputs[1].uniform_value) != (0, 1):
        return
    if size is None or size.item() is None:
        return
    first = given.made_by("Less")
    bound = symbolic(first.inputs[1]) if first and first.inputs[0].uniform_value == 0 else None
    is_tested_first = bound is not None and bound.tolist() == size.tolist()
    if is_tested_first or (given.uniform_value == 1 and dims.at_least(size.item(), 1)):
        trips = build.Cast(limit, to=dtypes.INT64)
    elif given.uniform_value == 1 and build.context.target.supports(Feature.INTEGER_MIN_MAX):
        trips = build.Max(build.Cast(limit, to=dtypes.INT64), 1)
    else:
        return
    inside = build.context.builder(step)
    inside.replace(counter, inside.Cast(body.inputs[0], to=counter.dtype))
    body.set_input(body.outputs[0], 0, body.inputs[1])
    body.outputs[0].name += "/counted"  # it no longer tells when to stop
    inside.finish()
    op.graph.set_inputs(op, [trips, build.constant(True), *op.inputs[2:]])
    op.graph.remove_unused([test, given.producer])
    build.edited_in_place = True


def _before_casts(data: Data) -> Data:
    """Sizes, and so counts up to them, are taken to be exact in these types."""
    while (cast := data.made_by("Cast")) and {data.dtype, cast.inputs[0].dtype} <= {*_COUNTERS, dtypes.FLOAT32}:
        data = cast.inputs[0]
    return data
