"""Lowering to a target, and writing it."""
