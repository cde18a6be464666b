"""`{type}` in `--output`, for the source: a value that an integer type cannot hold becomes the nearest that it can."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx.helper import make_node, np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype
from onnx.numpy_helper import from_array

from mo.graph import dtypes
from mo.graph.tensor import Array


def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype or array.dtype == bool or not dtypes.from_numpy(dtype).is_integer:
        return array.astype(dtype)
    if array.dtype.kind in "iu":
        own, limits = np.iinfo(array.dtype), _limits(dtype)
        low, high = np.array([max(own.min, limits.min), min(own.max, limits.max)], array.dtype)
    else:
        low, high = _float_limits(dtype, array.dtype == np.float64)
        array = array.astype(low.dtype)
    return np.asarray(np.clip(array, low, high)).astype(dtype)


def casting_nodes(name: str, own: int, dtype: np.dtype[Any]) -> list[onnx.NodeProto] | None:
    """From `NAME/uncast`, of the element type `own`, to `name`. None where it is left to `converted`.

    In the graph, a tie that rounding breaks before a cast to integers can be told from a fault.
    """
    code, last = np_dtype_to_tensor_dtype(dtype), f"{name}/uncast"
    if code >= onnx.TensorProto.BFLOAT16:
        return None
    source = tensor_dtype_to_np_dtype(own or onnx.TensorProto.DOUBLE)
    if dtype.kind not in "iu" or np.can_cast(source, dtype):
        return [make_node("Cast", [last], [name], to=code)]
    if source.kind in "iu" and dtype.itemsize == 8:  # Max and Min of old opsets take only floats, which would round
        return None
    low, high = _float_limits(dtype, source.kind in "iu" or source == np.float64)
    return [
        make_node("Constant", [], [f"{name}/least"], value=from_array(np.asarray(low))),
        make_node("Constant", [], [f"{name}/greatest"], value=from_array(np.asarray(high))),
        make_node("Cast", [last], [f"{name}/widened"], to=np_dtype_to_tensor_dtype(low.dtype)),
        make_node("Max", [f"{name}/widened", f"{name}/least"], [f"{name}/raised"]),
        make_node("Min", [f"{name}/raised", f"{name}/greatest"], [f"{name}/saturated"]),
        make_node("Cast", [f"{name}/saturated"], [name], to=code),
    ]


def _limits(dtype: np.dtype[Any]) -> Any:
    """NumPy's own iinfo lacks the 4-bit types."""
    return ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]


def _float_limits(dtype: np.dtype[Any], is_double: bool) -> tuple[Any, Any]:
    """The least and the greatest float that the integer type holds."""
    limits, kind = _limits(dtype), np.float64 if is_double else np.float32
    low, high = kind(limits.min), kind(limits.max)
    return low, high if int(high) <= limits.max else np.nextafter(high, low)
