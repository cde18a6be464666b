"""The user's own values for a model's inputs. docs/samples.md says what is read, and how."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mo.errors import UsageError
from mo.graph import Graph
from mo.run import pictures
from mo.run.array_files import UNNAMED, StoredArray, arrays_in
from mo.run.fitting import converted, declared_shape, feeds_from, required_inputs
from mo.run.onnx_runtime import Values

_ARRAY_ENDINGS = {".npy", ".npz"}


@dataclass(frozen=True)
class Sample:
    label: str  # where it is from
    feed: Values


def read_samples(path: Path, graph: Graph, flag: str = "--verify_inputs") -> Iterable[Sample]:
    """At least one feed for `graph`. Each pass reads the files anew, and raises UsageError where one is bad."""
    return _Samples(path, graph, flag)


def check_samples(path: Path, flag: str = "--verify_inputs") -> None:
    """Refuse what is sure to be refused whatever the model is, at little cost."""
    with _blaming(flag):
        if _is_picture(first := _files(path)[0]):
            pictures.require_pillow()
        else:
            arrays_in(first)


@dataclass(frozen=True)
class _Samples:
    path: Path
    graph: Graph
    flag: str

    def __iter__(self) -> Iterator[Sample]:
        with _blaming(self.flag):
            files, names = _files(self.path), {data.name for data in self.graph.inputs}
            if _is_picture(files[0]):
                yield from self._pictures(files)
            elif all(file.suffix == ".npy" and file.parent == self.path and file.stem in names for file in files):
                yield from self._arrays(self.path, {file.stem: StoredArray(file) for file in files})
            else:
                for file in files:
                    arrays = arrays_in(file)
                    if file.stem in names and arrays.keys() == {UNNAMED}:
                        arrays = {file.stem: arrays[UNNAMED]}
                    yield from self._arrays(file, arrays)

    def _arrays(self, place: Path, arrays: dict[str, StoredArray]) -> Iterator[Sample]:
        with contextlib.nullcontext() if place == self.path else _blaming(f"in '{place}'"):
            count, feeds = feeds_from(arrays, self.graph)
            for number, feed in enumerate(feeds, 1):
                yield Sample(f"{place}, part {number} of {count}" if count > 1 else str(place), feed)

    def _pictures(self, files: list[Path]) -> Iterator[Sample]:
        pictures.require_pillow()
        inputs = required_inputs(self.graph)
        if len(inputs) != 1 or (data := inputs[0]).dtype is None or data.dtype.kind == "string":
            raise UsageError("pictures suit only a model with one input, of numbers\n  Give an .npz of all its inputs.")
        for file, batch in pictures.batches(files, data.name, declared_shape(data)):
            with _blaming(f"in '{file}'"):
                feed = {data.name: converted(batch, data)}
            yield Sample(str(file), feed)


def _files(path: Path) -> list[Path]:
    """All pictures or all arrays, in the order of their names."""
    if not path.is_dir():
        return [path]
    # Hidden files include the twin that macOS gives each file on a foreign disk.
    visible = (x for x in path.rglob("*") if not any(part.startswith(".") for part in x.relative_to(path).parts))
    files = sorted(x for x in visible if x.suffix.lower() in pictures.ENDINGS | _ARRAY_ENDINGS and not x.is_dir())
    if not files:
        raise UsageError(f"the folder '{path}' holds no .npy, .npz or picture, such as a .jpg or .png")
    if len(kinds := {_is_picture(file): file for file in files}) > 1:
        raise UsageError(
            f"the folder '{path}' holds both pictures and arrays: '{kinds[True].name}' and '{kinds[False].name}'\n"
            "  Move one kind out of it."
        )
    return files


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in pictures.ENDINGS


@contextlib.contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{what}: {error}") from error
