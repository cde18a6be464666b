"""The changes between opsets that a table can state, and that therefore work in both directions."""

from __future__ import annotations

from dataclasses import dataclass

from mo.graph import DType, dtypes
from mo.ops import families


@dataclass(frozen=True)
class BecameInput:
    """An attribute that became an input."""

    since: int
    attribute: str
    index: int
    dtype: DType | None = dtypes.INT64  # None for that of the first input
    in_vector: bool = False  # a single number that is now a vector of one


BECAME_INPUTS: dict[str, tuple[BecameInput, ...]] = {
    **dict.fromkeys(families.REDUCTIONS, (BecameInput(18, "axes", 1),)),
    "ReduceSum": (BecameInput(13, "axes", 1),),
    "Squeeze": (BecameInput(13, "axes", 1),),
    "Unsqueeze": (BecameInput(13, "axes", 1),),
    "Split": (BecameInput(13, "split", 1),),
    "Slice": (BecameInput(10, "starts", 1), BecameInput(10, "ends", 2), BecameInput(10, "axes", 3)),
    "TopK": (BecameInput(10, "k", 1, in_vector=True),),
    "Clip": (BecameInput(11, "min", 1, None), BecameInput(11, "max", 2, None)),
    "Pad": (BecameInput(11, "pads", 1), BecameInput(11, "value", 2, None)),
    "Dropout": (BecameInput(12, "ratio", 1, dtypes.FLOAT32),),
    "DFT": (BecameInput(20, "axis", 2),),
    "Upsample": (BecameInput(9, "scales", 1, dtypes.FLOAT32),),
}

IMPLIED: dict[str, tuple[int, dict[str, object]]] = {
    "RoiAlign": (16, {"coordinate_transformation_mode": "output_half_pixel"}),
    "HammingWindow": (29, {"alpha": 25 / 46, "beta": 21 / 46}),
}
"""Attributes that came with an opset, and the values that ops before it behaved as, where those are not the default."""

RENAMED_MODES: dict[str, tuple[int, dict[str, str]]] = {
    "GridSample": (20, {"bilinear": "linear", "bicubic": "cubic"}),
}

NEW_CHOICES: dict[str, tuple[str, dict[str, int]]] = {
    "Pad": ("mode", {"wrap": 19}),
    "Resize": ("coordinate_transformation_mode", {"half_pixel_symmetric": 19}),
    **dict.fromkeys(("ScatterElements", "ScatterND"), ("reduction", {"max": 18, "min": 18, "mean": 29})),
}
"""Values that an older attribute gained, each with its opset."""

OLDEST_OPSET = 7  # an op of an earlier opset is read and written only if it had not changed by this one
NEGATIVE_AXES_SINCE = 11

LEGACY = "ai.onnx.v"
"""An old op with no exact counterpart keeps its meaning under a type such as "ai.onnx.v8::Scan", and passes through.

It keeps its old schema too. Where a few newer ops do the same, it has a decomposition.
"""

PER_GROUP_NORMALIZATION = f"{LEGACY}18::GroupNormalization"
ROUNDING_RESIZE = f"{LEGACY}10::Resize"
PER_ELEMENT_NORMALIZATION = f"{LEGACY}7::BatchNormalization"
