"""How Python attaches to an entry of a config."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mo.errors import MoError
from mo.graph import Data, Op
from mo.transform.builder import Builder
from mo.transform.transforms import Replacement


@dataclass(frozen=True, eq=False)
class ConfigMatch:
    """What an entry matched. For a `general` entry, `inputs`, `outputs` and `ops` are empty."""

    inputs: tuple[Data, ...]
    outputs: tuple[Data, ...]
    ops: tuple[Op, ...]  # each after those that it reads
    attributes: dict[str, Any]  # the entry's custom_attributes
    _find: Callable[[str], Data] = field(repr=False)

    def tensor(self, name: str) -> Data:
        """Any tensor of the main graph by its name in the source, or by that of the node that makes it."""
        return self._find(name)


@dataclass(frozen=True, eq=False)
class ConfigRule:
    id: str
    function: Callable[[ConfigMatch, Builder], Replacement]
    changes_shape: bool


def config_rule(
    entry_id: str, /, *, changes_shape: bool = False
) -> Callable[[Callable[[ConfigMatch, Builder], Replacement]], ConfigRule]:
    """Make a function the rule for the entries of --transformations_config whose `id` is `entry_id`.

    It is given each `ConfigMatch` and a builder, and returns what replaces the match's outputs, as any rule does. It
    may instead edit `build.graph`, say with `set_outputs`, and return None.
    """
    if not isinstance(entry_id, str):
        raise MoError('a config rule takes the id of its entry, as in @mo.config_rule("SSD")')
    return lambda function: ConfigRule(entry_id, function, changes_shape)
