"""Comparing the tensors that two runs share, each at its own tolerance."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mo.graph import dtypes
from mo.graph.tensor import Array
from mo.measure.difference import TensorDiff, compare_sorted, compare_values
from mo.measure.runtime import Values
from mo.ops.orders import Order, identity, inverse, permuted
from mo.verify.config import VerifyConfig
from mo.verify.model_pair import ModelPair, Override
from mo.verify.pairing import PairRole, TensorPair
from mo.verify.tolerances import FP32, Precision, coarsest_of, precision_of_type, quantizer_types, source_precisions
from mo.verify.variation import compare_to_variation

_ELEMENTS_TO_TELL_LAYOUT = 64
_MAX_RANK_TO_PERMUTE = 6


class Comparator:
    """It knows each pair's tolerance, and in which order the result holds each tensor's axes."""

    def __init__(self, models: ModelPair, config: VerifyConfig, finest: Precision) -> None:
        """`finest` is the precision of the executable's own arithmetic, such as TF32. No tensor is held to more."""
        source = models.reference.model
        quantizers = quantizer_types(source, models.can_cut, config.expands_fused_ops)
        ports = _narrowed_ports(models, config)
        self._source_precisions = source_precisions(source, models.pairing.source, ports, quantizers)
        self._finest = finest.coarser(config.precision)
        self._config = config
        self._axis_orders: dict[TensorPair, Order] = {}
        self.ambiguous_layouts: set[TensorPair] = set()  # whose values fit several orders alike, as zeros do
        self.coarsest = coarsest_of([self._finest, *map(self.precision, models.outputs)])
        self.other_outputs: Sequence[Values] = ()  # the source's on a few ordinary samples, to show how much they vary

    def precision(self, pair: TensorPair) -> Precision:
        return self._source_precisions.get(pair.source, FP32).coarser(self._finest)

    def tolerance(self, pair: TensorPair) -> float:
        if self._config.tolerance is not None:
            return self._config.tolerance
        return self.precision(pair).tolerance

    def find_layouts(self, pairs: Iterable[TensorPair], expected: Values, actual: Values) -> None:
        """Find the order in which the result holds each tensor's axes. It is used until this is called again."""
        for pair in pairs:
            in_source, in_result = expected.get(pair.source), actual.get(pair.result)
            if pair.may_be_transposed and isinstance(in_source, np.ndarray) and isinstance(in_result, np.ndarray):
                self._axis_orders[pair], *others = _likeliest_orders(in_source, in_result)
                if others:
                    self.ambiguous_layouts.add(pair)
                else:
                    self.ambiguous_layouts.discard(pair)

    def diffs(
        self, pairs: Iterable[TensorPair], expected: Values, actual: Values, only_finite: bool
    ) -> dict[TensorPair, TensorDiff]:
        """Compare the pairs in two runs. Those that cannot be compared are left out."""
        diffs = {}
        for pair in pairs:
            if pair.source in expected and pair.result in actual:
                in_source = self._in_result_layout(pair, expected[pair.source])
                diff = self.diff(pair, in_source, actual[pair.result], only_finite)
                if diff is not None:
                    diffs[pair] = diff
        return diffs

    def diff(self, pair: TensorPair, expected: Any, actual: Any, only_finite: bool) -> TensorDiff | None:
        """An output must have the source's type and shape. An inner tensor need not, and may then give None."""
        tolerance = self.tolerance(pair)
        if pair.role in (PairRole.OUTPUT, PairRole.BEFORE_UNRUNNABLE):
            if pair.role is PairRole.OUTPUT and pair.result in self._config.retyped_ports:
                expected, actual = _in_one_type(expected, actual, self.precision(pair))
            diff = compare_values(actual, expected, tolerance, only_finite, by_slices=True)
            if diff.largest and not diff.wrong:
                return self._beyond_variation(pair, expected, actual) or diff
            return diff
        if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)) or expected.size != actual.size:
            return None
        if expected.dtype != actual.dtype:
            if actual.dtype == dtypes.BFLOAT16.numpy:
                actual = actual.astype(np.float32)
            if not expected.dtype.kind == actual.dtype.kind == "f":
                return None
            # Huge numbers, such as a mask's, need only be huge in both.
            limit = min(np.finfo(array.dtype).max for array in (expected, actual)) / 4
            actual = np.asarray(np.clip(actual, -limit, limit), expected.dtype)
            expected = np.asarray(np.clip(expected, -limit, limit), expected.dtype)
        if expected.shape == actual.shape:
            return compare_values(actual, expected, tolerance, only_finite)
        return compare_sorted(actual, expected, tolerance) if pair.is_checkpoint else None

    def override(self, pair: TensorPair, expected: Array, values: Array) -> Override | None:
        """`values`, which are in the result's layout, for both models. None unless they are floats that fit both.

        They are rounded to the narrower of the two types, so that both models get the same numbers.
        """
        if self._in_result_layout(pair, expected).shape != values.shape or expected.dtype.kind != "f":
            return None
        order = self._axis_orders.get(pair) or identity(values.ndim)
        with np.errstate(over="ignore"):
            for_source = np.asarray(values.transpose(inverse(order)), expected.dtype, order="C")
        return Override(for_source, np.asarray(for_source.transpose(order), values.dtype, order="C"))

    def _beyond_variation(self, pair: TensorPair, expected: Any, actual: Any) -> TensorDiff | None:
        """Only at the default tolerance of float32. Coarser arithmetic loses a small variation to rounding."""
        if self._config.tolerance is not None or self.precision(pair) != FP32 or not isinstance(expected, np.ndarray):
            return None
        others = [outputs[pair.source] for outputs in self.other_outputs if pair.source in outputs]
        shape = pair.data.shape if pair.data.rank == expected.ndim else None
        open_axes = tuple(axis for axis in range(expected.ndim) if not (shape and isinstance(shape[axis], int)))
        return compare_to_variation(actual, expected, others, open_axes, FP32.tolerance)

    def _in_result_layout(self, pair: TensorPair, value: Any) -> Any:
        order = self._axis_orders.get(pair)
        return value.transpose(order) if order and len(order) == value.ndim else value


