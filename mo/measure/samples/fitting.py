"""Make stored arrays into feeds: match them with the inputs, cut them into samples, and convert their values."""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from mo.errors import UsageError, did_you_mean, some_names
from mo.graph import Data, Graph, Shape, dims
from mo.graph.tensor import Array
from mo.measure.runtime.onnx_runtime import Values
from mo.measure.samples.array_files import UNNAMED, ArraySource
from mo.transform.input_roles import declares_batch

_BATCH = 8  # the samples in a feed, where the input leaves that open
_MANY_VALUES = 1 << 20  # from here on, an open first axis is taken for a batch whatever it is called
_KINDS = {"float": "fiub", "int": "fiub", "uint": "fiub", "bool": "fiub", "string": "U", "complex": "c"}


def required_inputs(graph: Graph) -> list[Data]:
    return [data for data in graph.inputs if not (data.port and data.port.default)]


def declared_shape(data: Data) -> Shape | None:
    return data.port.shape if data.port and data.container is None else None


def feeds_from(arrays: Mapping[str, ArraySource], graph: Graph) -> tuple[int, Iterator[Values]]:
    """How many there are, and the feeds. An array that fits its input as it is goes into each of them."""
    columns = [_Column(stored, data) for data, stored in by_input(arrays, graph).items()]
    cuts = _cuts(columns)
    counts = {column.data.name: math.ceil(column.length / (step or 1)) for column, step in cuts.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} for '{name}'" for name, count in counts.items())
        raise UsageError(f"the arrays hold different numbers of samples: {listed}")
    count = max(counts.values(), default=1)
    parts = [each.parts(cuts[each]) if each in cuts else itertools.repeat(each.whole(), count) for each in columns]
    names = [column.data.name for column in columns]
    return count, (dict(zip(names, row, strict=True)) for row in (zip(*parts, strict=True) if parts else [()]))


def by_input(arrays: Mapping[str, ArraySource], graph: Graph) -> dict[Data, ArraySource]:
    inputs, required = {data.name: data for data in graph.inputs}, required_inputs(graph)
    if arrays.keys() == {UNNAMED} and UNNAMED not in inputs and len(required) == 1:
        return {required[0]: arrays[UNNAMED]}
    unused = sorted(arrays.keys() - inputs.keys())
    for name in inputs:
        if name not in arrays:
            _check_left_out(inputs[name], required, unused)
    if unused and len(unused) == len(arrays):
        raise UsageError(f"the result has no input '{unused[0]}'.{did_you_mean(unused[0], inputs)}")
    return {inputs[name]: stored for name, stored in arrays.items() if name in inputs}


def _check_left_out(data: Data, required: Sequence[Data], unused: Sequence[str]) -> None:
    """An input with a default needs no array, but one of the `unused` arrays may be its own under a misspelt name."""
    misspelt = [
        name for name in unused if difflib.SequenceMatcher(None, name.lower(), data.name.lower()).ratio() >= 0.8
    ]
    if misspelt:
        raise UsageError(f"the result has no input '{misspelt[0]}'. Did you mean '{data.name}'?")
    if data not in required:
        return
    remedy = "Write each under its input's name, with numpy.savez(file, name=array)."
    if UNNAMED in unused:
        raise UsageError(f"an array has no name, and the result has {len(required)} input(s)\n  {remedy}")
    others = f", but only for {some_names(unused)}\n  {remedy}" if unused else ""
    raise UsageError(f"there is no array for the input '{data.name}'{others}")


