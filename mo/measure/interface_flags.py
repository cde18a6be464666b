"""What the layout and preprocessing flags say of each input and output. It shares no code with the transforms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mo.graph import Graph
from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.options import Options
from mo.options.channel_values import ChannelValues
from mo.options.layouts import Labels, LayoutSpec


def position(labels: Labels, label: str) -> int:
    """Past an ellipsis, it is counted from the end."""
    at = labels.index(label)
    return at - len(labels) if "..." in labels[:at] else at


def rearranged(array: Array, old: Labels, new: Labels) -> Array:
    shared = [label for label in old if label in new and label not in ("?", "...")]
    return np.moveaxis(array, [position(old, x) for x in shared], [position(new, x) for x in shared])


class InterfaceFlags:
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
