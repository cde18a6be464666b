"""Unroll Loops, and simplify what exporters put in their bodies."""

from __future__ import annotations

import numpy as np

from mo.errors import MoError
from mo.graph import Data, Graph, Op, Port, dims, dtypes
from mo.ops.families.control_flow import lasting_shape, never_breaks
from mo.ops.inference import infer_op
from mo.ops.operands import axis_of, ints, shape, symbolic
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule
from mo.transform.bodies import applied
from mo.transform.capabilities import Feature

# A short loop has at most this many trips, and this many ops once unrolled.
_FEW_TRIPS = 4
_FEW_OPS = 256
_MAX_UNROLLED_OPS = 4096


def _fixed_trips(op: Op) -> int | None:
    trips = symbolic(op.inputs[0]) if op.input(0) else None
    starts = op.input(1) is None or op.inputs[1].uniform_value == 1
    count = None if trips is None else trips.item()
    if not isinstance(count, int) or count < 1 or not starts:
        return None
    return count if count == 1 or never_breaks(op) else None


@rule("Loop")
def inline_single_trip(op: Op, build: Builder) -> list[Data] | None:
    """A Loop of one trip is its body."""
    return _unrolled(op, build, 1) if _fixed_trips(op) == 1 else None


@rule("Loop")
def unroll_short_loop(op: Op, build: Builder) -> list[Data] | None:
    """For an engine, unroll a Loop of a few trips, and a longer one whose shapes change from trip to trip."""
    if not build.context.target.needs_fixed_loop_shapes or (trips := _fixed_trips(op)) is None:
        return None
    inner = list(op["body"].walk())
    values = [*op["body"].inputs[2:], *(data for each in inner for data in each.outputs if data.user_count)]
    changes_shapes = any(lasting_shape(op, data) is None for data in values)
    is_short = trips <= _FEW_TRIPS and trips * len(inner) <= _FEW_OPS
    if is_short or (changes_shapes and trips * len(inner) <= _MAX_UNROLLED_OPS):
        return _unrolled(op, build, trips)
    return None


def _unrolled(op: Op, build: Builder, trips: int) -> list[Data]:
    body: Graph = op["body"]
    states = list(op.inputs[2:])
    stacks: list[list[Data]] = []  # the scan outputs of each trip
    for trip in range(trips):
        controls = zip((np.int64(trip), np.True_), body.inputs, strict=False)
        given = [build.constant(np.reshape(x, (1,) * (data.rank or 0))) for x, data in controls]
        results = applied(build, body, [*given, *states], f"trip{trip}")[1:]
        states = results[: len(states)]
        stacks.append(results[len(states) :])
    stacked = [build.Concat(*(build.Unsqueeze(x, [0]) for x in each), axis=0) for each in zip(*stacks, strict=True)]
    return [*states, *stacked]


@rule("Loop")
def stack_appended_items(op: Op, build: Builder) -> None:
    """A sequence that a Loop only appends to, and that is then joined, is a stacked result of the Loop."""
    body: Graph = op["body"]
    for index, (initial, state) in enumerate(zip(op.inputs[2:], body.inputs[2:], strict=True)):
        end = body.outputs[1 + index]
        sequence = op.outputs[index]
        append = end.data.made_by("SequenceInsert")
        if not initial.made_by("SequenceEmpty") or append is None or append.input(2) or state.users != [append]:
            continue
        item = append.inputs[1]
        joins = sequence.users
        if end.data.users != [end] or item.rank is None or not joins:
            continue
        if not all(_can_read_stacked(reader, op, item, build) for reader in joins):
            continue
        if len(op.inputs) == 3 and not build.context.target.supports(Feature.LOOP_WITHOUT_STATE):
            continue
        body.add_output(item, Port(f"{end.name}/item", item.dtype))
        stacked = op.graph.add_result(op, f"{sequence.name}/stacked")
        infer_op(op)
        for join in joins:
            inside = build.context.builder(join)
            inside.replace(join.output, _joined(join, stacked, item.rank, inside))
            inside.finish()
        build.edited_in_place = True
        return


