"""Ops written in terms of simpler ones, for any target that lacks them. Importing them fills `decomposition_of`."""

from mo.export.lowering import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    detection,
    normalization,
    pooling,
    rearranging,
    sampling,
)
