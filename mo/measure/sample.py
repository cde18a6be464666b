"""One set of values for a model's inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mo.graph import Graph, dims
from mo.measure.runtime import Values

_MOST_DESCRIBED = 4


@dataclass(frozen=True, eq=False)
class Sample:
    label: str  # where it is from, or how it was generated
    feed: Values
    is_extreme: bool = False  # generated to find faults, so that the source may overflow or be ill-conditioned on it
    is_continuation: bool = False  # a later step of the same text as the sample before, so not held out apart from it


def describe(feed: Values) -> str:
    """The names and shapes of the first few inputs."""
    parts = [f"{name}{dims.show(x.shape) if isinstance(x, np.ndarray) else ''}" for name, x in feed.items()]
    if len(parts) > _MOST_DESCRIBED:
        parts[_MOST_DESCRIBED:] = ["..."]
    return ", ".join(parts) or "no inputs"


def cast_to_inputs(feed: Values, graph: Graph) -> Values:
    """For two stages of one compile, since --narrow_io or the target may have changed the input types of one."""
    cast = dict(feed)
    for data in graph.inputs:
        if data.dtype is not None and isinstance(value := feed.get(data.name), np.ndarray):
            cast[data.name] = value.astype(data.dtype.numpy, copy=False)
    return cast
