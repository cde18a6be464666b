"""Temporary copies of a model, for ONNX Runtime to load."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from mo.errors import MoError
from mo.measure.runtime.child import free_unloaded, release_files

Written = TypeVar("Written")


@contextlib.contextmanager
def scratch_file(name: str, write: Callable[[Path], object]) -> Iterator[Path]:
    """A file that `write` makes in a temporary folder. The folder is deleted once the runtime has let go of it."""
    with written_to_scratch(name, lambda path: (path, write(path))) as (path, _):
        yield path


@contextlib.contextmanager
def written_to_scratch(name: str, write: Callable[[Path], Written]) -> Iterator[Written]:
    """As `scratch_file`, but it gives what `write` returns."""
    with contextlib.ExitStack() as tidying:
        try:
            folder = Path(tidying.enter_context(tempfile.TemporaryDirectory(prefix="mo-", ignore_cleanup_errors=True)))
            written = write(folder / name)
        except OSError as error:
            raise MoError(
                f"cannot write a temporary copy of the model: {error.strerror or error}\n"
                "  Free some space in the temporary folder, or set TMPDIR to a folder with room for the model."
            ) from error
        tidying.callback(release_files, folder)
        tidying.callback(free_unloaded)
        yield written
