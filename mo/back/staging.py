"""Output files appear whole or not at all."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mo.errors import MoError, UsageError
from mo.measure.runtime.child import release_files


def refuse_overwriting(target: Path, sources: Sequence[Path]) -> None:
    if is_among(target, sources):
        raise UsageError(f"the output '{target}' is the input, or holds its weights\n  Choose another name with -o.")


@contextlib.contextmanager
def writing(target: Path, flag: str) -> Iterator[None]:
    """Turn an OSError into an error that names `target` and the `flag` that chose it."""
    try:
        yield
    except OSError as error:
        remedy = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        raise MoError(
            f"cannot write '{target}': {error.strerror or error}\n  {remedy} another place with {flag}."
        ) from error


def refuse_unwritable(target: Path, flag: str) -> None:
    """Try out the place where `target` will be staged, and leave nothing behind. Call it before any long work."""
    with writing(target, flag), _staging_folder(target) as folder:
        if target.is_dir():
            raise UsageError(f"the output '{target}' is a folder\n  Choose another name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        (folder / target.name).touch()


@contextlib.contextmanager
def staged(target: Path, sources: Sequence[Path] = (), flag: str = "-o") -> Iterator[Path]:
    """Yield a path with `target`'s name in a temporary folder. If all goes well, its files move into place.

    A writer that makes more than one file must call `mo.back.companions.check_companion` before they move.
    """
    refuse_overwriting(target, sources)
    refuse_unwritable(target, flag)
    with writing(target, flag), _staging_folder(target) as folder:
        try:
            yield folder / target.name
        finally:
            release_files(folder)
        for file in folder.iterdir():
            _inherit_permissions(file, target)
        _move_into_place(folder, target, sources)


@contextlib.contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """A temporary folder beside `target`. Parent folders that were made for it stay only if something is in them."""
    new_folders = [folder for folder in target.parents if not os.path.lexists(folder)]
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_if_empty, new_folders)
        cleanup.callback(atexit.unregister, atexit.register(cleanup.close))  # for an exit that does not unwind
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".mo-", dir=target.parent))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _inherit_permissions(file: Path, target: Path) -> None:
    """Copy owner and mode from the file that this one replaces. A new weights file takes those of `target`."""
    older = target.with_name(file.name)
    if not older.is_file():
        older = target
    if not older.is_file():
        return
    if sys.platform != "win32":
        status = older.stat()
        with contextlib.suppress(OSError):  # a user may choose among their own groups, and only root may set the owner
            os.chown(file, -1, status.st_gid)
            os.chown(file, status.st_uid, -1)
    with contextlib.suppress(OSError):  # some file systems have no permissions
        shutil.copymode(older, file)


def is_among(file: Path, others: Sequence[Path]) -> bool:
    for other in others:
        with contextlib.suppress(OSError):  # one of the two is not there, or cannot be reached
            if file.samefile(other):
                return True
    return False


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