def _narrowed_ports(models: ModelPair, config: VerifyConfig) -> dict[str, Precision]:
    """The inputs and outputs to which a flag gives a 16-bit float type."""
    flags = config.interface.flags
    asked = {dtypes.from_numpy(spec.dtype) for spec in flags.input if spec.dtype}
    if flags.narrow_type is not None:
        asked.add(dtypes.from_numpy(flags.narrow_type))
    types = {data.name: data.dtype for data in models.graph.inputs if data.dtype in asked}
    types |= {name: dtypes.from_numpy(dtype) for name, dtype in models.reference.output_types.items()}
    return {name: precision_of_type(dtype) for name, dtype in types.items() if precision_of_type(dtype) != FP32}


def _in_one_type(expected: Array, actual: Array, allowed: Precision) -> tuple[Array, Array]:
    """Floats may be rounded to the result's type if `allowed` is as coarse, but integers must not wrap around."""
    if expected.dtype.kind in "iu" and actual.dtype.kind in "iu" and actual.dtype.itemsize < 4:
        return expected.astype(np.int64), actual.astype(np.int64)
    if precision_of_type(dtypes.from_numpy(actual.dtype)).tolerance > allowed.tolerance:
        return expected, actual.astype(expected.dtype)
    with np.errstate(over="ignore"):  # the narrowing has been reported
        return expected.astype(actual.dtype), actual


def _likeliest_orders(expected: Array, actual: Array) -> list[Order]:
    """The permutations of `expected` that have the shape of `actual`, and are nearest to its values. At least one."""
    if expected.ndim > _MAX_RANK_TO_PERMUTE:
        return [identity(expected.ndim)]
    orders = itertools.permutations(range(expected.ndim))
    fitting = [order for order in orders if permuted(expected.shape, order) == actual.shape]
    if not fitting:
        return [identity(expected.ndim)]
    if len(fitting) == 1 or not actual.size:
        return fitting[:1]
    flat_indices = np.random.default_rng(0).integers(actual.size, size=_ELEMENTS_TO_TELL_LAYOUT)
    indices = np.unravel_index(flat_indices, actual.shape)

    def distance(order: Order) -> float:
        with np.errstate(all="ignore"):
            errors = np.abs(expected.transpose(order)[indices] - actual[indices].astype(float))
            return float(np.nansum(np.minimum(errors, 1e30)))

    distinct: dict[Order, Order] = {}  # orders that differ only in axes of size 1 count as one
    for order in fitting:
        distinct.setdefault(tuple(axis for axis in order if expected.shape[axis] > 1), order)
    distances = {order: distance(order) for order in distinct.values()}
    least = min(distances.values())
    return [order for order in distances if distances[order] == least]
