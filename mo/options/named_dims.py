"""The grammar of `--dims` and `--profile`: `batch=1..4,past=0..127,total=past+tokens`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mo.errors import UsageError
from mo.options import shapes
from mo.options.lists import entries, is_sequence, require_distinct
from mo.options.shapes import Range, Size

Terms: TypeAlias = tuple[tuple[int, str], ...]  # each a factor and a name; a number alone has the name ""


@dataclass(frozen=True)
class DimSpec:
    name: str
    span: Range = Range()  # a fixed size has equal ends
    usual: int | None = None  # the size to tune an engine for
    terms: Terms = ()  # if it is a sum of other dims

    def __str__(self) -> str:
        if self.terms:
            shown = (f"{factor}*{name}".removeprefix("1*") if name else str(factor) for factor, name in self.terms)
            return f"{self.name}={'+'.join(shown)}"
        if self.usual is not None:
            return f"{self.name}={self.span.low}..{self.usual}..{self.span.high}"
        return f"{self.name}={self.size}"

    @property
    def size(self) -> Size:
        return self.span.low if self.span.low == self.span.high else self.span


NamedDims: TypeAlias = tuple[DimSpec, ...]


def named_dims(value: Any) -> NamedDims:
    """From Python also a list of entries, or a dict of numbers, pairs `(min, max)` and text."""
    if isinstance(value, Mapping):
        specs = [_spec(str(name), each) for name, each in value.items()]
    elif isinstance(value, str):
        specs = [_entry(text) for text in entries(value)]
    elif is_sequence(value):
        specs = [spec for each in value for spec in named_dims(each)]
    else:
        raise ValueError('expected names with sizes, as in "batch=1..4,length=128"')
    distinct = tuple(dict.fromkeys(specs))  # saying the same twice is no conflict
    require_distinct(dim_name(spec.name) for spec in distinct)
    return distinct


def profiles(value: Any) -> tuple[NamedDims, ...]:
    """One profile, or a list of them."""
    return tuple(map(named_dims, [value] if isinstance(value, str | Mapping) else value))


def dim_name(text: str) -> str:
    """The canonical form of a name, so that a sum may be typed with or without spaces."""
    return re.sub(r"\s*([+*])\s*", r"\1", text.strip())


def terms_of(text: str) -> Terms:
    found = []
    for term in dim_name(text).split("+"):
        factors = term.split("*")
        numbers = [x for x in factors if re.fullmatch("[0-9]{1,9}", x)]
        found.append((math.prod(map(int, numbers)), "*".join(x for x in factors if x not in numbers)))
    return tuple(found)


def overall(common: NamedDims, each: Sequence[NamedDims]) -> NamedDims:
    """The ranges that cover all profiles. A profile takes from `common` the names and ends that it leaves out."""
    found = {dim_name(spec.name): spec for spec in common}
    by_name = [{dim_name(spec.name): spec for spec in profile} for profile in each]
    for name, first in {name: spec for profile in by_name for name, spec in profile.items()}.items():
        outer = found.get(name)
        if outer is None and not all(name in profile for profile in by_name):
            raise UsageError(f"only some profiles give '{first.name}'\n  Give it in each --profile, or in --dims.")
        specs = [profile.get(name, outer or first) for profile in by_name]
        if len({spec.terms for spec in [*specs, outer or first]}) > 1:
            raise UsageError(f"'{first.name}' must be the same sum in every profile\n  Give it in --dims alone.")
        limit = outer.span if outer else Range()
        spans = [_closed(spec.span, limit) for spec in specs]
        for spec, span in zip(specs, spans, strict=True):
            if not limit.low <= span.low <= span.high <= limit.high:
                raise UsageError(f"--profile {spec} goes beyond --dims {outer}\n  Widen that, or leave it out.")
        span = Range(min(span.low for span in spans), max(span.high for span in spans))
        found[name] = DimSpec(first.name, span, terms=first.terms)
    return tuple(found.values())


def _closed(span: Range, limit: Range) -> Range:
    """`span`, with the ends that it leaves open taken from `limit`."""
    if span == Range():
        return limit
    if math.isinf(span.high):
        return Range(span.low, limit.high)
    return span


def _entry(text: str) -> DimSpec:
    name, _, size = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"expected name=size, as in batch=1..4, not '{text}'")
    if re.search(r"=.*[\s;]", name.strip()):
        raise ValueError("put commas between the entries, as in batch=1,length=8")
    return _spec(name.strip(), size)


def _spec(name: str, value: Any) -> DimSpec:
    if is_sequence(value):
        value = "..".join("" if end is None else str(end) for end in value)
    text = re.sub(r"\s*\.\.\s*", "..", "?" if value is None else str(value).strip())
    if re.search(r"[^\W\d]", text) and ".." not in text:
        terms = terms_of(text)
        if "" in re.split("[+*]", dim_name(text)):
            raise ValueError(f"'{text}' is not a sum such as past+tokens")
        return DimSpec(name, terms=terms)
    three = re.fullmatch(r"([0-9]+)\.\.([0-9]+)\.\.([0-9]+)", text)
    size = shapes.size(f"{three[1]}..{three[3]}" if three else text)
    span = Range(size, size) if isinstance(size, int) else size
    if three and not span.low <= int(three[2]) <= span.high:
        raise ValueError(f"in {text}, the usual size is outside the range")
    return DimSpec(name, span, int(three[2]) if three else None)
