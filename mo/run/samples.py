"""The user's own values for a model's inputs."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, dims
from mo.graph.tensor import Array
from mo.run import Values


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except OSError as error:
        raise UsageError(f"--verify_inputs: cannot read '{path}': {error.strerror}") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"--verify_inputs: '{path}' is not an .npz of plain arrays\n  Write it with numpy.savez(file, name=array)."
        ) from error


def fitted(arrays: dict[str, Array], graph: Graph) -> Values:
    """The user's arrays as a feed for `graph`."""
    inputs = {data.name: data for data in graph.inputs}
    for name in sorted(arrays.keys() - inputs.keys()):
        raise UsageError(f"--verify_inputs: the result has no input '{name}'.{did_you_mean(name, inputs)}")
    for name, data in inputs.items():
        if name not in arrays and not (data.port and data.port.default):
            raise UsageError(f"--verify_inputs has no array for the input '{name}'")
    return {name: _fitted(np.asarray(array), inputs[name]) for name, array in arrays.items()}


def _fitted(array: Array, data: Data) -> Any:
    if data.container is not None or data.dtype is None:
        return list(array) if data.container and data.container.HasField("sequence_type") else array
    shape = data.port.shape if data.port else None
    kinds = {"float": "fiu", "int": "iub", "uint": "iub", "bool": "b", "string": "U", "complex": "c"}[data.dtype.kind]
    sizes_fit = all(dims.equal(*pair) is not False for pair in zip(array.shape, shape or (), strict=False))
    if array.dtype.kind not in kinds or not sizes_fit or (shape is not None and len(shape) != array.ndim):
        raise UsageError(
            f"--verify_inputs: '{data.name}' is a {array.dtype}{dims.show(array.shape)}, "
            f"but the input takes a {data.dtype}{dims.show(shape)}"
        )
    return array.astype(data.dtype.numpy)
