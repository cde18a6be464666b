"""Values in place of the results of an op that nothing can run, so that what follows it is checked too."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Container, Mapping

import numpy as np

from mo.graph import Data, DType, Graph, Shape
from mo.graph.tensor import Array
from mo.measure.runtime import CannotRun, Values
from mo.measure.weightless import WeightlessProto
from mo.verify.pairing import Pairing
from mo.verify.tensor_sizes import concrete_shape, symbol_sizes


class StandIns:
    """They are the source's own values where only the result has the op, and random ones where both models have it."""

    def __init__(
        self, pairing: Pairing, source: WeightlessProto, graph: Graph, unrunnable_in_source: Container[str]
    ) -> None:
        self._pairing = pairing
        self._source = source
        self._graph = graph
        self._unrunnable_in_source = unrunnable_in_source
        self._has_source_run = False
        self._random: dict[str, tuple[DType, Shape]] = {}
        self.from_source: list[str] = []

    def add(self, names: Collection[str]) -> None:
        """Stand in for these tensors of the result, if something reads them and the source has them too."""
        if not names:
            return
        pairing = self._pairing
        read = {name for node in pairing.result.nodes for name in node.reads}
        for name in names:
            if name not in read or name not in pairing.source.producer or name not in pairing.data:
                continue
            if name not in self._unrunnable_in_source:
                self.from_source.append(name)
            elif tensor_type := self._likely_type(pairing.data[name]):
                self._random[name] = tensor_type

    def run_source(self, run: Callable[[Mapping[str, Array]], Values], feed: Values) -> Values:
        """Call `run` with the random stand-ins. Their types are guesses, so they are dropped if the first run fails."""
        try:
            values = run(self._random_values(feed))
        except CannotRun:
            if self._has_source_run or not self._random:
                raise
            values = run({})
            self._random = {}
        self._has_source_run = True
        return values

    def for_result(self, feed: Values, expected: Values) -> dict[str, Array]:
        copied = {name: expected[name] for name in self.from_source if isinstance(expected.get(name), np.ndarray)}
        return self._random_values(feed) | copied

    def _likely_type(self, data: Data) -> tuple[DType, Shape] | None:
        """As inferred, or else as the source declares it, or else that of the op's first operand."""
        declared = [info.type.tensor_type for info in self._source.proto.graph.value_info if info.name == data.name]
        # An open dim reads as 0 here.
        declared_shapes = [tuple(dim.dim_value for dim in x.shape.dim) for x in declared if x.HasField("shape")]
        similar = [data, *data.producer.inputs[:1]] if data.producer else [data]
        guesses = [
            data.shape,
            *(shape for shape in declared_shapes if 0 not in shape),
            *(tensor.shape for tensor in similar),
            *(tuple(max(size, 1) for size in shape) for shape in declared_shapes),
        ]
        dtype = next((tensor.dtype for tensor in similar if tensor.dtype), None)
        shape = next((guess for guess in guesses if guess is not None), None)
        if dtype is None or dtype.numpy.kind not in "fiub" or shape is None:
            return None
        return dtype, shape

    def _random_values(self, feed: Values) -> dict[str, Array]:
        """They are seeded by the feed, so that they vary with the sample and are the same for both models."""
        if not self._random:
            return {}
        arrays = [value for value in feed.values() if isinstance(value, np.ndarray) and not value.dtype.hasobject]
        rng = np.random.default_rng([0, *(zlib.crc32(array.ravel()[:64].tobytes()) for array in arrays)])
        sizes = symbol_sizes(feed, self._graph)
        values = {}
        for name, (dtype, shape) in self._random.items():
            low = -2 if dtype.is_float else 0
            values[name] = np.asarray(rng.uniform(low, 2, concrete_shape(shape, sizes, unknown=1))).astype(dtype.numpy)
        return values
