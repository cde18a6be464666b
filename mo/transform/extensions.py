"""Finding extensions."""

from __future__ import annotations

from importlib import metadata

from mo.transform.transforms import Transform

ENTRY_POINTS = "mo.extensions"


def installed_extensions() -> list[Transform]:
    """The transforms that the modules named by installed packages' entry points hold."""
    modules = [entry.load() for entry in metadata.entry_points(group=ENTRY_POINTS)]
    return [value for module in modules for value in vars(module).values() if isinstance(value, Transform)]
