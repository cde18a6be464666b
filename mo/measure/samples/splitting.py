"""Make stored arrays into feeds: match them with the inputs, split them into samples, and convert their values."""

from __future__ import annotations

import difflib
import functools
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
from mo.transform.interface import switch_of, unread_inputs

_DEFAULT_BATCH = 8  # the samples in a feed, where the input leaves that open
_LARGE_ARRAY = 1 << 20  # from here on, an open first axis is taken for a batch whatever it is called
_CONVERTIBLE_KINDS = {"float": "fiub", "int": "fiub", "uint": "fiub", "bool": "fiub", "string": "U", "complex": "c"}


def required_inputs(graph: Graph) -> list[Data]:
    return [data for data in graph.inputs if not (data.port and data.port.default)]


def declared_shape(data: Data) -> Shape | None:
    return data.port.shape if data.port and data.container is None else None


def split_into_feeds(arrays: Mapping[str, ArraySource], graph: Graph) -> tuple[int, Iterator[Values]]:
    """The number of feeds, and the feeds. An array that fits its input as it is goes into each of them."""
    input_arrays = [_InputArray(stored, data) for data, stored in match_inputs(arrays, graph).items()]
    if not input_arrays:
        return 1, iter([{}])
    steps = _split_steps(input_arrays)
    counts = {array.data.name: math.ceil(array.length / (step or 1)) for array, step in steps.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} for '{name}'" for name, count in counts.items())
        raise UsageError(f"the arrays hold different numbers of samples: {listed}")
    count = max(counts.values(), default=1)
    values: dict[str, Iterator[Any]] = {}
    for array in input_arrays:
        if array in steps:
            values[array.data.name] = array.parts(steps[array])
        else:
            values[array.data.name] = itertools.repeat(array.read_all(), count)
    feeds = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
    return count, (_with_empty_arrays_checked(feed, input_arrays, graph) for feed in feeds)


def _with_empty_arrays_checked(feed: Values, arrays: Sequence[_InputArray], graph: Graph) -> Values:
    """An array may be empty against its input's range if the feed takes a branch that never reads it.

    That is so for the caches in the first step of a merged decoder.
    """
    too_short = [array for array in arrays if array.is_too_short(feed[array.data.name])]
    if not too_short:
        return feed
    switches = {op: feed.get(switch_of(op).name) for op in graph.ops if op.type == "If"}
    given = {op: value for op, value in switches.items() if value is not None}
    unread = unread_inputs(graph, [op["else_branch" if value.all() else "then_branch"] for op, value in given.items()])
    for array in too_short:
        if array.data not in unread:
            raise array.mismatch_error()
    return feed


def match_inputs(arrays: Mapping[str, ArraySource], graph: Graph) -> dict[Data, ArraySource]:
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
    """An input with a default needs no array, but one of the `unused` arrays may be its own under a misspelled name."""
    misspelled = [
        name for name in unused if difflib.SequenceMatcher(None, name.lower(), data.name.lower()).ratio() >= 0.8
    ]
    if misspelled:
        raise UsageError(f"the result has no input '{misspelled[0]}'. Did you mean '{data.name}'?")
    if data not in required:
        return
    remedy = "Write each under its input's name, with numpy.savez(file, name=array)."
    if UNNAMED in unused:
        raise UsageError(f"an array has no name, and the result has {len(required)} input(s)\n  {remedy}")
    others = f", but only for {some_names(unused)}\n  {remedy}" if unused else ""
    raise UsageError(f"there is no array for the input '{data.name}'{others}")


