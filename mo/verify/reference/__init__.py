"""The source model, behind the interface of the result.

What the flags ask for is done a second time here, in NumPy and on the source's proto, and shares no code with the
transforms that it checks.
"""

from mo.verify.reference.source import Reference

__all__ = ["Reference"]
