"""Applying chosen tunable rules wherever they match, with no timing."""

import numpy as np

from mo.testing import compiled_and_compared
from mo.transform.extensions import load_extensions

TUNABLE = [each.name for each in load_extensions().transforms if each.tunable]


def applied(rules, model, weights=None, **flags):
    """Compiled and compared. A tuple in `weights` is a shape, filled with small numbers of both signs."""
    assert set(rules.split()) <= set(TUNABLE)
    rng = np.random.default_rng(0)
    arrays = {
        name: rng.normal(0, 0.3, value).astype(np.float32) if isinstance(value, tuple) else np.asarray(value)
        for name, value in (weights or {}).items()
    }
    others = [name for name in TUNABLE if name not in rules.split()]
    return compiled_and_compared(model, weights=arrays, tune=True, disable=others, **flags)


def weight_shapes(result):
    """The output and input channels of each Conv's weights."""
    return [op.inputs[1].shape[:2] for op in result.graph.walk() if op.type == "Conv"]
