"""Other forms of the ops that every opset has, for a toolchain that lacks them.

Unlike a decomposition, a substitute need not be simpler: Relu is a Clip, and Clip is made of Relus. `search` picks the
form that the toolchain allows.
"""

from mo.export.substitutes import einsum, elementwise, layers, rearranging  # noqa: F401  fill the table
from mo.export.substitutes.search import substituted

__all__ = ["substituted"]
