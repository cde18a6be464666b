"""Rebuilding ops in another layout, with Transposes wherever they meet ops that stay."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from typing import NamedTuple

from mo.graph import Data, Op
from mo.middle.layout.moves import Move
from mo.middle.layout.views import (
    TransposeViews,
    as_transpose,
    before_transposes,
    is_permutable_constant,
    transposed_name,
)
from mo.ops.operands import Unknown
from mo.ops.orders import Order, identity, inverse, is_identity, permuted
from mo.transform import Builder, Context


class MoveResult(NamedTuple):
    refused: list[Op]  # the ops that turned out unable to move
    reordered: dict[Data, Order]  # the new ops' results, each with the order that it was put in


def apply_moves(moves: Mapping[Op, Move], known: Mapping[Data, TransposeViews], context: Context) -> MoveResult:
    """Make all the moves, or none if any op refuses."""
    if conflicting := [op for move in moves.values() for op in move.edited if op in moves]:
        return MoveResult(list(dict.fromkeys(conflicting)), {})
    rewriter = _Rewriter(moves, known, context)
    producers = {op: [before_transposes(data).producer for data in op.inputs] for op in moves}
    needs = {op: [producer for producer in producers[op] if producer in moves] for op in moves}
    order = [op for op in graphlib.TopologicalSorter(needs).static_order() if op is not None]
    refused = [op for op in order if not rewriter.rebuild(op)]
    if not refused:
        for op in order:
            if (on_commit := moves[op].on_commit) is not None:
                on_commit(context.builder(op))
        rewriter.name_results()
        for op in order:
            rewriter.redirect_readers(op)
    for op in (*reversed(order), *rewriter.stale, *rewriter.made):
        op.graph.remove_unused([op])
    return MoveResult(refused, dict(rewriter.rebuilt.values()))


class _Rewriter:
    """Builds the new ops beside the old ones. The graph is unchanged until `redirect_readers`."""

    def __init__(self, moves: Mapping[Op, Move], known: Mapping[Data, TransposeViews], context: Context) -> None:
        self.moves = moves
        self.known = dict(known)
        self.context = context
        self.rebuilt: dict[Data, tuple[Data, Order]] = {}  # each old output's replacement, and its order
        self.versions: dict[Data, list[tuple[Data, Order]]] = {}  # by root, its existing transposes
        self.constants: dict[tuple[Data, Order], Data] = {}
        self.made: dict[Op, None] = {}
        self.stale: list[Op] = []  # Transposes of the old outputs

    def rebuild(self, op: Op) -> bool:
        """Build the moved op, and return whether that succeeded."""
        move = self.moves[op]
        build = self.context.builder(op)
        operands = [
            self._in_order(x, move.inputs[at], op) if at in move.inputs else x for at, x in enumerate(op.inputs)
        ]
        try:
            results = move.rebuild(build, operands)
        except Unknown:
            return False
        finally:
            self.made |= build.made
        for at, (old, new) in enumerate(zip(op.outputs, results, strict=True)):
            order = move.outputs.get(at, identity(old.rank or 0))
            self.rebuilt[old] = new, order
            if new.producer in build.made:
                # Copy the shape: inference may not find again all that was known of it.
                new.producer.name = op.name
                new.dtype = old.dtype
                new.shape = old.shape and permuted(old.shape, order)
        return self._can_be_written(op, build)

    def _can_be_written(self, op: Op, build: Builder) -> bool:
        target = self.context.target
        changed = [new for new in build.made if new.type != op.type or new.attrs != op.attrs]
        return all(map(target.can_spell, changed)) or not target.can_spell(op)

    def name_results(self) -> None:
        for old, (new, order) in self.rebuilt.items():
            if new.producer in self.made:
                new.name = old.name if is_identity(order) else transposed_name(old)

    def redirect_readers(self, op: Op) -> None:
        """Give the readers that do not move the new outputs, transposed back to the order that they expect."""
        for root in op.outputs:
            for data in self._views(root).members:
                readers = [x for x in data.users if x not in self.moves and not _is_view_of(x, data)]
                if readers:
                    new = self._in_order(data, identity(data.rank or 0), data.producer or op)
                    if new.producer in self.made:
                        new.name = data.name
                    for reader in readers:
                        reader.graph.set_inputs(reader, [new if x is data else x for x in reader.inputs])
                if data is not root and data.producer is not None:
                    self.stale.append(data.producer)

    def _views(self, root: Data) -> TransposeViews:
        if root not in self.known:
            self.known[root] = TransposeViews.of(root)
        return self.known[root]

    def _in_order(self, data: Data, order: Order, reader: Op) -> Data:
        """`data` with its axes in `order`, from a tensor that exists if there is one."""
        root = before_transposes(data)
        if root not in self.rebuilt and is_identity(order):
            return data
        if is_permutable_constant(data):
            return self._constant(data, order, reader)
        views = self._views(root)
        scope = root.graph or self.context.model.graph
        if root not in self.versions:
            visible = ((each, own) for each, own in views.members.items() if scope.sees(each))
            self.versions[root] = [self.rebuilt[root]] if root in self.rebuilt else list(visible)
        wanted = permuted(views.members[data], order)
        wanted_form = views.form(wanted)
        versions = self.versions[root]
        for version, own_order in versions:
            if views.form(own_order) == wanted_form:
                return version
        # Prefer a tensor that differs only in axes of size 1, as that Transpose becomes a Reshape.
        same_memory = (each for each in versions if views.form(each[1]).memory == wanted_form.memory)
        base, base_order = next(same_memory, versions[0])
        build = self.context.builder(reader, scope)
        transposed = build.Transpose(base, perm=permuted(inverse(base_order), wanted))
        versions.append((transposed, wanted))
        self.made |= build.made
        return transposed

    def _constant(self, data: Data, order: Order, reader: Op) -> Data:
        if (data, order) not in self.constants:
            assert data.tensor is not None
            new = self.context.builder(reader).constant(data.tensor.array.transpose(order), data.dtype)
            new.name = transposed_name(data)
            self.constants[data, order] = new
        return self.constants[data, order]


def _is_view_of(op: Op, data: Data) -> bool:
    return as_transpose(op) is not None and op.inputs[0] is data
