"""Turning the names that nodes wish for into names that differ."""

from __future__ import annotations

from collections.abc import Iterable

TRANSPOSED = "/transposed"  # ends the name of a tensor that holds another's elements in another order of axes


class UniqueNames:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._last_suffix = dict.fromkeys(reserved, 0)

    def claim(self, wish: str) -> str:
        name = wish = wish or "unnamed"
        while name in self._last_suffix:
            self._last_suffix[wish] += 1
            name = f"{wish}_{self._last_suffix[wish]}"
        self._last_suffix[name] = 0
        return name
