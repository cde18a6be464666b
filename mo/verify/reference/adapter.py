"""Layouts, types and preprocessing, done in NumPy around the source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mo.graph import Data, Graph
from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.options import Options
from mo.options.channel_values import ChannelValues
from mo.options.layouts import Labels, LayoutSpec
from mo.verify.config import VerifyConfig
from mo.verify.reference.cutting import CutSource
from mo.verify.reference.frames import fitted
from mo.verify.reference.output_types import converted


def position(labels: Labels, label: str) -> int:
    """Past an ellipsis, it is counted from the end."""
    at = labels.index(label)
    return at - len(labels) if "..." in labels[:at] else at


def rearranged(array: Array, old: Labels, new: Labels) -> Array:
    shared = [label for label in old if label in new and label not in ("?", "...")]
    return np.moveaxis(array, [position(old, x) for x in shared], [position(new, x) for x in shared])


class Preprocessing:
    """What the flags say of each of the result's inputs and outputs. `aliases` are the names that cuts gave them."""

    def __init__(self, options: Options, graph: Graph, aliases: Mapping[str, str]) -> None:
        self._options = options
        self.inputs = {x.name: x for x in graph.inputs if x.container is None and not (x.port and x.port.default)}
        self._outputs = {output.name for output in graph.outputs}
        self._aliases = {alias: name for alias, name in aliases.items() if alias not in self._outputs}
        self._means = {name: each.values for name, each in self._named("mean_values")}
        self._scales = {name: each.values for name, each in self._named("scale_values")}
        self.source_layouts, self._target_layouts = {}, {}
        for name, spec in (pair for x in ("layout", "source_layout", "target_layout") for pair in self._named(x)):
            if spec.source:
                self.source_layouts[name] = spec.source
            if spec.target:
                self._target_layouts[name] = spec.target

    def in_source_layout(self, name: str, array: Array) -> Array:
        if name not in self._target_layouts:
            return array
        return rearranged(array, self._target_layouts[name], self.source_layouts[name])

    def _named(self, flag: str) -> list[tuple[str, Any]]:
        entries: Sequence[LayoutSpec | ChannelValues] = getattr(self._options, flag)
        if entries and entries[0].name is None:
            return list(zip(self.inputs, entries, strict=False))
        return [(self._aliases.get(str(each.name), str(each.name)), each) for each in entries]

    def spread(self, feed: Values) -> Values:
        """Floats of about -2 to 2, moved to where the means and scales expect their data.

        As they are, a mean of 120 would make them all alike, and hide a fault such as channels in the wrong order.
        """
        moved = {}
        for name in self.inputs.keys() & feed.keys():
            mean = float(np.mean(self._means.get(name, 0)))
            scale = float(np.abs(self._scales.get(name, self._options.scale or 1)).mean())
            if feed[name].dtype.kind == "f" and (mean or scale != 1):
                width = max(scale, abs(mean) / (2 if scale == 1 else 10))  # with no scale, from 0 to twice the mean
                most = float(np.finfo(dtype := feed[name].dtype).max)
                moved[name] = np.asarray(np.clip(feed[name].astype(float) * width + mean, -most, most), dtype)
        return moved


class Adapter(Preprocessing):
    def __init__(self, candidate: VerifyConfig, source: CutSource) -> None:
        super().__init__(candidate.differences.flags, candidate.model.graph, source.aliases)
        self._source, self._frame = source, candidate.differences.frame

    def source_inputs(self, feed: Values) -> Values:
        adapted = {name: self._source_input(self.inputs[name], x) for name, x in feed.items() if name in self.inputs}
        return feed | adapted | self._source.frozen

    def result_outputs(self, values: Values) -> Values:
        with np.errstate(all="ignore"):
            values = values | {
                x: converted(values[x], to) for x, to in self._source.output_types.items() if x in values
            }
        moved = self._outputs & self._target_layouts.keys() & values.keys()
        return values | {x: rearranged(values[x], self.source_layouts[x], self._target_layouts[x]) for x in moved}

    def fixed_sizes(self, data: Data) -> tuple[int, ...]:
        """Those of one of the result's inputs, in the source's layout, and with 0 for an open one."""
        sizes = [size if isinstance(size, int) else 0 for size in (data.port and data.port.shape) or ()]
        return self.in_source_layout(data.name, np.broadcast_to(0, sizes)).shape

    def _source_input(self, data: Data, array: Array) -> Array:
        name, options = data.name, self._options
        array = self.in_source_layout(name, array)
        if (dtype := self._source.dtype(name)) is not None and array.dtype.kind not in "OU":
            array = array.astype(dtype, copy=False)
        if self._frame and self._frame.name == name:
            array = fitted(self._frame, array)
        is_image = name in self.source_layouts or array.ndim in (3, 4, 5)
        if options.reverse_input_channels and is_image and (axis := self._channel_axis(data, 3)) is not None:
            array = np.flip(array, axis)
        if name in self._means:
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
        usual = [axis for axis in (len(sizes) - 1, 1, *[0][: len(sizes) == 3]) if 0 <= axis < len(sizes)]
        return next((axis for axis in usual if sizes[axis] == count), None)

    def _along_channels(self, data: Data, values: Sequence[float], array: Array) -> Array:
        axis = self._channel_axis(data, len(values))
        return np.array(values, array.dtype).reshape([-1 if at == axis else 1 for at in range(array.ndim)])
