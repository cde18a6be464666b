"""Frozen options, with their grammars."""

from mo.options.options import Options

__all__ = ["Options"]
