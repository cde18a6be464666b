"""What the steps of quantization find out and decide. Only the last step changes the graph."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from mo.graph import Data, DType, Graph, Op, Tensor
from mo.graph.tensor import Array
from mo.measure.error_stats import ErrorStats
from mo.measure.graph_copy import GraphCopy
from mo.quantize.grids import Grid, column_chunks, fit_grid
from mo.quantize.layers import Layer
from mo.quantize.placement import Placement
from mo.quantize.samples import Samples
from mo.quantize.statistics import Statistics
from mo.transform.capabilities import Capabilities, QuantizedForm


@dataclass(eq=False)
class Activation:
    """A tensor that may be quantized. What is quantized is the tensor over its `balance`."""

    axis: int  # that of its channels
    dtype: DType  # of its codes
    seen: Statistics
    balance: Array | None = None
    clipped: tuple[float, float] | None = None
    has_run_time_range: bool = False

    @property
    def divisors(self) -> Array:
        return np.ones_like(self.seen.low) if self.balance is None else self.balance

    @property
    def range(self) -> tuple[float, float]:
        low, high = (self.seen.low / self.divisors).min(initial=0), (self.seen.high / self.divisors).max(initial=0)
        return self.clipped or (float(low), float(high))

    def balanced(self, value: Array) -> Array:
        value = value.astype(np.float32, copy=False)
        return value if self.balance is None else value / self.spread(self.balance, value.ndim)

    def spread(self, by_channel: Array, rank: int) -> Array:
        return by_channel.reshape(-1, *(1,) * (rank - 1 - self.axis % rank))


@dataclass(eq=False)
class QuantizedWeights:
    grid: Grid
    codes: Tensor  # in the shape of the layer's matrix


@dataclass
class Plan:
    graph: Graph
    target: Capabilities
    samples: Samples
    reference: GraphCopy  # the graph before any step, to measure against
    layers: list[Layer] = field(default_factory=list)
    kept: Container[Op] = ()  # by --keep_precision
    errors: dict[str, ErrorStats] = field(default_factory=dict)  # by output, on the held-out samples
    least_decibels: float = 0  # what the outputs must keep, whatever that costs
    choosers: list[Op] = field(default_factory=list)  # the ops whose choices were taken from the reference
    chosen_outputs: list[str] = field(default_factory=list)  # those that follow from such choices, or from draws
    changes_nothing: bool = False
    activations: dict[Data, Activation] = field(default_factory=dict)
    bias_corrections: dict[tuple[Layer, QuantizedForm], Array] = field(default_factory=dict)
    _weights: dict[Hashable, QuantizedWeights] = field(default_factory=dict)

    @property
    def quantized(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.form]

    def placement(self, layers: Iterable[Layer] | None = None) -> Placement:
        """As things stand, or if only these layers were quantized."""
        return Placement(self.layers if layers is None else layers, self.target, self.kept)

    def finds_range(self, layer: Layer) -> bool:
        """Whether the range of its input is left to run time."""
        found = self.activations.get(layer.input)
        return bool(layer.form and layer.form.may_be_dynamic and (found is None or found.has_run_time_range))

    def input_by_channel(self, layer: Layer) -> Activation | None:
        """Its input, if that was measured along this layer's channel axis, which differs for a Conv and a MatMul."""
        found = self.activations.get(layer.input)
        return found if found is not None and found.axis == layer.channel_axis else None

    def matrix(self, layer: Layer) -> Array:
        """With the balance of its input undone in it."""
        found = self.activations.get(layer.input)
        if found is None or found.balance is None:
            return layer.matrix()
        return layer.matrix() * found.balance[layer.channels][:, :, None]

    def weights(
        self, layer: Layer, form: QuantizedForm, rounding: Callable[[Array, Grid], Array] | None = None
    ) -> QuantizedWeights:
        """They are made once, also for layers that share them. By default each is rounded to its nearest code."""
        key = layer.weights, layer.is_transposed, layer.shape, layer.op.get("alpha", 1), layer.dtype, form
        if key not in self._weights:
            importance, grids, codes = self._importance(layer), [], []
            for part in column_chunks(self.matrix(layer)):
                grids.append(grid := fit_grid(part, form, importance, layer.dtype))
                codes.append((rounding(part, grid) if rounding else grid.codes(part)).astype(form.weights.numpy))
            whole = Grid(
                form, np.concatenate([x.scales for x in grids], 2), np.concatenate([x.zeros for x in grids], 2)
            )
            self._weights[key] = QuantizedWeights(whole, Tensor.of(np.concatenate(codes, 2)))
        return self._weights[key]

    def _importance(self, layer: Layer) -> Array:
        found = self.input_by_channel(layer)
        if found is None or not found.seen.power.any():
            return np.ones(layer.shape[:2], np.float32)
        power = (found.seen.power / found.divisors**2)[layer.channels]
        return (power / power.mean() + 0.01).astype(np.float32)  # a channel that was idle may not stay so
