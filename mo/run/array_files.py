"""The arrays in .npy and .npz files, read a few rows at a time. Nothing in them is ever unpickled."""

from __future__ import annotations

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mo.errors import UsageError
from mo.graph.tensor import Array

UNNAMED = "arr_0"  # as numpy.savez calls an array that it is given no name for
_CHUNK = 4 << 20


@dataclass
class StoredArray:
    path: Path
    member: str | None = None  # of an .npz

    def __post_init__(self) -> None:
        with self._opened():
            pass

    def whole(self) -> Array:
        with self._opened() as file:
            return self._read(file, self.shape)

    def rows(self, step: int) -> Iterator[Array]:
        """`step` at a time along the first axis, and then the rest."""
        count, *rest = self.shape
        if self._is_fortran:  # its rows lie scattered
            yield from np.split(self.whole(), range(step, count, step))
            return
        with self._opened() as file:
            for start in range(0, count, step):
                yield self._read(file, (min(step, count - start), *rest))

    def _read(self, file: IO[bytes], shape: tuple[int, ...]) -> Array:
        content, size = bytearray(), math.prod(shape) * self.dtype.itemsize
        while chunk := file.read(min(size - len(content), _CHUNK)):  # in pieces, as the header may claim anything
            content += chunk
        if len(content) < size:
            raise UsageError(f"'{self.path}' is cut short\n  Copy or write it again.")
        return np.frombuffer(content, self.dtype).reshape(shape, order="F" if self._is_fortran else "C")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """Just past the header."""
        with _reading(self.path), contextlib.ExitStack() as files:
            file: IO[bytes] = files.enter_context(self.path.open("rb"))
            if self.member is not None:
                file = files.enter_context(files.enter_context(zipfile.ZipFile(file)).open(self.member))
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read_header(file)
            if self.dtype.hasobject:
                raise UsageError(
                    f"'{self.path}' holds pickled Python objects, and mo reads only plain arrays\n"
                    "  Write a dict with numpy.savez(file, **arrays), and samples of different sizes to a file each."
                )
            if min(self.shape, default=0) < 0:
                raise ValueError
            yield file


def arrays_in(path: Path) -> dict[str, StoredArray]:
    """By name. The content tells which kind of file it is, and only the headers are read."""
    with _reading(path), path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return {UNNAMED: StoredArray(path)}
        with zipfile.ZipFile(file) as archive:
            return {member.removesuffix(".npy"): StoredArray(path, member) for member in archive.namelist()}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read '{path}': {error.strerror or error}") from error
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise UsageError(
            f"'{path}' is not an .npz or .npy of plain arrays, or is damaged\n"
            "  Write it with numpy.savez(file, name=array)."
        ) from error
