"""Choose the order of every tensor's axes, so that Transposes move the fewest bytes. See docs/layout.md.

    choice.py           the pass `choose_layout` and its rounds
    views.py            a tensor together with its transposes
    propagation.py      whether one op can work in another order
    moves.py            that op's move, derived from its record
    special_moves.py    the moves that are written by hand
    regions.py          growing regions of ops that could move together
    costs.py            the cost model; the penalties of slower ops are in mo/back/cpu_costs.py
    min_cut.py          the cheapest choice of ops
    rewriting.py        rebuilding the chosen ops
    neighbours.py, shuffles.py    local rules, with those of mo/middle/transposes.py
    explanation.py      `--explain layout`

To let another op change layout, describe its axes in its record: for most, `axes=along("axis")` is enough. Then add a
case to tests/middle/layout/test_propagation.py, which runs the op on ONNX Runtime in all 24 orders of four axes.
"""
