"""Transforms that make a graph leaner without regard to its target."""
