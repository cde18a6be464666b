"""Where a Softmax underflows, its Log loses its digits and then is minus infinity. LogSoftmax does neither."""

from __future__ import annotations

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.ops import families

NOTE = "where the source's Log of a Softmax underflows to minus infinity, the result's LogSoftmax is finite"


def is_log_softmax(data: Data) -> bool:
    while op := data.made_by("Cast", "Identity", "Transpose", *families.RESHAPES):
        data = op.inputs[0]
    return data.made_by("LogSoftmax") is not None


def without_underflow(wanted: Array, got: Array) -> Array:
    """`wanted`, with the result's numbers wherever both stand for less than the smallest float that has all digits."""
    if wanted.dtype.kind != "f" or wanted.shape != got.shape:
        return wanted
    kind = np.finfo(wanted.dtype)
    is_lost = np.isneginf(wanted) | ((wanted < np.log(kind.tiny)) & (wanted >= np.log(kind.smallest_subnormal) - 1))
    return np.where(is_lost & (got < np.log(kind.tiny)), got, wanted).astype(wanted.dtype)
