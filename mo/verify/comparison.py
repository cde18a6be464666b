"""Comparing the tensors that two runs share, each at its own tolerance."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from mo.graph.tensor import Array
from mo.measure.difference import TensorDiff, measure, measure_in_any_order
from mo.measure.runtime import Values
from mo.ops.orders import Order, identity, inverse, permuted
from mo.verify.config import VerifyConfig
from mo.verify.model_pair import ModelPair, Override
from mo.verify.pairing import Pair, Role
from mo.verify.tolerances import Precision, precisions, quantizes

_SAMPLES = 64  # elements by which to tell which order of axes a tensor is in
_MOST_AXES = 6


class Comparison:
    def __init__(self, bench: ModelPair, candidate: VerifyConfig, at_best: Precision) -> None:
        # Where the source quantizes too, a step that rounding tips is a tie like any other.
        allows_for_quantizing = not (bench.can_cut and quantizes(bench.reference.outline))
        self._precisions, self._at_best = precisions(bench.graph, at_best, allows_for_quantizing), at_best
        self._chosen, self._retyped = candidate.tolerance, candidate.retyped_ports
        self._of_source = candidate.source_precisions
        self._orders: dict[Pair, Order] = {}
        self.coarsest = functools.reduce(Precision.coarser, map(self.precision, bench.outputs), at_best)

    def precision(self, pair: Pair) -> Precision:
        ours = self._precisions.get(pair.data, self._at_best)
        return ours.coarser(self._of_source.get(pair.source, ours))

    def tolerance(self, pair: Pair) -> float:
        return self.precision(pair).tolerance if self._chosen is None else self._chosen

    def align(self, pairs: Iterable[Pair], wanted: Values, got: Values) -> None:
        """Find the order in which the result holds each tensor's axes. It serves until this is called again."""
        for pair in pairs:
            theirs, ours = wanted.get(pair.source), got.get(pair.result)
            if pair.may_be_transposed and isinstance(theirs, np.ndarray) and isinstance(ours, np.ndarray):
                self._orders[pair] = _likeliest_order(theirs, ours)

    def gaps(self, pairs: Iterable[Pair], wanted: Values, got: Values, only_finite: bool) -> dict[Pair, TensorDiff]:
        """Those that cannot be compared are left out."""
        found = {}
        for pair in pairs:
            if pair.source in wanted and pair.result in got:
                theirs = self._as_in_result(pair, wanted[pair.source])
                if (gap := self.gap(pair, theirs, got[pair.result], only_finite)) is not None:
                    found[pair] = gap
        return found

    def gap(self, pair: Pair, wanted: Any, got: Any, only_finite: bool) -> TensorDiff | None:
        tolerance = self.tolerance(pair)
        if pair.role in (Role.OUTPUT, Role.FOREIGN):
            if pair.role is Role.OUTPUT and pair.result in self._retyped:
                wanted, got = _in_one_type(wanted, got)
            return measure(got, wanted, tolerance, only_finite, by_slices=True)
        if not (isinstance(wanted, np.ndarray) and isinstance(got, np.ndarray)) or wanted.size != got.size:
            return None
        if wanted.dtype != got.dtype:
            if not wanted.dtype.kind == got.dtype.kind == "f":
                return None
            # Huge numbers, such as a mask's, need only be huge in both. Overflow is watched for apart.
            most = min(np.finfo(x.dtype).max for x in (wanted, got)) / 4
            wanted, got = (np.asarray(np.clip(x, -most, most), wanted.dtype) for x in (wanted, got))
        if wanted.shape == got.shape:
            return measure(got, wanted, tolerance, only_finite)
        return measure_in_any_order(got, wanted, tolerance) if pair.is_decisive else None

    def _as_in_result(self, pair: Pair, value: Any) -> Any:
        order = self._orders.get(pair)
        return value.transpose(order) if order and len(order) == value.ndim else value

    def given(self, pair: Pair, wanted: Array, values: Array) -> Override | None:
        """The result's `values` for both models, if they can be, in the narrower of their types."""
        if self._as_in_result(pair, wanted).shape != values.shape or wanted.dtype.kind != "f":
            return None
        order = self._orders.get(pair) or identity(values.ndim)
        with np.errstate(over="ignore"):
            theirs = np.asarray(values.transpose(inverse(order)), wanted.dtype, order="C")
        return Override(theirs, np.asarray(theirs.transpose(order), values.dtype, order="C"))


def _in_one_type(wanted: Array, got: Array) -> tuple[Array, Array]:
    """Floats may be rounded to the result's type, but integers must not wrap around."""
    if wanted.dtype.kind in "iu" and got.dtype.kind in "iu" and got.dtype.itemsize < 4:
        return wanted.astype(np.int64), got.astype(np.int64)
    with np.errstate(over="ignore"):  # the narrowing has been reported
        return wanted.astype(got.dtype), got


def _likeliest_order(wanted: Array, got: Array) -> Order:
    orders = itertools.permutations(range(wanted.ndim)) if wanted.ndim <= _MOST_AXES else ()
    fitting = [order for order in orders if permuted(wanted.shape, order) == got.shape]
    if len(fitting) < 2 or not got.size:
        return next(iter(fitting), identity(wanted.ndim))
    places = np.unravel_index(np.random.default_rng(0).integers(got.size, size=_SAMPLES), got.shape)

    def distance(order: Order) -> float:
        with np.errstate(all="ignore"):
            return float(
                np.nansum(np.minimum(np.abs(wanted.transpose(order)[places] - got[places].astype(float)), 1e30))
            )

    return min(fitting, key=distance)
