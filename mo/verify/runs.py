"""Inputs on which to set a result beside the same compile without what changes its outputs on purpose."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from mo.measure.inputs import BoundaryValues, InputSearch
from mo.measure.runtime import Values
from mo.measure.samples.reading import read_samples
from mo.transform import Context
from mo.verify.reference.adapter import Preprocessing
from mo.verify.result_form import ResultForm, Run

_MOST_MADE_UP = 4


def ordinary_runs(plain: Context, subject: ResultForm, run: Run) -> Iterator[tuple[Values, Values]]:
    """The user's feeds, or else a few made-up ones, each with what `run` gave."""
    graph, options = plain.model.graph, plain.options
    if options.verify_inputs is not None:
        return ((sample.feed, run(sample.feed)) for sample in read_samples(options.verify_inputs, graph))
    spread = Preprocessing(options, graph, plain.interface.port_names).spread
    trials = InputSearch(run, spread, plain.model, subject.limits, True, BoundaryValues()).planned()
    return itertools.islice(((trial.feed, values) for trial, values in trials if not trial.is_extreme), _MOST_MADE_UP)
