"""Output files appear whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mo.errors import MoError, UsageError


def refuse_overwriting(target: Path, sources: Sequence[Path]) -> None:
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise UsageError(f"the output '{target}' is the input, or holds its weights\n  Choose another name with -o.")


@contextlib.contextmanager
def staged(target: Path, sources: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a path with `target`'s name in a temporary folder. If all goes well, its files move into place."""
    refuse_overwriting(target, sources)
    new_folders = [folder for folder in target.parents if not os.path.lexists(folder)]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".mo-", dir=target.parent))
        try:
            yield folder / target.name
            _move_into_place(folder, target, sources)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        remedy = "Free some space, or choose" if error.errno == errno.ENOSPC else "Choose"
        raise MoError(
            f"cannot write '{target}': {error.strerror or error}\n  {remedy} another place with -o."
        ) from error
    finally:
        with contextlib.suppress(OSError):  # only an empty folder can be removed
            for folder in new_folders:
                folder.rmdir()


def _move_into_place(folder: Path, target: Path, sources: Sequence[Path]) -> None:
    """The main file goes last. Until it has, older companions are kept, to be put back on any failure."""
    companions = [file for file in folder.iterdir() if file.name != target.name]
    older = Path(tempfile.mkdtemp(dir=folder))
    for file in companions:
        refuse_overwriting(target.with_name(file.name), sources)
    try:
        for file in companions:
            if (final := target.with_name(file.name)).is_file():
                final.replace(older / file.name)
            file.replace(final)
        (folder / target.name).replace(target)
    finally:
        if (folder / target.name).exists():
            for file in companions:
                if not file.exists():
                    target.with_name(file.name).unlink()
            for file in older.iterdir():
                file.replace(target.with_name(file.name))
