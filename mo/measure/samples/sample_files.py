"""Which files under a path hold samples, and of which kind."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from mo.errors import UsageError
from mo.measure.samples import images
from mo.measure.samples.array_files import other_format_error

Kind = Literal["pictures", "arrays", "tensors"]


def sample_files(path: Path) -> tuple[Kind, list[Path]]:
    """Files of one kind, in the order of their names. Tensors are the `input_N.pb` of ONNX's test data."""
    if not path.is_dir():
        return "tensors" if path.suffix.lower() == ".pb" else _kind_of(path) or "arrays", [path]
    everything = sorted(_visible_files(path, set()))
    found: dict[Kind, list[Path]] = {}
    for file in everything:
        if kind := _kind_of(file):
            found.setdefault(kind, []).append(file)
    if "tensors" in found:  # model zoos put previews and copies in other formats beside them
        return "tensors", found["tensors"]
    if len(found) > 1:
        raise UsageError(
            f"the folder '{path}' holds both pictures and arrays: '{found['pictures'][0].name}' and "
            f"'{found['arrays'][0].name}'\n  Move one kind out of it."
        )
    if not found:
        nothing = f"the folder '{path}' holds no .npy, .npz, input_0.pb or picture, such as a .jpg or .png"
        other = next(filter(None, map(other_format_error, everything)), None)
        raise UsageError(f"{nothing}: {other}" if other else nothing)
    return found.popitem()


def _kind_of(file: Path) -> Kind | None:
    if file.suffix.lower() in images.SUFFIXES:
        return "pictures"
    if file.suffix.lower() in (".npy", ".npz"):
        return "arrays"
    return "tensors" if re.fullmatch(r"input_\d+\.pb", file.name) else None


def _visible_files(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Links are followed, and each folder is read once, so that a link to a parent ends."""
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UsageError(f"cannot read the folder '{folder}': {error.strerror or error}") from error
    for entry in entries:
        if entry.name.startswith("."):  # such as the ._NAME files that macOS writes on other file systems
            continue
        if entry.is_dir():
            yield from _visible_files(entry, visited)
        elif entry.suffix or entry.exists():
            yield entry
        else:
            raise UsageError(f"the link '{entry}' leads nowhere\n  Repair it, or remove it.")