@dataclass(eq=False)
class _Column:
    """All that a file has for one input."""

    stored: ArraySource
    data: Data

    def __post_init__(self) -> None:
        self.shape, self.length = declared_shape(self.data), (*self.stored.shape, 0)[0]
        dtype = self.data.dtype if self.data.container is None else None
        if dtype is not None and self.stored.dtype != dtype.numpy and self.stored.dtype.kind not in _KINDS[dtype.kind]:
            raise self._misfit()

    def takes(self, sizes: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(sizes) == len(self.shape) and False not in map(dims.equal, sizes, self.shape)

    @property
    def is_one_sample(self) -> bool:
        """It may lack a batch of 1."""
        return self.takes(self.stored.shape) or self.takes((1, *self.stored.shape))

    @property
    def has_open_batch(self) -> bool:
        return bool(self.shape and not isinstance(self.shape[0], int) and self.takes(self.stored.shape))

    @property
    def is_long_batch(self) -> bool:
        if not (self.shape and self.has_open_batch):
            return False
        is_large = len(self.shape) > 1 and math.prod(self.stored.shape) > _MANY_VALUES
        return self.length > self.batch and (is_large or declares_batch(self.data))

    @property
    def batch(self) -> int:
        low, high = dims.bounds(self.shape[0]) if self.shape else (1, 1)
        return int(max(low, min(_BATCH, high), 1))

    def step(self) -> int | None:
        """The rows that make a feed, or None if the samples lie along an axis that the input does not have."""
        rest = self.stored.shape[1:]
        is_column_vector = rest == (1,) and dims.static(self.shape) is None
        if self.length and self.takes(rest) and not is_column_vector:
            return None
        if self.length and self.takes((self.batch, *rest)):
            if self.takes((self.length % self.batch or self.batch, *rest)):
                return self.batch
            raise self._misfit(f"\n  Give a number of samples that {self.batch} divides.")
        raise self._misfit()

    def whole(self) -> Any:
        array = self.stored.whole()
        return converted(array if self.takes(array.shape) else array[None], self.data)

    def parts(self, step: int | None) -> Iterator[Any]:
        return (converted(rows if step else rows[0, ...], self.data) for rows in self.stored.rows(step or 1))

    def _misfit(self, remedy: str = "") -> UsageError:
        return UsageError(
            f"'{self.data.name}' is a {self.stored.dtype}{dims.show(self.stored.shape)}, "
            f"but the input takes a {self.data.dtype}{dims.show(self.shape)}{remedy}"
        )


def _cuts(columns: list[_Column]) -> dict[_Column, int | None]:
    """The columns that hold many samples, with their steps."""
    cuts = {column: column.step() for column in columns if not column.is_one_sample}
    if not cuts:
        long = [column for column in columns if column.is_long_batch]
        alike = [column for column in columns if column.has_open_batch]
        if long and all(x.length == long[0].length for x in alike):
            step = min(column.batch for column in alike)
            sizes = step, long[0].length % step or step
            if all(x.takes((size, *x.stored.shape[1:])) for x in alike for size in sizes):
                return dict.fromkeys(alike, step)
        return {}
    # An open batch follows the others, if it has as many rows.
    steps = {column.length: step or 1 for column, step in cuts.items()}
    return cuts | {x: steps[x.length] for x in columns if x.has_open_batch and x.length in steps}


def converted(array: Array, data: Data) -> Any:
    """In the input's type. Floats may be rounded, but no value may become another."""
    if data.container is not None or data.dtype is None:
        return list(array) if data.container and data.container.HasField("sequence_type") and array.ndim else array
    with np.errstate(all="ignore"):
        result = array.astype(data.dtype.numpy, order="C", copy=False)
    if result.dtype == array.dtype or data.dtype.kind == "string":
        return result
    if data.dtype.kind in ("float", "complex"):
        lost = np.isfinite(array) != np.isfinite(result)
        if data.dtype.bits < 8:  # these have no infinity, and saturate
            lost |= np.abs(array) > float(ml_dtypes.finfo(result.dtype).max)  # type: ignore[no-untyped-call]
    else:
        lost = (result if data.dtype.bits >= 8 else result.astype(np.int8)) != array
    if lost.any():
        raise UsageError(f"'{data.name}' holds {array[lost].flat[0]}, which the input's type, {data.dtype}, cannot")
    return result
