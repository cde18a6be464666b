"""Where tunable transforms are applied. The tuner decides that, and this carries it out."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from mo.graph import Data, Op, dims

WHOLE_GRAPH = "graph"
"""The one site of a tunable graph transform."""

Choices: TypeAlias = Mapping[str, frozenset[str]]
"""The tunable transforms to apply, by name, each with the groups of sites that it must leave alone."""


@dataclass
class TunableSites:
    """What is chosen for one compile, and what came of that."""

    choices: Choices = field(default_factory=dict)
    is_decided: bool = False  # so that the tuner has nothing to time
    matching: frozenset[str] = frozenset()  # the transforms that have sites, whether or not any was chosen
    rewritten: dict[str, list[str]] = field(default_factory=dict)  # by transform, the group of each site, in order


def site_group(op: Op) -> str:
    """A key that like sites share: the op's type and shapes, and the types of its neighbours. It holds no names."""
    readers = sorted(user.type for data in op.outputs for user in data.users)
    described = (op.type, [_described(data) for data in (*op.inputs, *op.outputs)], readers)
    return f"{op.type} {hashlib.sha256(repr(described).encode()).hexdigest()[:12]}"


def _described(data: Data) -> tuple[object, ...]:
    sizes = [dims.static((size,)) for size in data.shape or ()]
    return data.producer.type if data.producer else data.is_constant, sizes
