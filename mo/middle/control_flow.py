"""If and Loop: branches that are known, and results that nobody reads."""

from __future__ import annotations

from mo.graph import Data, Graph, Op, dims, dtypes
from mo.ops.families.control_flow import taken_branch
from mo.ops.inference import cannot_run
from mo.ops.operands import symbolic
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature

_COUNTER_TYPES = (dtypes.INT32, dtypes.INT64)


@rule("If")
def inline_known_branch(op: Op, build: Builder) -> list[Data] | None:
    """An If whose condition is known, or whose other branch cannot run, is the branch that it takes."""
    if (branch := taken_branch(op) or _only_branch_that_runs(op)) is None:
        return None
    for inner in branch.ops:
        op.graph.adopt(inner)
    return [output.data for output in branch.outputs]


def _only_branch_that_runs(op: Op) -> Graph | None:
    """A branch with invalid shapes must go: if a runtime can infer them, it refuses to load the whole model."""
    runnable = [body for body in op.bodies if not any(map(cannot_run, body.ops))]
    return runnable[0] if len(runnable) == 1 else None


@rule("If")
def drop_unused_branch_results(op: Op, build: Builder) -> None:
    """Remove the results of an If that nobody reads, that both branches just pass on, or that repeat another."""
    sources = [(a.data, b.data) for a, b in zip(*(body.outputs for body in op.bodies), strict=True)]
    first_with_sources: dict[tuple[Data, Data], Data] = {}
    for pair, result in zip(sources, op.outputs, strict=True):
        first_with_sources.setdefault(pair, result)
    for index in reversed(range(len(op.outputs))):
        branch_outputs = [body.outputs[index] for body in op.bodies]
        one, other = sources[index]
        if op.outputs[index].user_count:
            build.replace(op.outputs[index], one if one is other else first_with_sources[one, other])
        if not op.outputs[index].user_count and len(op.outputs) > 1:
            for output in branch_outputs:
                output.graph.remove_output(output)
            op.graph.remove_result(op.outputs[index])
            build.edited_in_place = True


@rule("Loop")
def drop_unused_loop_state(op: Op, build: Builder) -> None:
    """Remove the states of a Loop that never change or that nothing depends on, and stacked results nobody reads."""
    body = op["body"]
    for index in reversed(range(len(op.outputs))):
        result = op.outputs[index]
        end = body.outputs[1 + index]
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


def _feeds_only(state: Data, output: Op) -> bool:
    """Whether a loop-carried value reaches no output of its body but `output`, and no nested body."""
    import networkx as nx  # takes 0.1 s, and few models have a Loop with an unused result

    body = output.graph
    reached = [node for node in nx.descendants(body.networkx, state) if isinstance(node, Data)]
    users = {user for data in (state, *reached) for user in data.users}
    return all(user.graph is body and user.outputs for user in users - {output})


@rule("Loop")
def count_trips(op: Op, build: Builder) -> None:
    """A Loop that runs while a counter is below a size has that size as its trip count, as TensorFlow's layers do."""
    body = op["body"]
    initial_condition = op.input(1)
    test = body.outputs[0].data.made_by("Less")
    if op.input(0) or initial_condition is None or test is None:
        return
    if body.inputs[0].shape != () or test.output.shape != ():
        return
    incremented, limit = map(_before_casts, test.inputs)
    increment = incremented.made_by("Add")
    if increment is None or limit.graph is body or not _counts_from_zero(op, increment):
        return
    trips = _trip_count(build, initial_condition, limit)
    if trips is None:
        return
    counter = increment.inputs[0]
    inside = build.context.builder(increment)
    inside.replace(counter, inside.Cast(body.inputs[0], to=counter.dtype))
    body.set_input(body.outputs[0], 0, body.inputs[1])
    body.outputs[0].name += "/counted"  # it no longer tells when to stop
    inside.finish()
    op.graph.set_inputs(op, [trips, build.constant(True), *op.inputs[2:]])
    op.graph.remove_unused([test, initial_condition.producer])
    build.edited_in_place = True


def _counts_from_zero(loop: Op, increment: Op) -> bool:
    """Whether the Add `increment` raises a loop-carried integer by 1 on each trip, starting at 0."""
    body = loop["body"]
    counter, step = increment.inputs
    if counter not in body.inputs[2:] or counter.dtype not in _COUNTER_TYPES:
        return False
    index = body.inputs.index(counter)
    is_carried = body.outputs[index - 1].data is increment.output
    return is_carried and loop.inputs[index].uniform_value == 0 and step.uniform_value == 1


def _trip_count(build: Builder, initial_condition: Data, limit: Data) -> Data | None:
    """`limit` for a while loop, and at least 1 for a do-while loop."""
    size = symbolic(limit)
    if size is None or size.item() is None:
        return None
    first_test = initial_condition.made_by("Less")
    if first_test and first_test.inputs[0].uniform_value == 0:
        first_limit = symbolic(first_test.inputs[1])
        if first_limit is not None and first_limit.tolist() == size.tolist():
            return build.Cast(limit, to=dtypes.INT64)
    if initial_condition.uniform_value != 1:
        return None
    if dims.at_least(size.item(), 1):
        return build.Cast(limit, to=dtypes.INT64)
    if build.context.target.supports(Feature.INTEGER_MIN_MAX):
        return build.Max(build.Cast(limit, to=dtypes.INT64), 1)
    return None


def _before_casts(data: Data) -> Data:
    """Sizes, and so counts up to them, are taken to be exact in these types."""
    while (cast := data.made_by("Cast")) and {data.dtype, cast.inputs[0].dtype} <= {*_COUNTER_TYPES, dtypes.FLOAT32}:
        data = cast.inputs[0]
    return data