def _can_read_stacked(reader: Op, loop: Op, item: Data, build: Builder) -> bool:
    """Joining along an axis that the items have takes more ops, so that is only for a target that has no sequences."""
    if reader.type != "ConcatFromSequence":
        return False
    if reader["new_axis"]:
        return True
    return not build.context.target_has(reader.type) and lasting_shape(loop, item) is not None


def _joined(join: Op, stacked: Data, rank: int, build: Builder) -> Data:
    axis = join["axis"] % (rank + join["new_axis"])
    moved = build.Transpose(stacked, perm=[*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
    if join["new_axis"]:
        return moved
    length = build.ReduceProd(build.Shape(moved, start=axis, end=axis + 2))
    sizes = build.Concat(build.Shape(moved, end=axis), length, build.Shape(moved, start=axis + 2), axis=0)
    return build.Reshape(moved, sizes, allowzero=1)


@rule("Slice")
def slice_in_loop_to_gather(op: Op, build: Builder) -> Data | None:
    """For an engine, a Slice of one element at a position that changes from trip to trip is a Gather."""
    if not build.context.target.needs_fixed_loop_shapes:
        return None
    x, start, end = op.inputs[:3]
    loop = _enclosing_loop(op.graph)
    if loop is None or start.shape != (1,) or (op.input(4) and op.inputs[4].uniform_value != 1):
        return None
    position = _before_reshapes_and_casts(start)
    step = _before_reshapes_and_casts(end).made_by("Add")
    if step is None or position.graph is None or loop.graph.sees(position):
        return None
    if not any(
        _before_reshapes_and_casts(a) is position and b.uniform_value == 1 for a, b in (step.inputs, step.inputs[::-1])
    ):
        return None
    axis = axis_of(op, ints(op.inputs[3])[0] if op.input(3) else 0, len(shape(x)))
    trips = symbolic(loop.inputs[0]) if loop.type == "Loop" and loop.input(0) else None
    count = trips.item() if trips is not None and position is loop["body"].inputs[0] else None
    if count is None or not dims.at_least(shape(x)[axis], count):
        if reader := _reader_that_accepts_empty(op.output, axis):
            if loop.type == "Loop" and _fixed_trips(loop) is not None:
                return None  # the loop is unrolled instead
            raise MoError(
                f"{op} is empty if it starts outside its axis, and {reader} then still gives values, "
                "but shapes in an engine's loop cannot change\n"
                "  Give sizes in --input or --dims under which the loop has at most one trip for each element,\n"
                "  or export the model with an index, x[i], in place of the slice x[i:i+1]."
            )
        build.context.warn(f"shapes in an engine's loop cannot change, so {op} is taken to start within its axis")
    return build.Gather(x, start, axis=axis)


def _reader_that_accepts_empty(sliced: Data, axis: int) -> Op | None:
    """An op that gives values even for an empty slice, as a sum or a Concat does. Others fail on it, or pass it on."""
    length = shape(sliced)[axis]
    empty = [sliced]
    for data in empty:
        for reader in data.users:
            is_bound = reader.type == "Slice" and data is not reader.inputs[0]
            if is_bound or reader.type == "Shape":
                continue
            joins_another_axis = reader.type == "Concat" and isinstance(shape(data)[reader["axis"]], int)
            for result in reader.outputs:
                if result.shape is not None and dims.exact_divide(dims.product(result.shape), length) is not None:
                    if result not in empty:
                        empty.append(result)
                elif not (joins_another_axis or has_trait(reader, Trait.RESHAPE | Trait.ELEMENTWISE)):
                    return reader
    return None


def _enclosing_loop(scope: Graph) -> Op | None:
    while scope.owner is not None and scope.owner.type == "If":
        scope = scope.owner.graph
    return scope.owner


def _before_reshapes_and_casts(data: Data) -> Data:
    """The index that `data` holds, before any reshapes and casts between int32 and int64."""
    while (op := data.producer) and op.inputs and op.inputs[0].dtype in (dtypes.INT32, dtypes.INT64):
        if not has_trait(op, Trait.RESHAPE) and op.type != "Cast":
            break
        data = op.inputs[0]
    return data
