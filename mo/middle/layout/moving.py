"""Rebuilding ops in another layout, with Transposes wherever they meet ops that stay."""

from __future__ import annotations

import graphlib
import operator
from collections.abc import Mapping
from typing import NamedTuple

from mo.graph import Data, Op
from mo.middle.layout.moves import Move
from mo.middle.layout.views import Views, as_transpose, is_free, origin, transposed_name
from mo.ops.operands import Unknown
from mo.ops.orders import Order, identity, inverse, is_identity, permuted
from mo.transform import Builder, Context


class Outcome(NamedTuple):
    refused: list[Op]  # the ops that turned out unable to move
    reordered: dict[Data, Order]  # the new ops' results, each with the order that it was put in


def apply_moves(moves: Mapping[Op, Move], known: Mapping[Data, Views], context: Context) -> Outcome:
    """Make all the moves, or none if any op refuses."""
    if busy := [op for move in moves.values() for op in move.edited if op in moves]:
        return Outcome(list(dict.fromkeys(busy)), {})
    mover = _Mover(moves, known, context)
    needs = {op: [x for data in op.inputs if (x := origin(data).producer) in moves] for op in moves}
    order = [op for op in graphlib.TopologicalSorter(needs).static_order() if op is not None]
    refused = [op for op in order if not mover.rebuild(op)]
    if not refused:
        for op in order:
            if (afterwards := moves[op].afterwards) is not None:
                afterwards(context.builder(op))
        mover.name_results()
        for op in order:
            mover.redirect_readers(op)
    for op in (*reversed(order), *mover.stale, *mover.made):
        op.graph.remove_unused([op])
    return Outcome(refused, dict(mover.rebuilt.values()))


class _Mover:
    def __init__(self, moves: Mapping[Op, Move], known: Mapping[Data, Views], context: Context) -> None:
        self.moves, self.known, self.context = moves, dict(known), context
        self.rebuilt: dict[Data, tuple[Data, Order]] = {}  # each old result's successor, and the order that it has
        self.versions: dict[Data, list[tuple[Data, Order]]] = {}  # by root, the tensors at hand
        self.constants: dict[tuple[Data, Order], Data] = {}
        self.made: dict[Op, None] = {}
        self.stale: list[Op] = []

    def rebuild(self, op: Op) -> bool:
        move, build = self.moves[op], self.context.builder(op)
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
            order = move.results.get(at, identity(old.rank or 0))
            self.rebuilt[old] = new, order
            if new.producer in build.made:
                # The old dims may be known better than inference can know them again.
                new.producer.name, new.dtype = op.name, old.dtype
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

    def _views(self, root: Data) -> Views:
        if root not in self.known:
            self.known[root] = Views.of(root)
        return self.known[root]

    def _in_order(self, data: Data, order: Order, reader: Op) -> Data:
        """`data` with its axes in `order`, from a tensor that exists if there is one."""
        root = origin(data)
        if root not in self.rebuilt and is_identity(order):
            return data
        if is_free(data):
            return self._constant(data, order, reader)
        views, scope = self._views(root), root.graph or self.context.model.graph
        if root not in self.versions:
            visible = ((each, own) for each, own in views.members.items() if scope.sees(each))
            self.versions[root] = [self.rebuilt[root]] if root in self.rebuilt else list(visible)
        wanted, versions = permuted(views.members[data], order), self.versions[root]
        # The best is in the very form, and the next best differs only in axes of size 1.
        layout, form = views.forms(wanted)
        base, held = max(versions, key=lambda each: sum(map(operator.eq, views.forms(each[1]), (layout, form))))
        if views.forms(held)[1] == form:
            return base
        build = self.context.builder(reader, scope)
        versions.append((build.Transpose(base, perm=permuted(inverse(held), wanted)), wanted))
        self.made |= build.made
        return versions[-1][0]

    def _constant(self, data: Data, order: Order, reader: Op) -> Data:
        if (data, order) not in self.constants:
            assert data.tensor is not None
            new = self.context.builder(reader).constant(data.tensor.array.transpose(order), data.dtype)
            new.name, self.constants[data, order] = transposed_name(data), new
        return self.constants[data, order]


def _is_view_of(op: Op, data: Data) -> bool:
    return as_transpose(op) is not None and op.inputs[0] is data
