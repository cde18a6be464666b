"""A cheap test that spares the matcher nearly every op at which a pattern cannot hold."""

from __future__ import annotations

import functools

from mo.graph import Op
from mo.transform.patterns import PRODUCT_OPS, Chain, Conditional, Either, OpPattern, OtherOutput, Pattern, root_types

_MOST_VISITS = 48


class Prefilter:
    def __init__(self, pattern: Pattern) -> None:
        self.covered: set[str] = set()  # every type of op that a match may cover
        self._needs_of = functools.cache(self._find_needs)  # parts are shared, many times over
        self.needs = self._needs_of(pattern)

    def _find_needs(self, part: Pattern | None) -> set[frozenset[str]]:
        """Sets of op types, such that a match has an op of each."""
        match part:
            case OpPattern():
                self.covered.update(part.types)
                inner = (self._needs_of(each) for each in part.operands if isinstance(each, Pattern))
                return {frozenset(part.types)}.union(*inner)
            case Chain():
                self.covered.update(root_types(part), PRODUCT_OPS)  # in a sum too, where a product may hold the sign
                return set().union(*(self._needs_of(term) for term, _ in part.terms))
            case Either():
                first, second = self._needs_of(part.first), self._needs_of(part.second)
                unions = {a | b for a in first for b in second}
                return {each for each in unions if not any(other < each for other in unions)}
            case Conditional() | OtherOutput():
                return self._needs_of(part.inner)
        return set()

    def admits(self, root: Op) -> bool:
        """Whether the ops that the pattern needs can be reached from `root` through ops that it may cover."""
        if any(map(root.graph.model.op_types.isdisjoint, self.needs)):
            return False
        reached, pending = {root}, [root]
        while pending:
            for data in pending.pop().inputs:
                if (op := data.producer) is not None and op.type in self.covered and op not in reached:
                    if len(reached) == _MOST_VISITS:
                        return True
                    reached.add(op)
                    pending.append(op)
        return not any(map({op.type for op in reached}.isdisjoint, self.needs))
