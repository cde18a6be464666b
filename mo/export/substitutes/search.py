"""The table of substitutes, and the search for one that ends in allowed ops."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from mo.export.lowering.decomposition import Lowering
from mo.graph import Data, Op
from mo.ops.operands import Unknown, require
from mo.transform import Builder

_MAX_DEPTH = 4  # as from HardSigmoid over Clip, Min and Neg to Mul
_RESHAPE_WITHOUT_ALLOWZERO = ("Reshape", "Cast", "Expand")  # what the legalizer writes for it below opset 14

_SUBSTITUTES: defaultdict[str, list[Lowering]] = defaultdict(list)


def substitute_for(*op_types: str, floats_only: bool = False) -> Callable[[Lowering], Lowering]:
    """Of two substitutes that the toolchain allows as they are, the one that was defined first is taken."""

    def add(lowering: Lowering) -> Lowering:
        def checked(op: Op, build: Builder) -> Data | Sequence[Data | None] | None:
            require(not floats_only or (op.output.dtype is not None and op.output.dtype.is_float))
            return lowering(op, build)

        for op_type in op_types:
            _SUBSTITUTES[op_type].append(checked)
        return lowering

    return add


def substituted(op: Op, build: Builder) -> list[Data | None] | None:
    """An op that the toolchain rules out, in ops that it allows. Iterative deepening finds the most direct form."""
    if build.context.target.allows(op.type):
        return None
    for depth in range(_MAX_DEPTH):
        with contextlib.suppress(Unknown):
            return _in_allowed_ops(op, build, depth, frozenset())
    return None


def _in_allowed_ops(op: Op, build: Builder, depth: int, pending: frozenset[str]) -> list[Data | None]:
    """`pending` are the types that are being replaced, to which no substitute may lead back."""
    require(depth >= 0 and op.type not in pending)
    for lower in _SUBSTITUTES.get(op.type, ()):
        earlier = len(build.made)
        with contextlib.suppress(Unknown):
            if (replacement := lower(op, build)) is None:
                continue
            results: list[Data | None] = [replacement] if isinstance(replacement, Data) else list(replacement)
            for new in list(build.made)[earlier:]:
                if not _can_stay(new, build):
                    parts = _in_allowed_ops(new, build, depth - 1, pending | {op.type})
                    results = build.replace_made(new, parts, results)
            return results
    raise Unknown


def _can_stay(op: Op, build: Builder) -> bool:
    target = build.context.target
    if op.type == "Reshape" and all(map(target.allows, _RESHAPE_WITHOUT_ALLOWZERO)):
        return True
    return _will_fold(op, build) or target.is_legal(op)


def _will_fold(op: Op, build: Builder) -> bool:
    computed = [data.producer for data in op.inputs if data and not data.is_constant]
    return all(each is not None and each in build.made and _will_fold(each, build) for each in computed)
