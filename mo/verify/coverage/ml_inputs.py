"""The values that exercise an op of ai.onnx.ml: each threshold of a tree ensemble, and each key of an encoder."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from mo.graph.tensor import Array
from mo.measure.dataflow import Node
from mo.verify.coverage.proto_index import attributes_of

TREES = {f"ai.onnx.ml::TreeEnsemble{kind}" for kind in ("Regressor", "Classifier", "")}
ENCODERS = {f"ai.onnx.ml::{x}" for x in ("LabelEncoder", "CategoryMapper", "OneHotEncoder", "Imputer", "Binarizer")}
_KEY_ATTRIBUTES = ("keys_", "cats_", "classes_", "replaced_value_", "threshold")
_MAX_ELEMENTS = 1 << 25
_TESTS = {
    b"BRANCH_LEQ": operator.le,
    b"BRANCH_LT": operator.lt,
    b"BRANCH_GTE": operator.ge,
    b"BRANCH_GT": operator.gt,
    b"BRANCH_EQ": operator.eq,
    b"BRANCH_NEQ": operator.ne,
}


def keys(node: Node, dtype: np.dtype[Any]) -> Array:
    """Those that an input of this type can hold."""
    found: list[Any] = []
    for name, value in _attributes(node).items():
        if name.startswith(_KEY_ATTRIBUTES):
            found += value if isinstance(value, list) else [value]
    texts = [key.decode(errors="replace") if isinstance(key, bytes) else key for key in found]
    if dtype.kind in "OU":
        return np.array([key for key in texts if isinstance(key, str)], object)
    numbers = [key for key in texts if not isinstance(key, str)]
    return np.array([key for key in numbers if dtype.kind == "f" or np.isfinite(key)]).astype(dtype)


def tree_rows(node: Node, usual_row: Array, is_imputed: bool = False) -> Array | None:
    """For each branch, rows that reach it with its feature at, just below and just above its threshold.

    The feature is NaN too if the ensemble takes missing values, or if they are replaced before it (`is_imputed`).
    None for the TreeEnsemble of opset 5, for more rows than fit in memory, and for a row that lacks a feature.
    """
    attributes = _attributes(node)
    thresholds = attributes.get("nodes_values") or attributes.get("nodes_values_as_tensor")
    if not thresholds or 2 * len(thresholds) * usual_row.size > _MAX_ELEMENTS:
        return None
    if max(attributes["nodes_featureids"]) >= usual_row.size:
        return None
    takes_nan = usual_row.dtype.kind == "f" and (is_imputed or "nodes_missing_value_tracks_true" in attributes)
    rows = list(_walk(attributes, thresholds, usual_row, takes_nan))
    return np.array(rows, usual_row.dtype).reshape(-1, usual_row.size)


def _walk(attributes: Mapping[str, Any], thresholds: list[float], usual_row: Array, takes_nan: bool) -> Iterator[Array]:
    trees = attributes["nodes_treeids"]
    position = {key: at for at, key in enumerate(zip(trees, attributes["nodes_nodeids"], strict=True))}
    roots = {tree: at for at, tree in reversed(list(enumerate(trees)))}
    pending = [(at, usual_row) for at in roots.values()]
    while pending:
        at, row = pending.pop()
        test = _TESTS.get(attributes["nodes_modes"][at])
        if test is None:  # a leaf
            continue
        feature, threshold = attributes["nodes_featureids"][at], thresholds[at]
        near = [_with_feature(row, feature, value) for value in _around(threshold, row.dtype)]
        yield from near
        if takes_nan:
            yield _with_feature(row, feature, np.nan)
        for outcome, children in ((True, "nodes_truenodeids"), (False, "nodes_falsenodeids")):
            leading_there = [x for x in (row, *near) if test(float(x[feature]), threshold) == outcome]
            if leading_there:
                pending.append((position[trees[at], attributes[children][at]], leading_there[0]))


def _around(threshold: float, dtype: np.dtype[Any]) -> list[Any]:
    if dtype.kind != "f":
        whole = int(np.clip(threshold, -(2**30), 2**30))
        return [whole, whole - 1, whole + 1]
    value = dtype.type(threshold)
    return [value, np.nextafter(value, dtype.type(-np.inf)), np.nextafter(value, dtype.type(np.inf))]


def _with_feature(row: Array, feature: int, value: Any) -> Array:
    changed = row.copy()
    changed[feature] = value
    return changed


def _attributes(node: Node) -> dict[str, Any]:
    """With tensors as lists. One whose data lies in a file is empty."""
    attributes = attributes_of(node)
    for name, value in attributes.items():
        if isinstance(value, onnx.TensorProto):
            is_inline = value.data_location != value.EXTERNAL
            attributes[name] = onnx.numpy_helper.to_array(value).ravel().tolist() if is_inline else []
    return attributes
