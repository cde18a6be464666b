"""Generated inputs that the source accepts, chosen to expose a wrong rewrite. docs/verification-inputs.md lists them.

Start at `search`, which lists the sets of inputs to try. `prober` runs the source on each.
`on_demand` draws further samples at sizes that the verifier asks for.

Sizes:  `constraint_guesses` guesses which dims are equal, as `dim_constraints`. From those, `ordinary_sizes` and
        `edge_sizes` propose sizes, `fact_violations` proposes ones that should be refused, and `cost_estimator`
        keeps them all within a budget.
Values: `usage` and `integer_limits` find what the graph does with each input, and `value_domain` what values follow.
        `feeds` draws them in one `distribution`, with `tensors` for each tensor.

Nothing here reads meaning into a name, so that renaming an input never changes a verdict.
"""

from mo.measure.inputs.dim_constraints import InputRanges, Sizes
from mo.measure.inputs.on_demand import SamplesOnDemand
from mo.measure.inputs.search import InputSearch
from mo.measure.inputs.usage import BoundaryValues

__all__ = [
    "BoundaryValues",
    "InputRanges",
    "InputSearch",
    "SamplesOnDemand",
    "Sizes",
]