@dataclass(eq=False)
class _InputArray:
    """The array that a file has for one input. It may hold one sample or many."""

    stored: ArraySource
    data: Data

    def __post_init__(self) -> None:
        self.shape = declared_shape(self.data)
        self.length = self.stored.shape[0] if self.stored.shape else 0
        dtype = self.data.dtype if self.data.container is None else None
        if (
            dtype is not None
            and self.stored.dtype != dtype.numpy
            and self.stored.dtype.kind not in _CONVERTIBLE_KINDS[dtype.kind]
        ):
            raise self.mismatch_error()

    def accepts(self, sizes: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        if len(sizes) != len(self.shape):
            return False
        pairs = zip(sizes, self.shape, strict=True)
        return all(dims.equal(size, dim) is not False or (size == 0 and self._may_be_unread) for size, dim in pairs)

    @functools.cached_property
    def _may_be_unread(self) -> bool:
        return all(op.graph is not self.data.graph for op in self.data.users)

    def is_too_short(self, value: Any) -> bool:
        return self.shape is not None and value.size == 0 and False in map(dims.equal, value.shape, self.shape)

    @property
    def is_one_sample(self) -> bool:
        """Whether it fits the input as it is, or with a batch axis of 1 added."""
        return self.accepts(self.stored.shape) or self.accepts((1, *self.stored.shape))

    @property
    def has_open_batch(self) -> bool:
        return bool(self.shape and not isinstance(self.shape[0], int) and self.accepts(self.stored.shape))

    @property
    def is_long_batch(self) -> bool:
        if not (self.shape and self.has_open_batch):
            return False
        is_large = len(self.shape) > 1 and math.prod(self.stored.shape) > _LARGE_ARRAY
        return self.length > self.batch and (is_large or declares_batch(self.data))

    @property
    def batch(self) -> int:
        low, high = dims.bounds(self.shape[0]) if self.shape else (1, 1)
        return int(max(low, min(_DEFAULT_BATCH, high), 1))

    def step(self) -> int | None:
        """The rows that make a feed, or None if the samples lie along an axis that the input does not have."""
        rest = self.stored.shape[1:]
        is_column_vector = rest == (1,) and dims.static(self.shape) is None
        if self.length and self.accepts(rest) and not is_column_vector:
            return None
        if self.length and self.accepts((self.batch, *rest)):
            if self.accepts((self.length % self.batch or self.batch, *rest)):
                return self.batch
            raise self.mismatch_error(f"\n  Give a number of samples that {self.batch} divides.")
        raise self.mismatch_error()

    def read_all(self) -> Any:
        array = self.stored.read_all()
        return to_input_type(array if self.accepts(array.shape) else array[None], self.data)

    def parts(self, step: int | None) -> Iterator[Any]:
        return (to_input_type(rows if step else rows[0, ...], self.data) for rows in self.stored.rows(step or 1))

    def mismatch_error(self, remedy: str = "") -> UsageError:
        return UsageError(
            f"'{self.data.name}' is a {self.stored.dtype}{dims.show(self.stored.shape)}, "
            f"but the input takes a {self.data.dtype}{dims.show(self.shape)}{remedy}"
        )


def _split_steps(arrays: list[_InputArray]) -> Mapping[_InputArray, int | None]:
    """The arrays that hold many samples, each with the rows that make a feed, as `_InputArray.step` gives them."""
    steps = {array: array.step() for array in arrays if not array.is_one_sample}
    if not steps:
        return _long_batch_steps(arrays)
    # An array for an open batch is split like the others, if it has as many rows.
    step_by_length = {array.length: step or 1 for array, step in steps.items()}
    for array in arrays:
        if array.has_open_batch and array.length in step_by_length:
            steps[array] = step_by_length[array.length]
    return steps


def _long_batch_steps(arrays: list[_InputArray]) -> dict[_InputArray, int]:
    """Every array fits its input as it is, but a long batch is still split, to bound the memory."""
    length = next((array.length for array in arrays if array.is_long_batch), None)
    batched = [array for array in arrays if array.has_open_batch]
    if length is None or any(array.length != length for array in batched):
        return {}
    step = min(array.batch for array in batched)
    last = length % step or step
    if all(array.accepts((size, *array.stored.shape[1:])) for array in batched for size in (step, last)):
        return dict.fromkeys(batched, step)
    return {}


def to_input_type(array: Array, data: Data) -> Any:
    """Floats may be rounded. Any other change of a value, such as an overflow, is a UsageError."""
    if data.container is not None or data.dtype is None:
        is_sequence = data.container is not None and data.container.HasField("sequence_type")
        return list(array) if is_sequence and array.ndim else array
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
