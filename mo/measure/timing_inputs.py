"""The inputs on which --tune and --benchmark time a model."""

from __future__ import annotations

import contextlib

from mo.measure.dataset import FixedDataset, GeneratedDataset, Run
from mo.measure.inputs import InputRanges
from mo.measure.runtime import CannotRun, Values
from mo.measure.samples.reading import read_samples
from mo.transform import Context


def feeds_to_time(context: Context, run: Run, ranges: InputRanges | None = None) -> list[Values]:
    """First the usual sizes, and then each end of the open dims that differs from those.

    The usual sizes are those of --opt_shape, else of the first sample of --verify_inputs, else common ones in range.
    """
    options, graph = context.options, context.model.graph
    shapes = {name: corners[1] for name, corners in ranges.shapes.items()} if ranges else dict(options.opt_shape)
    generated = GeneratedDataset.for_compile(context, ranges)
    if options.verify_inputs is None or options.opt_shape or options.optShapes:
        feeds = [sample.feed for sample in generated.samples_to_time(run, shapes)]
    else:
        sample, _ = next(FixedDataset(read_samples(options.verify_inputs, graph), "--verify_inputs").runs(run))
        feeds = [sample.feed]
        with contextlib.suppress(CannotRun):  # the samples may be given because no generated input is accepted
            feeds += [each.feed for each in generated.samples_to_time(run, shapes)[1:]]
    by_shapes: dict[str, Values] = {}
    for feed in feeds:
        by_shapes.setdefault(repr(shapes_of(feed)), feed)
    return list(by_shapes.values())


def shapes_of(feed: Values) -> list[tuple[int, ...]]:
    return [getattr(feed[name], "shape", ()) for name in sorted(feed)]
