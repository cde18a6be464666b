"""`--batch`, and rebatching: making a model that was exported for a fixed batch size take another.

`setting` decides whether the model needs it, `tracking` finds the batch axis of each tensor, and `rebatching` rewrites
the ops that have the old size hard-coded.
"""

from mo.front.interface.batch.setting import set_batch

__all__ = ["set_batch"]
