"""`convert_model`, which is also what the command runs."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from mo.back.onnx.writer import to_model_proto, write_onnx
from mo.back.staging import staged
from mo.compiler import compile_model
from mo.options import Options
from mo.transform import Context

if TYPE_CHECKING:
    from mo.back.tensorrt.network import Network


class Result:
    """A compiled model."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @functools.cached_property
    def network(self) -> Network:
        """The live TensorRT network. What you change in it is in the engine that `save` builds."""
        from mo.back.tensorrt.network import make_network

        return make_network(self._context)

    def save(self, path: str | os.PathLike[str]) -> None:
        with staged(Path(path), self._context.model.files) as temporary:
            if self._context.options.backend == "tensorrt":
                from mo.back.tensorrt.building import build_engine

                temporary.write_bytes(build_engine(self.network, self._context.options))
            else:
                write_onnx(self._context.model, self._context.options.opset, temporary)

    def to_proto(self) -> onnx.ModelProto:
        return to_model_proto(self._context.model, self._context.options.opset)


def convert_model(input_model: str | os.PathLike[str] | onnx.ModelProto, **flags: Any) -> Result:
    options = Options.parse(**flags)
    source = input_model if isinstance(input_model, onnx.ModelProto) else Path(input_model)
    result = Result(compile_model(source, options))
    if options.output_dir or options.model_name:
        result.save(options.output_path(source.stem if isinstance(source, Path) else "model"))
    return result
