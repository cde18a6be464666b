"""Group the inputs or outputs whose names differ only in a number, as those of a KV cache's layers do."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_LEAST_GROUPED = 4


@dataclass(frozen=True)
class PortGroup:
    pattern: str  # with * for each number, or the name of a port that stands alone
    names: list[str]

    @property
    def members(self) -> str:
        return f"{len(self.names)} of them, {self.names[0]} to {self.names[-1]}"

    def kind(self, ports: Mapping[str, str]) -> str:
        """Its type and shape among these ports. Exporters name an output's dims after it, so those get the pattern."""
        return ports.get(self.names[0], "-").replace(self.names[0], self.pattern)


def port_groups(*versions: Mapping[str, str]) -> Iterator[PortGroup]:
    """Each version has a type and shape by name. The ports of a group are alike in every version."""
    names = list(dict.fromkeys(name for ports in versions for name in ports))
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    keys = {}
    for name in names:
        group = PortGroup(re.sub(r"\d+", "*", name), [name])
        keys[name] = (group.pattern, *map(group.kind, versions))
        alike[keys[name]].append(name)
    for name, key in keys.items():
        if len(alike[key]) < _LEAST_GROUPED:
            yield PortGroup(name, [name])
        elif name == alike[key][0]:
            yield PortGroup(key[0], alike[key])
