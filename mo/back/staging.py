"""Output files appear whole or not at all."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mo.errors import MoError, UsageError


def refuse_overwriting(target: Path, sources: Sequence[Path]) -> None:
    if _is_among(target, sources):
        raise UsageError(f"the output '{target}' is the input, or holds its weights\n  Choose another name with -o.")


@contextlib.contextmanager
def writing(target: Path, flag: str) -> Iterator[None]:
    """Put an OSError down to `target`, which `flag` names."""
    try:
        yield
    except OSError as error:
        remedy = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        raise MoError(
            f"cannot write '{target}': {error.strerror or error}\n  {remedy} another place with {flag}."
        ) from error


@contextlib.contextmanager
def staged(
    target: Path, sources: Sequence[Path] = (), flag: str = "-o", companions: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield a path with `target`'s name in a temporary folder. If all goes well, its files move into place.

    `companions` are files that an older `target` may have had. They go with it, unless they are among the sources.
    """
    refuse_overwriting(target, sources)
    new_folders = [folder for folder in target.parents if not os.path.lexists(folder)]
    with writing(target, flag), contextlib.ExitStack() as tidying:
        tidying.callback(_remove_if_empty, new_folders)
        tidying.callback(atexit.unregister, atexit.register(tidying.close))  # for an exit that does not unwind
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".mo-", dir=target.parent))
        tidying.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder / target.name
        stale = [file for file in companions if target.is_file() and not (folder / file.name).exists()]
        _move_into_place(folder, target, sources)
        for file in stale:
            if file.is_file() and not _is_among(file, sources):
                file.unlink()


def _is_among(file: Path, others: Sequence[Path]) -> bool:
    return file.exists() and any(other.exists() and file.samefile(other) for other in others)


def _remove_if_empty(folders: Sequence[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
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
