"""Arrays in .npy and .npz files or in memory, read a few rows at a time. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import functools
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from numpy.lib import format as npy

from mo.errors import UsageError
from mo.graph.tensor import Array

UNNAMED = "arr_0"  # as numpy.savez calls an array that it is given no name for
_CHUNK = 4 << 20
_SAVE = "Load it in Python, and write the inputs with numpy.savez(file, name=array)."
_OTHER_FORMATS = {  # by suffix: what it is, and what to do
    ".pt .pth": ("a PyTorch file", _SAVE),
    ".pkl .pickle .joblib": ("a pickle", _SAVE),
    ".safetensors": ("a safetensors file", _SAVE),
    ".h5 .hdf5": ("an HDF5 file", _SAVE),
    ".mat": ("a MATLAB file", _SAVE),
    ".json .jsonl": ("JSON", _SAVE),
    ".csv .tsv .txt": ("text", _SAVE),
    ".parquet .arrow .tfrecord .tfrecords": ("a data set of records", _SAVE),
    ".bin .raw .dat": ("raw bytes, with no type or shape", _SAVE),
    ".wav .flac .mp3 .ogg": ("audio", _SAVE),
    ".dcm .nii": ("a medical image", _SAVE),
    ".heic .heif .jxl .svg .exr .dng": ("a kind of picture", "Convert it to PNG or JPEG."),
    ".mp4 .avi .mov .mkv .webm": ("a video", "Write some of its frames to a folder, as pictures."),
    ".zip .tar .gz .tgz .7z": ("an archive", "Unpack it, and give the folder."),
    ".onnx": ("a model", "Give values for its inputs, written with numpy.savez(file, name=array)."),
}


class ArraySource(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def read_all(self) -> Array: ...

    def rows(self, step: int) -> Iterator[Array]:
        """`step` at a time along the first axis, and then the rest."""


class InMemoryArray:
    """It gives copies, since the caller may reuse the buffer. The value is converted only if an input takes it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @functools.cached_property
    def _array(self) -> Array:
        try:
            return np.asarray(self._value)
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"a {type(self._value).__name__} cannot be read as an array: {error}\n"
                "  Give each feed as a dict from the inputs' names to arrays."
            ) from error

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def read_all(self) -> Array:
        return self._array.copy()

    def rows(self, step: int) -> Iterator[Array]:
        return (self._array[start : start + step].copy() for start in range(0, len(self._array), step))


@dataclass
class FileArray:
    path: Path
    member: str | None = None  # of an .npz

    def __post_init__(self) -> None:
        with self._opened():
            pass

    @property
    def dtype(self) -> np.dtype[Any]:
        """Pickled objects are refused here, so that an array which no input takes may hold them."""
        self.refuse_pickle()
        return self._dtype

    def refuse_pickle(self) -> None:
        if self._dtype.hasobject:
            raise UsageError(
                f"'{self.path}' holds pickled Python objects, and mo reads only plain arrays\n"
                "  Write a dict with numpy.savez(file, **arrays), and samples of different sizes to a file each."
            )

    def read_all(self) -> Array:
        with self._opened() as file:
            return self._read(file, self.shape)

    def rows(self, step: int) -> Iterator[Array]:
        count, *rest = self.shape
        if self._is_fortran:  # its rows are not contiguous
            yield from np.split(self.read_all(), range(step, count, step))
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
        """The file, positioned just past the .npy header, from which this also sets the shape and dtype."""
        with _read_errors(self.path), contextlib.ExitStack() as files:
            file: IO[bytes] = files.enter_context(self.path.open("rb"))
            if self.member is not None:
                file = files.enter_context(files.enter_context(zipfile.ZipFile(file)).open(self.member))
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._is_fortran, self._dtype = read_header(file)
            if min(self.shape, default=0) < 0:
                raise ValueError
            yield file


def arrays_in(path: Path) -> dict[str, FileArray]:
    """By name. The content tells which kind of file it is, and only the headers are read."""
    with _read_errors(path), path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            array = FileArray(path)
            array.refuse_pickle()
            return {UNNAMED: array}
        with zipfile.ZipFile(file) as archive:
            return {member.removesuffix(".npy"): FileArray(path, member) for member in archive.namelist()}


def other_format_error(path: Path) -> UsageError | None:
    """If the file's suffix names a format that is not read."""
    for suffixes, (name, remedy) in _OTHER_FORMATS.items():
        if path.suffix.lower() in suffixes.split():
            return UsageError(f"'{path}' is {name}, which mo does not read as samples\n  {remedy}")
    return None


@contextlib.contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read '{path}': {error.strerror or error}") from error
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise other_format_error(path) or UsageError(
            f"'{path}' is not an .npz or .npy of plain arrays, or is damaged\n"
            "  Write it with numpy.savez(file, name=array)."
        ) from error
