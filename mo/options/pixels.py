"""The grammar of `--pixels`, and whether means and scales suit the pixels that they are applied to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mo.errors import UsageError, did_you_mean
from mo.options import channel_values
from mo.options.command_line import quoted
from mo.options.flag import whole_number
from mo.options.lists import entries, is_sequence
from mo.options.spelling import in_brackets, spelled

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WORDS = ("0..1", "-1..1", "0..255", "imagenet", "rgb", "bgr", "mean=", "std=", "bits=")
_LEAST_STD = 0.05  # no data set varies less, so a smaller scale was meant as a factor, such as 1/255


@dataclass(frozen=True)
class Pixels:
    """How a picture's pixels become an input's values: moved into `range`, less `mean`, over `std`."""

    range: tuple[float, float] | None = None  # the values of black and white
    mean: tuple[float, ...] = ()  # in the model's own channel order, as is `std`
    std: tuple[float, ...] = ()
    is_bgr: bool = False  # the source model's own channel order
    bits: int | None = None  # how many bits of a 16-bit picture are in use

    def __str__(self) -> str:
        words = ["..".join(map(spelled, self.range))] if self.range else []
        words += [f"{name}={in_brackets(x)}" for name, x in (("mean", self.mean), ("std", self.std)) if x]
        words.append("bgr" if self.is_bgr else "rgb")
        if self.bits is not None:
            words.append(f"bits={self.bits}")
        return ",".join(words)


def pixels(value: Any) -> Pixels:
    """`0..1`, `imagenet,bgr` or `0..255,mean=[104,117,123]`. From Python also a pair for the range, or a dict."""
    settings: dict[str, Any] = {}
    for name, each in _settings(value):
        if name in settings:
            raise ValueError(f"the {name} is given twice")
        settings[name] = each
    is_bgr = settings.get("order") == "bgr"
    found = Pixels(
        _range(settings["range"]) if "range" in settings else None,
        channel_values.numbers(settings["mean"]) if "mean" in settings else (),
        tuple(map(channel_values.scale, channel_values.numbers(settings["std"]))) if "std" in settings else (),
        is_bgr,
        _bits(settings["bits"]) if "bits" in settings else None,
    )
    if is_bgr and settings.get("mean") is _IMAGENET_MEAN:
        found = replace(found, mean=found.mean[::-1], std=found.std[::-1])
    return _with_range_for_statistics(found)


def _settings(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        words = [f"{name}={_as_text(each)}" for name, each in value.items()]
    elif is_sequence(value):
        words = [f"range={_as_text(value)}"]
    else:
        words = entries(str(value))
    return [setting for word in words for setting in _word_settings(word.lower())]


def _as_text(value: Any) -> str:
    return f"[{','.join(map(str, value))}]" if is_sequence(value) else str(value)


def _word_settings(word: str) -> list[tuple[str, Any]]:
    name, has_value, text = (part.strip() for part in word.partition("="))
    if has_value and name in ("range", "mean", "std", "bits"):
        return [(name, text)]
    if (order := text if name == "order" else word) in ("rgb", "bgr"):
        return [("order", order)]
    if word == "imagenet":
        return [("range", "0..1"), ("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)]
    if ".." in word and not has_value:
        return [("range", word)]
    if re.fullmatch(r"[\d\s.,+\[\]()-]+", word):
        raise ValueError('expected a range such as 0..1, or lists in brackets, as in "mean=[0.5,0.5,0.5],std=0.5"')
    raise ValueError(f"'{word}' is not understood.{did_you_mean(name, _WORDS) or ' Expected ' + ', '.join(_WORDS)}")


def _range(text: str) -> tuple[float, float]:
    ends = channel_values.numbers(text.replace("..", ","))
    if len(ends) != 2 or ends[0] >= ends[1] or "..." in text:
        raise ValueError("expected a rising range, such as 0..1")
    return ends[0], ends[1]


def _bits(text: str) -> int:
    if not 1 <= (bits := whole_number(text)) <= 16:
        raise ValueError("expected from 1 to 16 bits")
    return bits


def _with_range_for_statistics(found: Pixels) -> Pixels:
    """A mean and a std are for pixels of 0..1, as in torchvision, unless a range is given."""
    if not (found.mean or found.std):
        return found
    black, white = found.range or (0.0, 1.0)
    if white <= 1 and are_for_bytes(found.mean, found.std):
        raise ValueError("this mean and std are too large for pixels up to 1. Give the range that they are for: 0..255")
    if white >= 255 and are_for_unit_range(found.mean, found.std):
        raise ValueError(f"this mean and std are too small for pixels up to {white:g}. Give the range 0..1")
    return replace(found, range=(black, white))


def are_for_bytes(means: Sequence[float], scales: Sequence[float]) -> bool:
    return _largest(means) > 1 or _largest(scales) > 1


def are_for_unit_range(means: Sequence[float], scales: Sequence[float]) -> bool:
    return 0 < _largest(means) < 1 or 0 < _largest(scales) < 1


def _largest(numbers: Sequence[float]) -> float:
    return max(map(abs, numbers), default=0)


def unit_statistics_error(means: Sequence[float], scales: Sequence[float], cause: str, name: str = "") -> UsageError:
    """For means and scales that suit 0..1, where `cause` brings 0..255. The advice has `name` before each list."""
    if _largest(means) < 1:
        means = [mean * 255 for mean in means]
    if 0 < _largest(scales) < _LEAST_STD:
        scales = [1 / scale for scale in scales]
    elif _largest(scales) <= 1:
        scales = [scale * 255 for scale in scales or [1]]
    flags = [
        f"{flag} {quoted(name + _as_text([f'{number:g}' for number in numbers]))}"
        for flag, numbers in (("--mean_values", means), ("--scale_values", scales))
        if numbers
    ]
    return UsageError(
        f"the means and scales suit pixels from 0 to 1, but {cause} from 0 to 255\n"
        f"  The result computes (x - mean) / scale, so give these in their place: {' '.join(flags)}"
    )
