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
    """The axis that has this label in a layout. It is negative if it comes after an ellipsis."""
    at = labels.index(label)
    return at - len(labels) if "..." in labels[:at] else at


def rearranged(array: Array, old: Labels, new: Labels) -> Array:
    """Transpose an array from one layout to another."""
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
        self.source_layouts: dict[str, Labels] = {}
        self._target_layouts: dict[str, Labels] = {}
        for flag in ("layout", "source_layout", "target_layout"):
            for name, spec in self._named(flag):
                if spec.source:
                    self.source_layouts[name] = spec.source
                if spec.target:
                    self._target_layouts[name] = spec.target

    def in_source_layout(self, name: str, array: Array) -> Array:
        if name not in self._target_layouts:
            return array
        return rearranged(array, self._target_layouts[name], self.source_layouts[name])

    def _named(self, flag: str) -> list[tuple[str, Any]]:
        """Each entry of a flag, with the input or output that it is for. Unnamed entries follow the inputs' order."""
        entries: Sequence[LayoutSpec | ChannelValues] = getattr(self._options, flag)
        if entries and entries[0].name is None:
            return list(zip(self.inputs, entries, strict=False))
        return [(self._aliases.get(str(each.name), str(each.name)), each) for each in entries]

    def denormalize(self, feed: Values) -> Values:
        """Generated floats of about -2 to 2, shifted and scaled to the range that the means and scales expect.

        Left as they are, a mean of 120 would make them all alike, and hide a fault such as channels in the wrong order.
        Only the inputs that change are returned.
        """
        changed = {}
        for name in self.inputs.keys() & feed.keys():
            mean = float(np.mean(self._means.get(name, 0)))
            scale = float(np.abs(self._scales.get(name, self._options.scale or 1)).mean())
            dtype = feed[name].dtype
            if dtype.kind != "f" or (mean == 0 and scale == 1):
                continue
            width = max(scale, abs(mean) / (2 if scale == 1 else 10))  # with no scale, from 0 to twice the mean
            limit = float(np.finfo(dtype).max)
            changed[name] = np.asarray(np.clip(feed[name].astype(float) * width + mean, -limit, limit), dtype)
        return changed
