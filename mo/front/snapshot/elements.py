"""A snapshot's XML as a tree that is used up as it is read, so that nothing misspelt passes unnoticed."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from mo.errors import MoError
from mo.graph import limits
from mo.graph.snapshot_format import ROOT, BadValue, unescaped
from mo.graph.storage import CHUNK

Value = TypeVar("Value")
_DEEPEST = 3 * limits.DEEPEST_BODIES + 100  # a body takes three levels, and protobuf allows a message 100


class NotASnapshot(MoError):
    """The file is of some other kind."""


class Malformed(Exception):
    """The message starts with the line."""


class Element:
    __slots__ = ("children", "line", "tag", "values")

    def __init__(self, tag: str, values: dict[str, str], line: int) -> None:
        self.tag, self.values, self.line = tag, values, line
        self.children: dict[str, list[Element]] = {}

    def fault(self, text: str) -> Malformed:
        return Malformed(f"line {self.line}: <{self.tag}> {text}")

    def get(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        return self.take(name, parse) if name in self.values else None

    def take(self, name: str, parse: Callable[[str], Value]) -> Value:
        if name not in self.values:
            raise self.fault(f"lacks its '{name}'")
        text = self.values.pop(name)
        try:
            return parse(text)
        except (BadValue, UnicodeDecodeError, ArithmeticError) as error:
            raise self.fault(f'has {name}="{text[:60]}": {error}') from None

    def each(self, tag: str, read: Callable[[Element], Value]) -> list[Value]:
        return [child.read(read) for child in self.children.pop(tag, ())]

    def optional(self, tag: str, read: Callable[[Element], Value]) -> Value | None:
        return self.one(tag, read) if tag in self.children else None

    def one(self, tag: str, read: Callable[[Element], Value]) -> Value:
        if (count := len(self.children.get(tag, ()))) != 1:
            raise self.fault(f"needs one <{tag}>, and has {count}")
        return self.each(tag, read)[0]

    def read(self, read: Callable[[Element], Value]) -> Value:
        value = read(self)
        for name in self.values:
            raise self.fault(f"cannot have '{name}' here")
        for first, *_ in self.children.values():
            raise first.fault(f"cannot be in this <{self.tag}>")
        return value


def integer(text: str, low: int = -(2**63), high: int = 2**63 - 1) -> int:
    if not re.fullmatch("[-+]?[0-9]{1,20}", text) or not low <= int(text) <= high:
        raise BadValue(f"expected a whole number from {low} to {high}")
    return int(text)


def count(text: str) -> int:
    return integer(text, 0)


def version(text: str) -> int:
    return integer(text, 0, 2**31 - 1)


def name(text: str) -> str:
    return unescaped(text).decode() if "\\" in text else text


def string(text: str) -> str:
    """Unlike a name, it need not be UTF-8."""
    return unescaped(text).decode(errors="surrogateescape")


def listed(parse: Callable[[str], Value]) -> Callable[[str], tuple[Value, ...]]:
    return lambda text: tuple(map(parse, text.split()))


class _Tree:
    def __init__(self) -> None:
        self.parser: Any = DefusedXMLParser(target=self, forbid_dtd=True)
        self.expat = self.parser.parser
        self.path: list[Element] = []
        self.root: Element | None = None
        self.ops = 0

    def start(self, tag: str, values: dict[str, str]) -> None:
        element = Element(tag, values, self.expat.CurrentLineNumber)
        if self.path:
            self.path[-1].children.setdefault(tag, []).append(element)
        elif tag == ROOT:
            self.root = element
        else:
            raise NotASnapshot(f"its root element is <{tag[:60]}>, not <{ROOT}>")
        self.path.append(element)
        self.ops += tag == "op"
        limits.check_node_count(self.ops)
        if len(self.path) > _DEEPEST:
            raise element.fault(f"is nested over {_DEEPEST} deep")

    def end(self, tag: str) -> None:
        self.path.pop()

    def data(self, text: str) -> None:
        if text.strip():
            raise self.path[-1].fault(f"holds the stray text '{text.strip()[:40]}'")


def parse(path: Path) -> Element:
    tree = _Tree()
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK):
                tree.parser.feed(chunk)
        tree.parser.close()
    except DefusedXmlException:
        raise NotASnapshot("it declares a DTD or an entity, which no snapshot does and mo never expands") from None
    except (ParseError, LookupError, ValueError) as error:  # the last two are for encodings, declared before the root
        if tree.root is None:
            raise NotASnapshot(f"it is not XML ({error})") from None
        if not isinstance(error, ParseError):
            raise
        raise Malformed(f"its XML is broken or cut short ({error})") from None
    assert tree.root is not None
    return tree.root
