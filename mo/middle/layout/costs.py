"""Which ops of a region should move."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from mo.graph import Op
from mo.middle.layout.cut import CostTerm, cheapest_subset
from mo.middle.layout.moves import Move
from mo.middle.layout.regions import Region
from mo.middle.layout.views import Views, nominal_bytes
from mo.ops.orders import is_identity, permuted

# Each unit outweighs any number of the next: bytes moved, Transposes, ops in their fast form, other ops.
_BYTE, _TRANSPOSE, _FAST_FORM, _OP = 1 << 60, 1 << 40, 1 << 20, 1
_FORBIDDEN = 1 << 200
_NARROW = 1 << 20


class _Use(NamedTuple):
    """The form in which an op has a tensor now, and the one after its move, if that differs."""

    op: Op | None
    now: tuple[Hashable, Hashable]
    moved: tuple[Hashable, Hashable] | None


class _Tensor(NamedTuple):
    size: int
    uses: list[_Use]

    def copies(self, moving: Container[Op | None]) -> tuple[int, int]:
        """How many Transposes it takes to serve every use, and how many ops in all."""
        forms = {use.moved if use.moved and use.op in moving else use.now for use in self.uses}
        return len({form[0] for form in forms}) - 1, len({form[1] for form in forms}) - 1


def best_moves(region: Region) -> dict[Op, Move]:
    tensors = [_tensor(views, region) for views in region.views.values()]
    ops = list(region.moves)
    number = {op: index for index, op in enumerate(ops)}
    terms = [term for tensor in tensors for term in _tensor_terms(tensor, number)]
    own = {op: cost for op, move in region.moves.items() if (cost := _own_cost(op, move))}
    terms += [CostTerm({number[op]}, cost > 0, abs(cost)) for op, cost in own.items()]
    terms += _quantization_terms(number)
    chosen = {ops[index] for index in cheapest_subset(terms)}
    kept = _improving(chosen, tensors, own) if chosen else chosen
    return {op: move for op, move in region.moves.items() if op in kept}


def _tensor(views: Views, region: Region) -> _Tensor:
    uses = []
    if views.root.producer is None:
        uses.append(_Use(None, views.forms(views.members[views.root]), None))
    for end, order in views.ends:
        wanted = move.order_at(end) if (move := region.moves.get(end.op)) else None
        moved = None if wanted is None or is_identity(wanted) else views.forms(permuted(order, wanted))
        uses.append(_Use(end.op, views.forms(order), moved))
    # Few runtimes and opsets can transpose the narrowest types, so their small size must not attract a Transpose.
    dtype = views.root.dtype
    is_narrow = dtype is not None and (dtype.bits < 8 or (dtype.is_float and dtype.bits == 8))
    return _Tensor(nominal_bytes(views.root) * (_NARROW if is_narrow else 1), uses)


def _tensor_terms(tensor: _Tensor, number: dict[Op, int]) -> Iterator[CostTerm]:
    """Every form of the tensor that some op uses is paid for once."""
    weights: dict[tuple[bool, frozenset[int]], int] = defaultdict(int)
    for level, weight in enumerate((tensor.size * _BYTE + _TRANSPOSE, _OP)):
        settled, users = set(), defaultdict(list)
        for op, now, moved in tensor.uses:
            if op is None or moved is None or moved[level] == now[level]:
                settled.add(now[level])
            else:
                users[now[level], False].append(number[op])
                users[moved[level], True].append(number[op])
        for (form, when_moved), items in users.items():
            if form not in settled:
                weights[when_moved, frozenset(items)] += weight
    return (CostTerm(set(items), when_moved, weight) for (when_moved, items), weight in weights.items())


def _own_cost(op: Op, move: Move) -> int:
    """A slowdown can keep a Transpose, but a speed-up only breaks ties, so that no move adds to the bytes."""
    cost = move.extra_ops * _OP
    if move.slowdown > 0:
        return cost + int(move.slowdown * min(map(nominal_bytes, (op.inputs[0], op.output)))) * _BYTE + _FAST_FORM
    return cost - _FAST_FORM * (move.slowdown < 0)


def _quantization_terms(number: dict[Op, int]) -> Iterator[CostTerm]:
    """Nothing may come between a QuantizeLinear and its DequantizeLinear."""
    for op, index in number.items():
        if op.type == "QuantizeLinear":
            partners = [user for user in op.output.users if user.type == "DequantizeLinear"]
        elif op.type == "DequantizeLinear" and (source := op.inputs[0].made_by("QuantizeLinear")):
            partners = [] if source in number else [source]
        else:
            continue
        for partner in partners:
            if partner in number:
                yield from (CostTerm({index, number[partner]}, side, _FORBIDDEN) for side in (False, True))
            else:
                yield CostTerm({index}, True, _FORBIDDEN)


def _improving(chosen: set[Op], tensors: list[_Tensor], own: dict[Op, int]) -> set[Op]:
    """The connected parts of `chosen` that leave the graph better by an exact count."""
    movers = [[use.op for use in tensor.uses if use.op and use.moved and use.op in chosen] for tensor in tensors]
    parts = _connected(chosen, movers)
    totals: dict[Op, list[int]] = defaultdict(lambda: [0, 0, 0, 0, 0])
    for op, tensor in ((moving[0], tensor) for moving, tensor in zip(movers, tensors, strict=True) if moving):
        (before, ops_before), (after, ops_after) = tensor.copies(()), tensor.copies(chosen)
        changes = before * tensor.size, after * tensor.size, after - before, ops_after - ops_before, 0
        part = parts[op]
        totals[part] = [total + change for total, change in zip(totals[part], changes, strict=True)]
    for op in chosen & own.keys():
        totals[parts[op]][4] += own[op]

    def is_better(before: int, after: int, more_transposes: int, more_ops: int, rest: int) -> bool:
        # Every op is also a kernel to launch, so more of them must at least halve the bytes.
        adds_ops = more_transposes > 0 or (more_transposes == 0 and more_ops > 0)
        is_lighter = after * (2 if adds_ops else 1) <= before
        return is_lighter and (after - before) * _BYTE + more_transposes * _TRANSPOSE + more_ops * _OP + rest < 0

    better = {part for part, total in totals.items() if is_better(*total)}
    return {op for op in chosen if parts[op] in better}


def _connected(ops: set[Op], groups: list[list[Op]]) -> dict[Op, Op]:
    """For each op, one that stands for all that it is linked to through the groups."""
    parts = {op: [op] for op in ops}
    for one, other in (pair for group in groups for pair in itertools.pairwise(group)):
        if parts[one] is not parts[other]:
            small, large = sorted((parts[one], parts[other]), key=len)
            large += small
            parts |= dict.fromkeys(small, large)
    return {op: part[0] for op, part in parts.items()}
