"""Build the page as a tree, so that no name from a model can ever be read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element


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
    """`numbers` are the columns to align on the right."""

    def line(kind: str, cells: Sequence[Element | str]) -> Element:
        return tag("tr", *(tag(kind, x, class_="number" if at in numbers else "") for at, x in enumerate(cells)))

    return tag("table", line("th", headings), *(line("td", row) for row in rows))
