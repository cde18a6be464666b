"""Layouts, types and preprocessing, done in NumPy around the source."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.measure.instrumentation.perturbation import perturbed
from mo.measure.interface_flags import InterfaceFlags, position, rearranged
from mo.measure.runtime import CannotRun, Values
from mo.verify.config import VerifyConfig
from mo.verify.reference.cutting import CutSource
from mo.verify.reference.frames import fitted
from mo.verify.reference.indexing import indexed_output
from mo.verify.reference.output_types import converted


class Adapter(InterfaceFlags):
    """Turns a feed of the result into one of the source, and the source's outputs into the result's."""

    def __init__(self, config: VerifyConfig, source: CutSource) -> None:
        super().__init__(config.interface.flags, config.model.graph, source.aliases)
        self._source = source
        self._frame = config.interface.frame
        self._rng = np.random.default_rng(0)

    def source_inputs(self, feed: Values, in_float64: bool = False, perturbation: float = 0) -> Values:
        """The last two arguments do for the preprocessing what those fields of `Instrumentation` do for a model."""
        adapted = {
            name: self._source_input(self.inputs[name], x, in_float64, perturbation)
            for name, x in feed.items()
            if name in self.inputs
        }
        return feed | adapted | self._source.frozen

    def result_outputs(self, values: Values) -> Values:
        with np.errstate(all="ignore"):
            values = values | {
                x: converted(values[x], to) for x, to in self._source.output_types.items() if x in values
            }
        moved = self._outputs & self._target_layouts.keys() & values.keys()
        return values | {x: rearranged(values[x], self.source_layouts[x], self._target_layouts[x]) for x in moved}

    def indexed(self, values: Values, feed: Values) -> Values:
        """The outputs of a whole batch, cut down to the parts that --output asks for. `feed` is the result's."""
        indices = self._source.output_indices
        try:
            return values | {
                name: indexed_output(values[name], indices[name], feed) for name in indices if name in values
            }
        except IndexError as error:
            raise CannotRun(f"--output: {error}") from None

    def fixed_sizes(self, data: Data) -> tuple[int, ...]:
        """Those of one of the result's inputs, in the source's layout, and with 0 for an open one."""
        sizes = [size if isinstance(size, int) else 0 for size in (data.port and data.port.shape) or ()]
        return self.in_source_layout(data.name, np.broadcast_to(0, sizes)).shape

    def _source_input(self, data: Data, array: Array, in_float64: bool, perturbation: float) -> Array:
        name, options = data.name, self._options
        array = self.in_source_layout(name, array)
        if (dtype := self._source.dtype(name)) is not None and array.dtype.kind not in "OU":
            array = array.astype(dtype, copy=False)
        if self._frame and self._frame.name == name:
            array = fitted(self._frame, array, in_float64)
        is_image = name in self.source_layouts or array.ndim in (3, 4, 5)
        if options.reverse_input_channels and is_image and (axis := self._channel_axis(data, 3)) is not None:
            array = np.flip(array, axis)
        if name in self._means:
            if perturbation and array.dtype.kind == "f":  # subtracting the mean magnifies the rounding of the input
                array = perturbed(array, perturbation, self._rng)
            array = array - self._along_channels(data, self._means[name], array)
        if name in self._scales:
            array = array / self._along_channels(data, self._scales[name], array)
        if options.scale and array.dtype.kind in "fV":
            array = array / array.dtype.type(options.scale)
        return np.asarray(array, order="C")

    def _channel_axis(self, data: Data, count: int) -> int | None:
        sizes = self.fixed_sizes(data)
        if (labels := self.source_layouts.get(data.name)) is not None:
            axis = position(labels, "c") % len(sizes) if "c" in labels else None
            return axis if axis is not None and sizes[axis] in (0, count) else None
        usual = [len(sizes) - 1, 1]  # NHWC, NCHW
        if len(sizes) == 3:
            usual.append(0)  # CHW
        return next((axis for axis in usual if 0 <= axis < len(sizes) and sizes[axis] == count), None)

    def _along_channels(self, data: Data, values: Sequence[float], array: Array) -> Array:
        axis = self._channel_axis(data, len(values))
        return np.array(values, array.dtype).reshape([-1 if at == axis else 1 for at in range(array.ndim)])
