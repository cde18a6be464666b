"""Build the page as a tree, so that no name from a model can ever be read as markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

_MOST_ROWS = 20  # that a table shows until it is opened
_LONG_WORD = re.compile(r"\S{21}")


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """`class_` gives `class`, and `http_equiv` gives `http-equiv`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def table(headings: Sequence[str], rows: Iterable[Sequence[Element | str]], numbers: Sequence[int] = ()) -> Element:
    """`numbers` are the columns to align on the right. A table that is too wide scrolls by itself."""

    def line(kind: str, cells: Sequence[Element | str], class_: str = "") -> Element:
        styled = (tag(kind, x, class_="number" if at in numbers else _class_of(x)) for at, x in enumerate(cells))
        return tag("tr", *styled, class_=class_)

    lines = [line("td", row, "" if at < _MOST_ROWS else "more") for at, row in enumerate(rows)]
    parts = [tag("table", line("th", headings), *lines)]
    if len(lines) > _MOST_ROWS:
        parts.append(tag("details", tag("summary", f"All {len(lines):,} rows")))
    return tag("div", *parts, class_="table")


def _class_of(cell: Element | str) -> str:
    """Only a long name or shape may break within a word. If all cells could, short ones would be squeezed."""
    text = cell if isinstance(cell, str) else "".join(cell.itertext())
    if _LONG_WORD.search(text):
        return "long"
    return "prose" if text.count(" ") > 3 else ""
