"""ONNX's test data: a folder `test_data_set_N` for each sample, with a TensorProto in each `input_N.pb`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from mo.errors import UsageError
from mo.graph import Graph
from mo.graph.tensor import Array
from mo.measure.samples.array_files import ArraySource, InMemoryArray
from mo.measure.samples.splitting import required_inputs


def tensors_in(files: Sequence[Path], graph: Graph) -> dict[str, ArraySource]:
    """One sample's tensors, by the inputs' names. Tensors that name no input go with the inputs in order."""
    tensors = [read_tensor(file) for file in sorted(files, key=lambda file: (len(file.name), file.name))]
    names = [name for name, _ in tensors]
    if not any(data.name in names for data in graph.inputs):
        names = [data.name for data in required_inputs(graph)]
        if len(names) != len(tensors):
            raise UsageError(
                f"there are {len(tensors)} tensor(s) for {len(names)} input(s), and none has an input's name\n"
                "  Name them, as in onnx.numpy_helper.from_array(array, name)."
            )
    return {name: InMemoryArray(array) for name, (_, array) in zip(names, tensors, strict=True)}


def read_tensor(file: Path) -> tuple[str, Array]:
    try:
        tensor = onnx.TensorProto.FromString(file.read_bytes())
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its values are in another file")
        return tensor.name, onnx.numpy_helper.to_array(tensor)
    except OSError as error:
        raise UsageError(f"cannot read '{file}': {error.strerror or error}") from error
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise UsageError(
            f"'{file}' is not an ONNX TensorProto that holds its own values, or is damaged\n"
            "  Give the inputs as arrays, with numpy.savez(file, name=array)."
        ) from error
