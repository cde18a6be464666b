"""Open an ONNX model, from a path or from memory."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from mo.errors import MoError
from mo.front.onnx.reader import read_model
from mo.front.onnx.scanner import scan
from mo.front.onnx.tensors import TensorReader
from mo.front.other_formats import opening, what_it_is
from mo.graph import Model


def load_onnx(source: Path | onnx.ModelProto, trust_dim_names: bool = False, for_cutting: bool = False) -> Model:
    if isinstance(source, onnx.ModelProto):
        return read_model(source, TensorReader(None), trust_dim_names, for_cutting)
    with opening(source):
        return read_model(_scanned(source), TensorReader(source), trust_dim_names, for_cutting)


def _scanned(path: Path) -> onnx.ModelProto:
    otherwise = (
        f"is not an ONNX model, or is cut short: it has {path.stat().st_size:,} bytes\n"
        "  Compare that with the original, and copy, download or export it again."
    )
    try:
        with path.open("rb") as file:
            if (proto := scan(file)).HasField("graph"):
                return proto
    except DecodeError as error:
        if "depth" in str(error).lower():
            otherwise = "is nested more deeply than protobuf can read\n  Flatten the control flow."
    raise MoError(f"'{path}' {what_it_is(path) or otherwise}")
