"""Where the bytes of large tensors live: in the files they came from, or in a scratch file."""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mo.errors import MoError

CHUNK = 1 << 20  # fits the processor's cache
MEMORY_BUDGET = 64 << 20  # computed tensors stay in memory until together they reach this


class SourceFile:
    """A file that tensors point into. It is opened for each read, since a model may have thousands of them."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        status = self.path.stat()
        self._stamp, self.size = _stamp(status), status.st_size

    @contextlib.contextmanager
    def opened(self) -> Iterator[BufferedIOBase]:
        self.require_unchanged()
        with self.path.open("rb") as file:
            yield file
        self.require_unchanged()

    def require_unchanged(self) -> None:
        with contextlib.suppress(OSError):
            if _stamp(self.path.stat()) == self._stamp:
                return
        raise MoError(
            f"'{self.path}' has changed since it was read, and the model's weights are still in it\n  Compile it again."
        )


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Copying can keep a file's size and time of modification, but nothing can set its time of change."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class ScratchFile:
    """A nameless file, which goes when the last tensor in it does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the finalizer
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    @contextlib.contextmanager
    def opened(self) -> Iterator[BufferedIOBase]:
        with self._lock:
            self._file.seek(0, os.SEEK_END)  # a fork shares the position, and may have moved it under the buffer
            yield self._file

    def append(self, chunks: Iterable[bytes | memoryview]) -> Span:
        with self.opened() as file:
            start = file.seek(0, 2)
            length = sum(file.write(chunk) for chunk in chunks)
            file.flush()
        return Span(self, start, length)


class Span(NamedTuple):
    file: SourceFile | ScratchFile
    offset: int
    length: int

    def read(self, count: int | None = None, start: int = 0) -> bytes:
        with self.file.opened() as file:
            file.seek(self.offset + start)
            return file.read(self.length if count is None else min(count, self.length - start))

    def as_array(self) -> NDArray[np.uint8]:
        """Read-only. NumPy asks for huge pages, which fill far faster than those of `read`."""
        array = np.empty(self.length, np.uint8)
        with self.file.opened() as file:
            file.seek(self.offset)
            file.readinto(array.data)
        array.flags.writeable = False
        return array

    def chunks(self) -> Iterator[bytes]:
        # Plain reads: mapped pages would count in the peak memory, and copy_file_range is slower at odd offsets.
        return (self.read(CHUNK, start) for start in range(0, self.length, CHUNK))


class _Memory:
    held = 0
    scratch: Callable[[], ScratchFile | None] = staticmethod(lambda: None)


def _release(count: int) -> None:
    _Memory.held -= count


def held_or_spilled(owner: object, count: int, chunks: Callable[[], Iterable[bytes | memoryview]]) -> Span | None:
    """Charge `count` bytes to the memory budget while `owner` lives, or move them to disk when it is spent."""
    if _Memory.held + count <= MEMORY_BUDGET:
        _Memory.held += count
        weakref.finalize(owner, _release, count)
        return None
    try:
        scratch = _Memory.scratch() or ScratchFile()
        _Memory.scratch = weakref.ref(scratch)
        return scratch.append(chunks())
    except OSError:  # with no room for temporary files, memory still serves
        return None
