"""The user's own values for a model's inputs, from files or from Python. docs/samples.md says what is read, and how."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mo.errors import UsageError
from mo.graph import Graph
from mo.measure.sample import Sample
from mo.measure.samples import images
from mo.measure.samples.array_files import UNNAMED, ArraySource, FileArray, InMemoryArray, arrays_in
from mo.measure.samples.sample_files import sample_files
from mo.measure.samples.splitting import match_inputs, required_inputs, split_into_feeds, to_input_type
from mo.measure.samples.tensor_files import read_tensor, tensors_in
from mo.options.pixels import are_for_bytes
from mo.options.sample_data import SampleData


class PartialData(SampleData, abc.ABC):
    """Data that may lack inputs, and that knows how to fill those in. See `measure.text`."""

    @abc.abstractmethod
    def samples(self, graph: Graph, flag: str) -> Iterator[Sample]: ...


def read_samples(data: SampleData, graph: Graph, flag: str = "--verify_inputs") -> Iterable[Sample]:
    """At least one feed for `graph`. Each pass reads the data anew, and raises UsageError where it is bad."""
    return _Samples(data, graph, flag)


def array_names(data: SampleData, graph: Graph, flag: str) -> set[str]:
    """Those of the first feed. Pictures have none."""
    with _error_prefix(flag):
        return _Samples(data, graph, flag).first_names()


def check_samples(data: SampleData, flag: str = "--verify_inputs") -> None:
    """A cheap check before compiling: raise the errors that do not depend on the model."""
    with _error_prefix(flag):
        _refuse_unused_pixels(data)
        if not isinstance(data.source, Path):
            return
        kind, files = sample_files(data.source)
        if kind == "pictures":
            images.require_pillow()
        elif kind == "tensors":
            read_tensor(files[0])
        else:
            arrays_in(files[0])


def _refuse_unused_pixels(data: SampleData) -> None:
    """Whoever gives --pixels with arrays alone expects those to be normalized."""
    paths = data.pictures.searched
    if paths and not any(sample_files(path)[0] == "pictures" for path in paths):
        raise UsageError("--pixels is for picture files, and arrays are fed as they are\n  Normalize them yourself.")


@dataclass(frozen=True)
class _Samples:
    data: SampleData
    graph: Graph
    flag: str

    def __iter__(self) -> Iterator[Sample]:
        if isinstance(self.data, PartialData):
            yield from self.data.samples(self.graph, self.flag)
            return
        source, is_empty = self.data.source, True
        with _error_prefix(self.flag):
            _refuse_unused_pixels(self.data)
            for sample in self._from_files(source) if isinstance(source, Path) else self._from_python(source):
                is_empty = False
                yield sample
        if is_empty:
            raise UsageError(f"{self.flag} holds no samples\n  Give real inputs. An iterator can be used only once.")

    def first_names(self) -> set[str]:
        source = self.data.source
        if not isinstance(source, Path):
            feed: object = next(iter(source), {})
            return set(map(str, feed)) if isinstance(feed, Mapping) else {UNNAMED}
        kind, files = sample_files(source)
        return set() if kind == "pictures" else set(next(self._groups(source, kind, files))[1])

    def _from_python(self, feeds: Iterable[Any]) -> Iterator[Sample]:
        for number, feed in enumerate(feeds, 1):
            named = feed if isinstance(feed, Mapping) else {UNNAMED: feed}
            with _error_prefix(f"in feed {number}"):
                try:
                    arrays = {str(name): InMemoryArray(value) for name, value in named.items()}
                except ValueError as error:  # what numpy.load gives reads its arrays only now
                    raise UsageError(str(error)) from error
                yield from self._split(f"feed {number}", arrays)

    def _from_files(self, path: Path) -> Iterator[Sample]:
        kind, files = sample_files(path)
        if kind == "pictures":
            yield from self._pictures(files)
            return
        for place, arrays in self._groups(path, kind, files):
            with contextlib.nullcontext() if place == path else _error_prefix(f"in '{place}'"):
                yield from self._split(str(place), arrays)

    def _groups(self, path: Path, kind: str, files: list[Path]) -> Iterator[tuple[Path, Mapping[str, ArraySource]]]:
        return self._tensor_groups(files) if kind == "tensors" else self._array_groups(path, files)

    def _split(self, label: str, arrays: Mapping[str, ArraySource]) -> Iterator[Sample]:
        count, feeds = split_into_feeds(arrays, self.graph)
        widened = self._float_images_given_bytes(arrays)
        for number, feed in enumerate(feeds, 1):
            for name in widened:
                if (feed[name] > 1).any():  # else it is a mask
                    raise UsageError(
                        f"'{name}' takes floats, but its array is uint8, like pixels that are not yet normalized\n"
                        "  Normalize it as the model expects. If the model takes 0 to 255, store it as float32."
                    )
            yield Sample(f"{label}, part {number} of {count}" if count > 1 else label, feed)

    def _float_images_given_bytes(self, arrays: Mapping[str, ArraySource]) -> list[str]:
        """The inputs that take pictures as floats and are given bytes, unless the result itself normalizes bytes."""
        if are_for_bytes(self.data.pictures.means, self.data.pictures.scales):
            return []
        given = match_inputs(arrays, self.graph).items()
        return [data.name for data, array in given if array.dtype == "uint8" and images.takes_float_images(data)]

    def _tensor_groups(self, files: list[Path]) -> Iterator[tuple[Path, Mapping[str, ArraySource]]]:
        by_folder: dict[Path, list[Path]] = {}
        for file in files:
            by_folder.setdefault(file.parent, []).append(file)
        for folder, group in by_folder.items():
            with _error_prefix(f"in '{folder}'"):
                tensors = tensors_in(group, self.graph)
            yield folder, tensors

    def _array_groups(self, path: Path, files: list[Path]) -> Iterator[tuple[Path, Mapping[str, ArraySource]]]:
        names = {data.name for data in self.graph.inputs}
        if self._has_a_file_for_each_input(path, files):
            yield path, {file.stem: FileArray(file) for file in files}
            return
        for file in files:
            arrays = arrays_in(file)
            if file.stem in names and arrays.keys() == {UNNAMED}:
                arrays = {file.stem: arrays[UNNAMED]}
            yield file, arrays

    def _has_a_file_for_each_input(self, folder: Path, files: list[Path]) -> bool:
        """Whether the folder holds INPUT_NAME.npy files. Others, such as labels.npy, may lie beside them.

        For a model with one input, another file of the same rank means that each file is a sample.
        """
        names = {data.name for data in self.graph.inputs}
        named = [file for file in files if file.stem in names]
        if not named or not all(file.suffix == ".npy" and file.parent == folder for file in files):
            return False
        if len(required_inputs(self.graph)) != 1:
            return True
        rank = len(FileArray(named[0]).shape)
        return all(len(FileArray(file).shape) != rank for file in files if file.stem not in names)

    def _pictures(self, files: list[Path]) -> Iterator[Sample]:
        images.require_pillow()
        inputs = required_inputs(self.graph)
        if len(inputs) != 1 or inputs[0].dtype is None or inputs[0].dtype.kind == "string":
            raise UsageError("pictures suit only a model with one input, of numbers\n  Give an .npz of all its inputs.")
        data = inputs[0]
        for file, batch in images.batches(files, data, self.data.pictures):
            with _error_prefix(f"in '{file}'"):
                feed = {data.name: to_input_type(batch, data)}
            yield Sample(str(file), feed)


@contextlib.contextmanager
def _error_prefix(what: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{what}: {error}") from error
