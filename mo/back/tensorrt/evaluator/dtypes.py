"""TensorRT's types in NumPy. Narrow types are held in a wider one, in which NumPy computes quickly."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

# By the name of the member of `DataType`, since editions differ in which members they have.
DTYPES: dict[str, np.dtype[Any]] = {
    "FLOAT": np.dtype(np.float32),
    "HALF": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "FP8": np.dtype(ml_dtypes.float8_e4m3fn),
    "FP4": np.dtype(ml_dtypes.float4_e2m1fn),
    "E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "INT4": np.dtype(ml_dtypes.int4),
    "INT8": np.dtype(np.int8),
    "UINT8": np.dtype(np.uint8),
    "INT32": np.dtype(np.int32),
    "INT64": np.dtype(np.int64),
    "BOOL": np.dtype(np.bool_),
}

_WORKING_TYPES = {DTYPES[name]: DTYPES["FLOAT"] for name in ("HALF", "BF16", "FP8", "FP4", "E8M0")}
_WORKING_TYPES[DTYPES["INT4"]] = DTYPES["INT8"]


def working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which values of `dtype` pass from layer to layer."""
    return _WORKING_TYPES.get(dtype, dtype)


def widen(array: Array) -> Array:
    return array.astype(working_type(array.dtype), copy=False)


def round_to(array: Array, dtype: np.dtype[Any]) -> Array:
    """The nearest values that `dtype` can hold, in its working type."""
    return widen(array.astype(dtype, copy=False))
