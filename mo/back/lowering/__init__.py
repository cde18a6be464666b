"""Ops written in terms of simpler ones, for any target that lacks them."""

from mo.back.lowering import activations, arithmetic, attention, movement, normalization  # noqa: F401  fill the table
