"""The value of `--verify_inputs` and `--calibration_data`: where the samples are, and how pictures are to be read."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mo.errors import UsageError
from mo.options.pixels import Pixels
from mo.options.spelling import file_or_object

SAMPLE_FLAGS = ("calibration_data", "verify_inputs")


@dataclass(frozen=True)
class PictureOptions:
    """What the other flags say of the values that the result takes for a picture."""

    pixels: Pixels = field(default_factory=Pixels)
    means: tuple[float, ...] = ()  # those that the result itself subtracts
    scales: tuple[float, ...] = ()  # those that the result itself divides by
    reverses_channels: bool = False
    searched: tuple[Path, ...] = ()  # the paths of both flags, of which one must hold pictures if --pixels is given


@dataclass(frozen=True, eq=False)
class SampleData:
    source: Path | Iterable[Any]  # from Python it may be the feeds, which can be iterated more than once
    pictures: PictureOptions = field(default_factory=PictureOptions)

    def __str__(self) -> str:
        return file_or_object(self.source)


def sample_data(value: Any) -> SampleData:
    """A path. From Python also an array, a feed, an iterable of feeds, or ONNX Runtime's CalibrationDataReader."""
    if isinstance(value, str | os.PathLike):
        return SampleData(Path(value))
    if isinstance(value, Mapping | np.ndarray):
        return SampleData([value])
    if hasattr(value, "get_next"):
        value = _until_none(value)
    if isinstance(value, Iterator):  # it can be read only once, and may refill one array for every feed
        return SampleData([_copied(feed) for feed in value])
    if not isinstance(value, Iterable):
        raise ValueError("expected a path, or an iterable of dicts from the inputs' names to arrays")
    return SampleData(value)


def _until_none(reader: Any) -> Iterator[Any]:
    while (feed := reader.get_next()) is not None:
        yield feed


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _copied(each) for name, each in value.items()}
    return np.asarray(value).copy() if hasattr(value, "__array__") else copy.deepcopy(value)


def with_picture_options(values: Mapping[str, Any]) -> dict[str, SampleData]:
    """Those of the parsed flags that hold samples, each completed with what the others say of pictures."""
    given: dict[str, SampleData] = {name: values[name] for name in SAMPLE_FLAGS if name in values}
    paths = tuple(data.source for data in given.values() if isinstance(data.source, Path))
    if "pixels" in values and not paths:
        raise UsageError(
            "--pixels is for the picture files of --calibration_data and --verify_inputs, and does not change the "
            "model\n  To normalize inside the model, give --mean_values and --scale_values."
        )
    # Pictures suit only a model with one input, so there is one list of each at most.
    means = tuple(number for each in values.get("mean_values", ()) for number in each.values)
    scales = tuple(number for each in values.get("scale_values", ()) for number in each.values)
    pictures = PictureOptions(
        values.get("pixels", Pixels()),
        means,
        (values["scale"],) if "scale" in values else scales,
        values.get("reverse_input_channels", False),
        paths if "pixels" in values else (),
    )
    return {name: replace(data, pictures=pictures) for name, data in given.items()}
