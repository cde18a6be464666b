"""Open an ONNX model, from a path or from memory."""

from __future__ import annotations

import contextlib
import stat
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from mo.errors import MoError
from mo.front.onnx.reader import read_model
from mo.front.onnx.scanner import scan
from mo.front.onnx.tensors import TensorReader
from mo.graph import Model


def load_onnx(source: Path | onnx.ModelProto, trust_dim_names: bool = False, for_cutting: bool = False) -> Model:
    if isinstance(source, onnx.ModelProto):
        return read_model(source, TensorReader(None), trust_dim_names, for_cutting)
    try:
        return read_model(_scanned(source), TensorReader(source), trust_dim_names, for_cutting)
    except OSError as error:
        from mo.front.other_formats import why_unreadable

        raise MoError(why_unreadable(source, error)) from error


def _scanned(path: Path) -> onnx.ModelProto:
    if not stat.S_ISDIR(mode := path.stat().st_mode):
        if not stat.S_ISREG(mode):
            raise MoError(f"'{path}' is a pipe or a device, and mo reads weights in place\n  Save it as a file first.")
        with path.open("rb") as file, contextlib.suppress(DecodeError):
            proto = scan(file)
            if proto.HasField("graph"):
                return proto
    from mo.front.other_formats import what_it_is

    otherwise = (
        f"is not an ONNX model, or is cut short: it has {path.stat().st_size:,} bytes\n"
        "  Compare that with the original, and copy, download or export it again."
    )
    raise MoError(f"'{path}' {what_it_is(path) or otherwise}")
