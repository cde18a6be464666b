"""Open an ONNX model, from a path or from memory."""

from __future__ import annotations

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
        with source.open("rb") as file:
            proto = scan(file)
    except OSError as error:
        raise MoError(f"cannot read '{source}': {error.strerror}") from error
    except DecodeError as error:
        raise MoError(f"'{source}' is not an ONNX model, or is cut short") from error
    if not proto.HasField("graph"):
        raise MoError(f"'{source}' is not an ONNX model: it holds no graph")
    return read_model(proto, TensorReader(source), trust_dim_names, for_cutting)
