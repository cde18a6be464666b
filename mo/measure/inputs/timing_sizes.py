"""The sizes at which a model is timed: the usual ones, and both ends of its open dims."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mo.errors import UsageError, did_you_mean
from mo.graph import dims
from mo.graph.dims import Symbol
from mo.measure.inputs.cost_estimator import MILLISECOND, CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, Sizes
from mo.measure.inputs.edge_sizes import EdgeSizes

_USUAL_LENGTH = 128
_USUAL_SIDE = {2: 224, 3: 32}  # by the number of open spatial axes: of an image, and of a volume
_BUDGET_FOR_UPPER_BOUNDS = 1000 * MILLISECOND
_BUDGET_WITHOUT_BOUNDS = 200 * MILLISECOND


class TimingSizes:
    """Each method gives sizes in the order to try them, until the model accepts one."""

    def __init__(self, constraints: DimConstraints, accepted: Sizes, costs: CostEstimator) -> None:
        self._constraints, self._accepted, self._costs = constraints, accepted, costs

    def usual(self) -> Iterator[Sizes]:
        sizes = self._constraints.sizes(self._usual_values())
        if sizes is not None and self._costs.fits(sizes):
            yield sizes
        yield self._accepted

    def smallest(self) -> Iterator[Sizes]:
        return EdgeSizes(self._constraints, self._accepted, self._costs).smallest()

    def largest(self, usual: Sizes) -> Iterator[Sizes]:
        """The upper end of every range, or as near to it as is affordable. They are never below the `usual` ones."""
        edges = EdgeSizes(self._constraints, usual, self._costs)
        if edges.bounded_groups():
            budget = max(_BUDGET_FOR_UPPER_BOUNDS, 8 * self._costs.work(usual))
        else:
            budget = max(_BUDGET_WITHOUT_BOUNDS, 2 * self._costs.work(usual))
        return edges.largest(list(self._constraints.free), budget)

    def given(self, shapes: Mapping[str, tuple[int, ...]]) -> Sizes:
        """Those of --opt_shape. An input that it leaves out follows the others, or has its usual sizes."""
        constraints = self._constraints
        values = self._given_values(shapes)
        free_values = self._usual_values()
        for symbol, size in values.items():
            if free := dims.as_symbol(constraints.resolved[symbol]):
                free_values[free] = size
        derived = constraints.sizes(free_values) or self._accepted
        sizes = Sizes(constraints.declared, {**derived.values, **values})
        for name, shape in shapes.items():
            if sizes.shapes[name] != shape or not constraints.allows(sizes.values):
                raise UsageError(
                    f"--opt_shape gives '{name}' the shape {dims.show(shape)}, which does not fit "
                    f"{dims.show(constraints.declared[name])}, its ranges or the other inputs"
                )
        return sizes

    def _given_values(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[Symbol, int]:
        declared = self._constraints.declared
        values = {}
        for name, shape in shapes.items():
            if name not in declared:
                raise UsageError(f"--opt_shape names '{name}', which is no input.{did_you_mean(name, declared)}")
            for dim, size in zip(declared[name], shape, strict=False):
                if symbol := dims.as_symbol(dim):
                    values[symbol] = size
        return values

    def _usual_values(self) -> dict[Symbol, int]:
        """A batch of one, and lengths that are common in use. With a cache, that is a step of one token."""
        constraints = self._constraints
        lengths = [symbol for symbol in constraints.free if not constraints.is_batch(symbol)]
        has_cache = any(map(constraints.is_cache, lengths))
        spatial = [symbol for symbol in lengths if all(at.rank > 3 for at in constraints.axes[symbol])]
        values = {}
        for symbol, (low, high) in constraints.free.items():
            if symbol not in lengths:
                wanted = 1
            elif has_cache:
                wanted = 1 if self._counts_new_tokens(symbol) else _USUAL_LENGTH
            elif symbol in spatial:
                wanted = _USUAL_SIDE.get(len(spatial), _USUAL_LENGTH)
            else:
                wanted = _USUAL_LENGTH
            values[symbol] = int(min(max(wanted, low), high))
        return values

    def _counts_new_tokens(self, symbol: Symbol) -> bool:
        return not self._constraints.is_cache(symbol) and all(at.rank <= 3 for at in self._constraints.axes[symbol])
