"""The grammar of layouts, `image(nhwc->nchw)`, and what a layout says of a tensor's axes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mo.errors import UsageError, did_you_mean
from mo.options.lists import entries, is_sequence, items, require_all_named_or_none, split_suffix

Labels: TypeAlias = tuple[str, ...]  # lower case; "?" is one axis without a name, and "..." any number of them

_SYNONYMS = {"batch": "n", "channels": "c", "height": "h", "width": "w", "depth": "d"}


@dataclass(frozen=True)
class LayoutSpec:
    name: str | None
    source: Labels | None
    target: Labels | None = None

    def __str__(self) -> str:
        text = "->".join(_show(labels) for labels in (self.source, self.target) if labels)
        return f"{self.name}({text})" if self.name else text

    def axis(self, label: str, rank: int) -> int | None:
        """The position of this axis in the source layout."""
        labels = self._expanded(self.source, rank) if self.source else ()
        return labels.index(label) if label in labels else None

    def permutation(self, rank: int) -> tuple[int, ...]:
        """For each axis of the target, the source's. Axes that the target does not name keep their order."""
        if self.source is None:
            raise UsageError(f"'{self.name}' has a target layout but no source layout\n  Add --source_layout.")
        source, target = self._expanded(self.source, rank), self._expanded(self.target or self.source, rank)
        for label in target:
            if label != "?" and label not in source:
                raise UsageError(f"the target layout of '{self.name}' has an axis '{label}' that {_show(source)} lacks")
        others = (axis for axis, label in enumerate(source) if label == "?" or label not in target)
        return tuple(next(others) if label == "?" else source.index(label) for label in target)

    def _expanded(self, labels: Labels, rank: int) -> Labels:
        """The labels with "..." replaced by as many "?" as the rank needs."""
        count = sum(label != "..." for label in labels)
        if count > rank or (count < rank and "..." not in labels):
            raise UsageError(f"the layout {_show(labels)} has {count} axes, but '{self.name}' has {rank}")
        if "..." not in labels:
            return labels
        at = labels.index("...")
        return (*labels[:at], *["?"] * (rank - count), *labels[at + 1 :])


def _show(labels: Labels) -> str:
    return "".join(labels) if all(len(x) == 1 or x == "..." for x in labels) else f"[{','.join(labels)}]"


def layouts(value: Any) -> tuple[LayoutSpec, ...]:
    """From Python also a dict by name, or a list; each layout is text or a pair `(source, target)`."""
    if isinstance(value, Mapping):
        specs = [_spec(str(name), each) for name, each in value.items()]
    elif isinstance(value, str):
        parts = [split_suffix(text, "()") for text in entries(value)]
        specs = [_spec(name or None, inner[1:-1]) if inner else _spec(None, name) for name, inner in parts]
    else:
        specs = [spec for each in value for spec in (layouts(each) if isinstance(each, str) else [_spec(None, each)])]
    require_all_named_or_none([spec.name for spec in specs])
    return tuple(specs)


def source_layouts(value: Any) -> tuple[LayoutSpec, ...]:
    specs = layouts(value)
    if any(spec.target for spec in specs):
        raise ValueError("this takes one layout for each name; an arrow belongs in --layout")
    return specs


def target_layouts(value: Any) -> tuple[LayoutSpec, ...]:
    return tuple(LayoutSpec(spec.name, None, spec.source) for spec in source_layouts(value))


def _spec(name: str | None, value: Any) -> LayoutSpec:
    halves = list(value) if is_sequence(value) else str(value).split("->")
    if len(halves) not in (1, 2):
        raise ValueError("expected a layout such as nhwc, or two such as nhwc->nchw")
    return LayoutSpec(name, *(_labels(str(half).strip().lower()) for half in halves))


def _labels(text: str) -> Labels:
    words = items(text) if text.startswith("[") or "," in text else re.findall(r"\.\.\.|\S", text)
    labels = tuple(_SYNONYMS.get(word, word) for word in words)
    if "*" in text:
        raise ValueError("a layout can reorder axes, but not merge them")
    if not labels or not all(re.fullmatch(r"\.\.\.|\?|[a-z]\w*", label) for label in labels):
        raise ValueError(f"'{text}' is not a layout: expected a letter for each axis, as in nhwc, n?c, n...c or [n,c]")
    for label in labels:
        if label != "?" and labels.count(label) > 1:
            raise ValueError(f"the layout {text} has '{label}' twice")
    return labels


def layouts_by_name(
    flags: Mapping[str, Sequence[LayoutSpec]], inputs: Sequence[str], outputs: Sequence[str]
) -> dict[str, LayoutSpec]:
    """What the `flags` together say of each input and output. Entries without names go with the inputs, in order."""
    found: dict[str, LayoutSpec] = {}
    for flag, specs in flags.items():
        if specs and specs[0].name is None and len(specs) != len(inputs):
            raise UsageError(
                f"--{flag} expects a layout for each of the inputs {', '.join(map(repr, inputs))}, not {len(specs)}\n"
                "  Or name those that you mean, as in name(nhwc)."
            )
        for at, spec in enumerate(specs):
            name = spec.name or inputs[at]
            if name not in inputs and name not in outputs:
                raise UsageError(f"--{flag}: '{name}' is no input or output.{did_you_mean(name, [*inputs, *outputs])}")
            earlier = found.get(name, spec)
            found[name] = LayoutSpec(name, spec.source or earlier.source, spec.target or earlier.target)
    return found
