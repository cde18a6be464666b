from dataclasses import dataclass, field

import pytest

from mo.front.onnx.loader import load_onnx
from mo.measure.inputs import BoundaryValues, InputRanges, InputSearch
from mo.measure.runtime import CannotRun
from tests.support import compiled, parse, session_for


@dataclass
class Searched:
    trials: list = field(default_factory=list)
    refused: list = field(default_factory=list)  # feeds
    shortfalls: list = field(default_factory=list)
    unreached: dict = field(default_factory=dict)  # the upper bounds, by input and axis

    def shapes(self, name="x"):
        return [trial.feed[name].shape for trial in self.trials]

    def values(self, name="x"):
        return {x for trial in self.trials for x in trial.feed[name].ravel().tolist()}


@pytest.fixture
def searched():
    """What the search tries on a model. `run` stands for a source that would be slow, or that crashes."""

    def search(text, weights=None, limits=None, is_reduced=False, run=None, further=False, **flags):
        source, found = parse(text, 18, weights), Searched()
        session = None if run else session_for(source)

        def run_source(feed):
            try:
                return run(feed) if run else dict(enumerate(session.run(None, feed)))
            except Exception as error:
                found.refused.append(feed)
                raise error if isinstance(error, CannotRun) else CannotRun(str(error)) from None

        model = compiled(source, **flags).context.model
        as_read = load_onnx(source)
        as_read.definitions = model.definitions
        trials = InputSearch(
            run_source,
            lambda feed: {},
            model,
            limits or InputRanges(),
            is_reduced,
            BoundaryValues.of(as_read.graph),
        )
        found.trials += [trial for trial, _ in trials.planned()]
        found.trials += [trial for trial, _ in trials.further()] if further else []
        found.shortfalls += trials.shortfalls
        found.unreached = {(at.input, at.axis): high for at, high in trials.unreached_upper_bounds().items()}
        return found

    return search
