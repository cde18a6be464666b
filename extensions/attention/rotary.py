"""Rotary position embeddings. The two coordinates of a pair are in the two halves of a head, or are neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import mo
from mo.patterns import Pattern, ops, tensor

from ..common import RESHAPES, fixed, is_single_or_half, padded_shape, reshaped, shape
from .repeats import without_repeats
from .shapes import SWAP_HEADS_AND_TOKENS, expanded

cos, sin = tensor("cos"), tensor("sin")
x, first, second = (tensor(name).where(is_single_or_half) for name in ("x", "first", "second"))


def _is_joined_last(data: mo.Data) -> bool:
    return data.producer is not None and data.producer["axis"] in (-1, len(shape(data)) - 1)


def _joined(a: Pattern, b: Pattern) -> tuple[Pattern, Pattern]:
    """Two coordinates as the halves of a head, and as neighbours."""
    stacked = ops.Concat(reshaped(a) | a, reshaped(b) | b).where(_is_joined_last)
    return ops.Concat(a, b).where(_is_joined_last), reshaped(stacked.where(lambda data: shape(data)[-1] == 2))


rotated_halves, rotated_neighbours = _joined(-second, first)
halves, neighbours = _joined(
    ops.Sub(ops.Mul(first, cos), ops.Mul(second, sin)), ops.Add(ops.Mul(first, sin), ops.Mul(second, cos))
)


@mo.rule(ops.Add(ops.Mul(x, cos), ops.Mul(rotated_halves | rotated_neighbours, sin)), before="choose_layout")
def fuse_rotary_embedding(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """x * cos + rotate_half(x) * sin is RotaryEmbedding, and so is the same with neighbours for pairs."""
    interleaved = rotated_neighbours in match
    head = _paired(match, interleaved)
    if head is None or head != _columns_of(match[x]):
        return None
    sizes = shape(match[rotated_neighbours if interleaved else rotated_halves])
    if sizes != match[x].shape:
        return None
    _require_op(build)
    tables = []
    for table in (match[cos], match[sin]):
        if shape(table)[-1:] != sizes[-1:] or not (half := without_repeats(build, table, -1, 2, not interleaved)):
            raise mo.Unknown("its tables do not visibly hold one angle for both coordinates of each pair")
        tables.append(half)
    return _replace_rotation(build, match.root.output, head, tables, interleaved)


@mo.rule(halves | neighbours, before="choose_layout")
def fuse_rotation_of_pairs(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """a * cos - b * sin and a * sin + b * cos, of the pairs in a head and joined again, are RotaryEmbedding."""
    interleaved = neighbours in match
    if (head := _paired(match, interleaved)) is None or match[first].shape != match[second].shape:
        return None
    _require_op(build)
    tables = [match[cos], match[sin]]
    if match[first].rank == 5:  # each coordinate kept the axis that it was cut from
        if any(shape(table)[-1:] != (1,) for table in tables):
            return None
        tables = [build.reshape(table, shape(table)[:-1]) for table in tables]
    return _replace_rotation(build, match.root.output, head, tables, interleaved)


@mo.rule("RotaryEmbedding", before="use_group_query_attention")
def fuse_partial_rotation(op: mo.Op, build: mo.Builder) -> None:
    """RotaryEmbedding itself passes on the end of a head that it does not rotate."""
    if op.output.rank != 4 or op["rotary_embedding_dim"]:
        return
    head = _columns_of(op.inputs[0])
    if head.columns.step == 1 and (rejoined := _with_the_rest(op.output, head)):
        result, columns = rejoined
        wider = build.copy(
            op, [_cut(build, head.whole, columns), *op.inputs[1:]], rotary_embedding_dim=len(head.columns)
        )
        build.replace(result, wider[0])


def _cut(build: mo.Builder, whole: mo.Data, columns: range) -> mo.Data:
    return whole if len(columns) == shape(whole)[3] else build.Slice(whole, [columns.start], [columns.stop], [3])


def _require_op(build: mo.Builder) -> None:
    if build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):  # `use_runtime_rotary_embedding` then writes it
        return
    needs = build.context.requirements()
    needs.require_op("RotaryEmbedding")
    needs.check()


def _require_equal(build: mo.Builder, what: str, first: mo.Shape, second: mo.Shape) -> None:
    needs = build.context.requirements()
    needs.require_equal(what, first, second)
    needs.check()


class _Columns(NamedTuple):
    """A part of a tensor."""

    whole: mo.Data
    columns: range  # of its last axis


def _columns_of(data: mo.Data) -> _Columns:
    """Slices of slices were merged, so parts of a head may be cut from more than the head."""
    op = data.producer
    size = fixed(shape(data)[-1])
    if op is None or op.type not in ("Slice", "Split") or shape(op.inputs[0])[:-1] != shape(data)[:-1]:
        return _Columns(data, range(size))
    last = (-1, len(shape(data)) - 1)
    if op.type == "Split" and op["axis"] in last:
        start = sum(fixed(shape(earlier)[-1]) for earlier in op.outputs[: op.outputs.index(data)])
        part = slice(start, start + size)
    elif op.type == "Slice" and op.input(3) and op.inputs[3].ints in [(axis,) for axis in last]:
        starts = op.inputs[1].ints
        ends = op.inputs[2].ints
        steps = op.inputs[4].ints if op.input(4) else (1,)
        if not (starts and ends and steps and steps[0] > 0):
            raise mo.Unknown
        part = slice(starts[0], ends[0], steps[0])
    else:
        return _Columns(data, range(size))
    whole, columns = _columns_of(op.inputs[0])
    return _Columns(whole, columns[part])


def _coordinate(data: mo.Data) -> _Columns:
    """The columns of a head that hold one coordinate. They may be picked from a last axis that was split into pairs."""
    while (op := data.made_by(*RESHAPES)) and shape(op.inputs[0]) == (*shape(data), 1):
        data = op.inputs[0]
    op = data.made_by("Gather")
    if op and op["axis"] in (-1, 4) and op.inputs[0].rank == 5 and op.inputs[1].ints in ((0,), (1,)):
        pairs = op.inputs[0]
        columns = range(1, 2) if op.inputs[1].uniform_value == 1 else range(1)
    else:
        pairs, columns = _columns_of(data)
    split = pairs.made_by(*RESHAPES)
    if split is None or pairs.rank != 5 or shape(pairs)[4] != 2 or len(columns) != 1:
        return _columns_of(data)
    if split.inputs[0].shape != (*shape(pairs)[:3], 2 * shape(pairs)[3]):
        raise mo.Unknown
    whole, inner = _columns_of(split.inputs[0])
    return _Columns(whole, inner[columns[0] :: 2])


def _paired(match: mo.Match, interleaved: bool) -> _Columns | None:
    """The part of a tensor whose pairs have the coordinates `first` and `second`."""
    whole, a = _coordinate(match[first])
    same, b = _coordinate(match[second])
    if whole is not same or whole.rank != 4 or not a:
        return None
    both = range(a[0], a[0] + 2 * len(a))
    wanted = (both[::2], both[1::2]) if interleaved else (both[: len(a)], both[len(a) :])
    return _Columns(whole, both) if (a, b) == wanted else None


def _replace_rotation(
    build: mo.Builder, result: mo.Data, head: _Columns, tables: Sequence[mo.Data], interleaved: bool
) -> mo.Data | None:
    whole, columns = head
    rotary_dim = len(columns)
    sizes = (*shape(whole)[:3], rotary_dim)
    _require_equal(build, "the sizes of a head before and after its rotation", sizes, shape(result))
    rows = {padded_shape(table, 4)[1:] for table in tables}
    is_tokens_first = rows != {(1, sizes[2], rotary_dim // 2)}
    if is_tokens_first and rows != {(sizes[1], 1, rotary_dim // 2)}:
        raise mo.Unknown(
            f"its tables, {list(shape(tables[0]))}, are not known to have a row for each token of its heads, "
            f"{list(sizes)}; --dims declares dims of one name equal"
        )
    batch = sizes[0]
    tokens = sizes[1] if is_tokens_first else sizes[2]
    tables = [build.reshape(table, (padded_shape(table, 4)[0], tokens, rotary_dim // 2)) for table in tables]
    tables = [expanded(build, table, (batch, 1, 1), [whole]) for table in tables]
    if rejoined := _with_the_rest(result, head):
        result, columns = rejoined
    data = _cut(build, whole, columns)
    if is_tokens_first:
        data = build.Transpose(data, perm=SWAP_HEADS_AND_TOKENS)
    part = rotary_dim if len(columns) > rotary_dim else None
    data = build.RotaryEmbedding(data, *tables, interleaved=int(interleaved) or None, rotary_embedding_dim=part)
    if is_tokens_first:
        data = build.Transpose(data, perm=SWAP_HEADS_AND_TOKENS)
    build.replace(result, data)
    return None


def _with_the_rest(result: mo.Data, head: _Columns) -> tuple[mo.Data, range] | None:
    """Where only the front of a head is rotated: the head with its rest put back, and its columns."""
    concat = result.sole_user
    if concat is None or concat.type != "Concat" or concat.inputs[:-1] != (result,) or concat["axis"] not in (-1, 3):
        return None
    whole, rest = _columns_of(concat.inputs[1])
    columns = range(head.columns.start, head.columns.stop + len(rest))
    return (concat.output, columns) if whole is head.whole and rest == columns[len(head.columns) :] else None
