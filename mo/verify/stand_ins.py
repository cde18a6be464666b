"""Values in place of the results of an op that nothing can run, so that what follows it is checked too."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mo.graph import Data, DType, Graph, Shape
from mo.graph.tensor import Array
from mo.measure.foreign_ops import ForeignOps
from mo.measure.runtime import CannotRun, Values
from mo.measure.weightless import WeightlessProto
from mo.verify.pairing import Pairing, shape_at, sizes_in


class StandIns:
    """They are the source's own where only the result has the op, and else made up."""

    def __init__(
        self, pairing: Pairing, source: WeightlessProto, graph: Graph, foreign: Sequence[ForeignOps], can_cut: bool
    ) -> None:
        """`foreign` has those of the source, and those of the result."""
        self._graph, self._have_served = graph, False
        self._made_up: dict[str, tuple[DType, Shape]] = {}
        self.borrowed: list[str] = []
        unrun = foreign[1].unrunnable if can_cut else {}
        read = {name for node in pairing.result.nodes for name in node.reads} if unrun else set()
        for name in unrun:
            if name not in read or name not in pairing.source.producer or (data := pairing.data.get(name)) is None:
                continue
            if name not in foreign[0].unrunnable:
                self.borrowed.append(name)
            elif form := self._likely_form(data, source):
                self._made_up[name] = form

    def _likely_form(self, data: Data, source: WeightlessProto) -> tuple[DType, Shape] | None:
        """As inferred, as the source declares it, or else as the op's first operand."""
        declared = [x.type.tensor_type for x in source.proto.graph.value_info if x.name == data.name]
        sizes = [tuple(dim.dim_value for dim in x.shape.dim) for x in declared if x.HasField("shape")]
        like = [data, *(data.producer.inputs[:1] if data.producer else ())]
        shapes = [
            data.shape,
            *filter(all, sizes),
            *(x.shape for x in like),
            *(tuple(max(n, 1) for n in x) for x in sizes),
        ]
        dtype, shape = (
            next(filter(None, (x.dtype for x in like)), None),
            next((x for x in shapes if x is not None), None),
        )
        return (dtype, shape) if dtype and dtype.numpy.kind in "fiub" and shape is not None else None

    def tried(self, run_source: Callable[[Mapping[str, Array]], Values], feed: Values) -> Values:
        """They are guesses. If the source refuses them from the start, it is checked without."""
        try:
            found = run_source(self._drawn(feed))
        except CannotRun:
            if self._have_served or not self._made_up:
                raise
            found, self._made_up = run_source({}), {}
        self._have_served = True
        return found

    def for_result(self, feed: Values, from_source: Values) -> dict[str, Array]:
        borrowed = {name: x for name in self.borrowed if isinstance(x := from_source.get(name), np.ndarray)}
        return self._drawn(feed) | borrowed

    def _drawn(self, feed: Values) -> dict[str, Array]:
        arrays = (x for x in feed.values() if isinstance(x, np.ndarray) and not x.dtype.hasobject and self._made_up)
        found, rng = {}, np.random.default_rng([0, *(zlib.crc32(x.ravel()[:64].tobytes()) for x in arrays)])
        for name, (dtype, shape) in self._made_up.items():
            values = rng.uniform(
                -2 if dtype.is_float else 0, 2, shape_at(shape, sizes_in(feed, self._graph), unknown=1)
            )
            found[name] = np.asarray(values).astype(dtype.numpy)
        return found
