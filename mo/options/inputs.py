"""The grammar of `--input`, `name[shape]{type}->value`, and of the flags that share parts of it."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mo.errors import UsageError, did_you_mean
from mo.options import shapes
from mo.options.flag import refuse_dict
from mo.options.lists import entries, is_bracketed, is_sequence, items, require_distinct, split_suffix
from mo.options.spelling import spelled

_TYPES = {
    "boolean": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
}

Number = bool | int | float


@dataclass(frozen=True)
class Value:
    elements: tuple[Number, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class InputSpec:
    name: str
    shape: shapes.Sizes | None = None
    dtype: str | None = None  # as NumPy names it
    value: Value | None = None
    whole: str | None = None  # the name and the shape as they were typed, since a name may itself end in `[0]`
    pattern: str | None = None  # what was typed, if that stood for this input with a `*`

    def among(self, known: Any) -> InputSpec:
        """Resolve `x[0]`: it is a name if the model has it among its `known` names, and else a name and a shape."""
        return replace(self, name=self.whole, shape=None) if self.whole and self.whole in known else self

    def __str__(self) -> str:
        """As it would be typed."""
        text = self.name + ("" if self.shape is None else shapes.show(self.shape))
        text += f"{{{self.dtype}}}" if self.dtype else ""
        if self.value is None:
            return text
        listed = spelled(self.value.elements)
        return f"{text}->[{listed}]" if self.value.shape else f"{text}->{listed}"


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that match a pattern in which `*` is any text. Nothing else is special: names hold brackets."""
    escaped = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    return [name for name in names if fnmatch.fnmatchcase(name, escaped)]


def expanded(
    specs: Sequence[InputSpec], known: Any, inputs: Sequence[str], flag: str, warn: Callable[[str], None] | None = None
) -> list[InputSpec]:
    """Replace each `*` pattern by an entry for each input that it matches.

    An entry with the input's own name wins, and otherwise the first pattern that matches.
    """
    specs = [spec.among(known) for spec in specs]
    taken = {spec.name for spec in specs}
    found = []
    for spec in specs:
        if "*" not in spec.name or spec.name in known:
            found.append(spec)
            continue
        if not (names := matching(spec.name, inputs)):
            raise UsageError(f"{flag}: no input fits '{spec.name}'.{did_you_mean(spec.name, inputs)}")
        if warn and taken.issuperset(names):
            warn(f"{flag} {spec} does nothing: each input that fits has its own entry, or fits an earlier pattern")
        found += [replace(spec, name=name, whole=None, pattern=spec.name) for name in names if name not in taken]
        taken.update(names)
    return found


def inputs(value: Any) -> tuple[InputSpec, ...]:
    """From Python also a dict of shapes, or a list of entries and of tuples `(name, shape, type)`."""
    if isinstance(value, Mapping):
        specs = [InputSpec(str(name), None if x is None else shapes.shape(x)) for name, x in value.items()]
    elif isinstance(value, str):
        specs = [_entry(text) for text in entries(value)]
    elif isinstance(value, tuple) and not all(isinstance(each, str | tuple) for each in value):
        specs = [_from_tuple(value)]
    else:
        specs = [spec for each in value for spec in (inputs(each) if isinstance(each, str) else [_from_tuple(each)])]
    require_distinct(spec.whole or spec.name for spec in specs)
    return tuple(specs)


def frozen_inputs(value: Any) -> tuple[InputSpec, ...]:
    if isinstance(value, Mapping):
        return tuple(InputSpec(str(name), value=_value(each)) for name, each in value.items())
    specs = inputs(value)
    for spec in specs:
        if spec.value is None:
            raise ValueError(f"'{spec.name}' has no value: expected name->value")
    return specs


def outputs(value: Any) -> tuple[str, ...]:
    """The entries in a list are taken whole, so that they can hold commas. One may be a tuple `(name, type)`.

    A dict gives each name a type, or None to keep its own.
    """
    if isinstance(value, Mapping):
        value = [name if dtype is None else (name, dtype) for name, dtype in value.items()]
    found = entries(value) if isinstance(value, str) else list(map(_output_entry, value))
    require_distinct(found)
    return tuple(found)


def _output_entry(entry: Any) -> str:
    if not is_sequence(entry) and not isinstance(entry, Mapping):
        return str(entry)
    if isinstance(entry, Mapping) or len(entry) != 2:
        raise ValueError("expected each entry to be text, or a tuple (name, type)")
    return f"{entry[0]}{{{type_name(entry[1])}}}"


def ports(value: Any) -> tuple[str, ...]:
    """Names and patterns. From Python, True is all and False is none."""
    if isinstance(value, bool):
        return ("*",) if value else ()
    refuse_dict(value)
    return tuple(entries(value) if isinstance(value, str) else map(str, value))


def _from_tuple(entry: Any) -> InputSpec:
    if not (is_sequence(entry) and 0 < len(entry) < 4 and isinstance(entry[0], str)):
        raise ValueError("expected each entry to be text, or a tuple (name, shape, type)")
    name = entry[0]
    shape = entry[1] if len(entry) > 1 else None
    dtype = entry[2] if len(entry) > 2 else None
    if isinstance(shape, type | np.dtype):
        shape, dtype = dtype, shape
    return InputSpec(name, None if shape is None else shapes.shape(shape), None if dtype is None else type_name(dtype))


def _entry(text: str) -> InputSpec:
    head, arrow, tail = text.rpartition("->")
    value = None
    if arrow:
        value = _value(tail.strip())
        text = head.rstrip()
    text, braces = split_suffix(text, "{}")
    dtype = type_name(braces[1:-1].strip()) if braces else None
    name, brackets = split_suffix(text, "[]")
    if not name:
        raise ValueError(f"'{text}' has no name: expected name[shape]{{type}}->value, or a shape in --input_shape")
    if brackets is None:
        return InputSpec(name, None, dtype, value)
    try:
        return InputSpec(name, shapes.shape(brackets), dtype, value, whole=text)
    except ValueError:
        if set(brackets) & set(",. "):
            raise
        return InputSpec(text, None, dtype, value)


def type_name(value: Any) -> str:
    name = value.lower() if isinstance(value, str) else np.dtype(value).name
    if name == "u1":
        raise ValueError("ONNX has no 1-bit type: use boolean or u8")
    if name not in _TYPES and name not in _TYPES.values():
        raise ValueError(f"there is no type '{name}'.{did_you_mean(name, _TYPES)}")
    return _TYPES.get(name, name)


def _value(value: Any) -> Value:
    if not isinstance(value, str):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise ValueError("expected numbers, True or False")
        return Value(tuple(array.reshape(-1).tolist()), array.shape)
    elements = tuple(map(_number, items(value)))
    if not is_bracketed(value) and len(elements) != 1:
        raise ValueError("expected one value after ->, or a list in brackets")
    return Value(elements, (len(elements),) if is_bracketed(value) else ())


def _number(text: str) -> Number:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number, True or False") from None
