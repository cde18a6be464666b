"""The cost model: which ops of a region should move to the new order of axes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from mo.graph import Op
from mo.middle.layout.min_cut import CostTerm, cheapest_subset
from mo.middle.layout.moves import Move
from mo.middle.layout.regions import LayoutRegion
from mo.middle.layout.views import TensorForm, TransposeViews, nominal_bytes
from mo.ops.orders import is_identity, permuted

# Costs are lexicographic: each unit outweighs any number of the next.
_BYTE = 1 << 60  # moved by a Transpose
_TRANSPOSE = 1 << 40
_SLOW_OP = 1 << 20  # an op in a layout in which it runs slower
_OP = 1
_FORBIDDEN = 1 << 200

# Few runtimes and opsets can transpose 4-bit and float8 types, so their small size must not attract a Transpose.
_NARROW_TYPE_PENALTY = 1 << 20


class _TensorUse(NamedTuple):
    """The form in which an op reads or writes a tensor now, and the form after its move, if that differs."""

    op: Op | None  # None for a graph input or a constant
    now: TensorForm
    moved: TensorForm | None


class _TensorUses(NamedTuple):
    nbytes: int
    uses: list[_TensorUse]

    def conversions(self, moving: Container[Op | None]) -> tuple[int, int]:
        """How many Transposes it takes to serve every use, and how many Transposes and Reshapes together."""
        forms = {use.moved if use.moved and use.op in moving else use.now for use in self.uses}
        return len({form.memory for form in forms}) - 1, len({form.exact for form in forms}) - 1


@dataclass(slots=True)
class _CostChange:
    """The exact effect of moving some ops."""

    bytes_before: int = 0
    bytes_after: int = 0
    added_transposes: int = 0
    added_ops: int = 0
    op_costs: int = 0

    def add(self, tensor: _TensorUses, moving: set[Op]) -> None:
        transposes_before, ops_before = tensor.conversions(())
        transposes_after, ops_after = tensor.conversions(moving)
        self.bytes_before += transposes_before * tensor.nbytes
        self.bytes_after += transposes_after * tensor.nbytes
        self.added_transposes += transposes_after - transposes_before
        self.added_ops += ops_after - ops_before

    def is_improvement(self) -> bool:
        if self.bytes_after > self.bytes_before:
            return False
        # Every op is also a kernel to launch, so more of them must at least halve the bytes.
        adds_ops = self.added_transposes > 0 or (self.added_transposes == 0 and self.added_ops > 0)
        if adds_ops and 2 * self.bytes_after > self.bytes_before:
            return False
        added_bytes = self.bytes_after - self.bytes_before
        return added_bytes * _BYTE + self.added_transposes * _TRANSPOSE + self.added_ops * _OP + self.op_costs < 0


def best_moves(region: LayoutRegion) -> dict[Op, Move]:
    tensors = [_tensor_uses(views, region) for views in region.views.values()]
    ops = list(region.moves)
    item_of = {op: index for index, op in enumerate(ops)}
    op_costs = {op: cost for op, move in region.moves.items() if (cost := _op_cost(op, move))}
    terms = [term for tensor in tensors for term in _tensor_terms(tensor, item_of)]
    terms += [CostTerm({item_of[op]}, when_chosen=cost > 0, weight=abs(cost)) for op, cost in op_costs.items()]
    terms += _quantization_terms(item_of)
    chosen = {ops[index] for index in cheapest_subset(terms)}
    if not chosen:
        return {}
    kept = _improving_ops(chosen, tensors, op_costs)
    return {op: move for op, move in region.moves.items() if op in kept}


def _tensor_uses(views: TransposeViews, region: LayoutRegion) -> _TensorUses:
    uses = []
    if views.root.producer is None:
        uses.append(_TensorUse(None, views.form(views.members[views.root]), None))
    for end, order in views.ends:
        move = region.moves.get(end.op)
        wanted = move.order_at(end) if move else None
        moved = None if wanted is None or is_identity(wanted) else views.form(permuted(order, wanted))
        uses.append(_TensorUse(end.op, views.form(order), moved))
    nbytes = nominal_bytes(views.root)
    dtype = views.root.dtype
    if dtype is not None and (dtype.bits < 8 or (dtype.is_float and dtype.bits == 8)):
        nbytes *= _NARROW_TYPE_PENALTY
    return _TensorUses(nbytes, uses)


def _tensor_terms(tensor: _TensorUses, item_of: dict[Op, int]) -> Iterator[CostTerm]:
    """Every form of the tensor that some op uses is paid for once."""
    weights: dict[tuple[bool, frozenset[int]], int] = defaultdict(int)
    for key, weight in ((attrgetter("memory"), tensor.nbytes * _BYTE + _TRANSPOSE), (attrgetter("exact"), _OP)):
        always_needed: set[Hashable] = set()
        users: dict[tuple[Hashable, bool], list[int]] = defaultdict(list)  # by form, and whether after their move
        for op, now, moved in tensor.uses:
            if op is None or moved is None or key(moved) == key(now):
                always_needed.add(key(now))
            else:
                users[key(now), False].append(item_of[op])
                users[key(moved), True].append(item_of[op])
        for (form, when_moved), items in users.items():
            if form not in always_needed:
                weights[when_moved, frozenset(items)] += weight
    return (CostTerm(set(items), when_moved, weight) for (when_moved, items), weight in weights.items())


def _op_cost(op: Op, move: Move) -> int:
    """A slowdown can keep a Transpose, but a speed-up only breaks ties, so that no move adds to the bytes."""
    cost = move.extra_ops * _OP
    if move.slowdown > 0:
        nbytes = min(nominal_bytes(op.inputs[0]), nominal_bytes(op.output))
        cost += int(move.slowdown * nbytes) * _BYTE + _SLOW_OP
    elif move.slowdown < 0:
        cost -= _SLOW_OP
    return cost


def _quantization_terms(item_of: dict[Op, int]) -> Iterator[CostTerm]:
    """A QuantizeLinear and its DequantizeLinear move together, so that no Transpose comes between them."""
    for op, item in item_of.items():
        if op.type == "QuantizeLinear":
            partners = [user for user in op.output.users if user.type == "DequantizeLinear"]
        elif op.type == "DequantizeLinear" and (source := op.inputs[0].made_by("QuantizeLinear")):
            partners = [] if source in item_of else [source]
        else:
            continue
        for partner in partners:
            if partner in item_of:
                # Moving both or neither pays one of these terms, and splitting the pair pays both.
                yield CostTerm({item, item_of[partner]}, when_chosen=False, weight=_FORBIDDEN)
                yield CostTerm({item, item_of[partner]}, when_chosen=True, weight=_FORBIDDEN)
            else:
                yield CostTerm({item}, when_chosen=True, weight=_FORBIDDEN)


def _improving_ops(chosen: set[Op], tensors: list[_TensorUses], op_costs: dict[Op, int]) -> set[Op]:
    """The connected components of `chosen` that improve the graph, by an exact count."""
    movers = [[use.op for use in tensor.uses if use.op and use.moved and use.op in chosen] for tensor in tensors]
    component = _components(chosen, movers)
    changes: dict[Op, _CostChange] = defaultdict(_CostChange)
    for ops, tensor in zip(movers, tensors, strict=True):
        if ops:
            changes[component[ops[0]]].add(tensor, chosen)
    for op in chosen & op_costs.keys():
        changes[component[op]].op_costs += op_costs[op]
    improving = {representative for representative, change in changes.items() if change.is_improvement()}
    return {op for op in chosen if component[op] in improving}


def _components(ops: set[Op], groups: list[list[Op]]) -> dict[Op, Op]:
    """For each op, a representative of its connected component. The ops of a group are connected.

    This runs for every region that moves. Using networkx would make models that need no cut pay for its import.
    """
    members = {op: [op] for op in ops}
    for group in groups:
        for one, other in itertools.pairwise(group):
            if members[one] is not members[other]:
                small, large = sorted((members[one], members[other]), key=len)
                large += small
                members |= dict.fromkeys(small, large)
    return {op: component[0] for op, component in members.items()}
