"""The compiled graph as a list of sections, each of which opens into a drawing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from mo.graph import Data, Graph, Op, Output
from mo.ops.record import Trait, types_with
from mo.report.census import type_and_shape
from mo.report.layered_layout import Box, place
from mo.report.markup import tag
from mo.report.sections import operands, sections

_MOST_SECTIONS = 150  # a browser slows down with more
_BOX_HEIGHT = 50  # pixels, as are the next two
_ROW_HEIGHT = 68
_LETTER_WIDTH = 7
_LONGEST_LABEL = 40  # characters
KINDS = {
    "layer": {*types_with(Trait.WEIGHTED), "Attention", "com.microsoft::GroupQueryAttention"},
    "transpose": {"Transpose"},
    "elementwise": set(types_with(Trait.ELEMENTWISE)),
    "movement": set(types_with(Trait.MOVES_DATA | Trait.READS_SHAPE)),
    "port": {"mo::Output"},
}


def drawing(graph: Graph) -> Iterator[Element]:
    yield tag("p", *(tag("span", kind, class_=f"key {kind}") for kind in (*KINDS, "other")))
    parts = [(scope, ops) for scope in graph.scopes() for ops in sections(scope) if ops]
    number_of = {op: number for number, (_, ops) in enumerate(parts, 1) for op in ops}
    first_alike: dict[tuple[str, ...], int] = {}
    for number, (scope, ops) in enumerate(parts[:_MOST_SECTIONS], 1):
        if scope.owner is not None and scope is not parts[number - 2][0]:
            attribute = next(name for name, value in scope.owner.attrs.items() if value is scope)
            yield tag("h3", f"{attribute} of {scope.owner}")
        first_with_same_ops = first_alike.setdefault(tuple(op.type for op in ops), number)
        counts = Counter(op.type for op in ops if not isinstance(op, Output)).most_common(4)
        if first_with_same_ops == number:
            about = ", ".join(f"{count} {kind}" for kind, count in counts)
        else:
            about = f"the same ops as {first_with_same_ops}"
        strip = tag("span", *(tag("i", class_=_kind(op)) for op in ops), class_="strip")
        heading = tag("summary", tag("b", str(number)), strip, tag("span", about))
        shown = {"open": ""} if number == 1 else {}
        yield tag("details", heading, tag("div", _svg(ops, number_of), id=f"section{number}"), **shown)
    if rest := parts[_MOST_SECTIONS:]:
        yield tag("p", f"The last {sum(len(ops) for _, ops in rest):,} ops are not drawn.")


def _kind(op: Op) -> str:
    return next((kind for kind, types in KINDS.items() if op.type in types), "other")


def _svg(ops: Sequence[Op], number_of: dict[Op, int]) -> Element:
    boxes: dict[Op | Data, Box] = {}
    for op in ops:
        sources = dict.fromkeys(x.producer if x.producer and x.producer in boxes else x for x in operands(op))
        for node in (*sources, op):
            if node not in boxes:
                above = [boxes[source] for source in sources] if node is op else []
                boxes[node] = Box(24 + _LETTER_WIDTH * max(map(len, _label(node, number_of))), above)
    placed = place(list(boxes.values()))
    width = max(box.x + box.width / 2 for box in placed) + 4
    height = max(box.row for box in placed) * _ROW_HEIGHT + _BOX_HEIGHT + 4
    edges = "".join(_edge(upper, lower) for lower in placed for upper in lower.above)
    shapes = [_node(node, box, number_of) for node, box in boxes.items()]
    size = {"width": f"{width:.0f}", "height": height, "viewBox": f"-2 -2 {width:.0f} {height}"}
    return tag("svg", tag("path", d=edges), *shapes, **size)


def _edge(upper: Box, lower: Box) -> str:
    top, bottom = upper.row * _ROW_HEIGHT + _BOX_HEIGHT, lower.row * _ROW_HEIGHT
    middle = (top + bottom) // 2
    through = "" if lower.width else f"v{_BOX_HEIGHT}"  # the edge goes on through a dummy node
    return f"M{upper.x:.0f} {top}C{upper.x:.0f} {middle} {lower.x:.0f} {middle} {lower.x:.0f} {bottom}{through}"


def _label(node: Op | Data, number_of: dict[Op, int]) -> tuple[str, ...]:
    """What it is, the name of its tensor, and that tensor's shape."""
    if isinstance(node, Data):
        return _described(f"from section {number_of[node.producer]}" if node.producer else "input", node.name, node)
    if isinstance(node, Output):
        return _described("output", node.name, node.data)
    kind = node.type.rpartition("::")[2]  # the tooltip has the domain
    title = f"{kind} {_shortened(node.name, _LONGEST_LABEL - len(kind) - 1)}"
    return _described(title, node.output.name, node.output) if node.outputs else (title, "", "")


def _described(title: str, name: str, data: Data) -> tuple[str, ...]:
    shape = type_and_shape(data)
    if len(shape) > _LONGEST_LABEL:  # the type and the last dims say most
        shape = f"{shape[: _LONGEST_LABEL // 2 - 1]}…{shape[-_LONGEST_LABEL // 2 :]}"
    return _shortened(title, _LONGEST_LABEL), _shortened(name, _LONGEST_LABEL), shape


def _shortened(text: str, length: int) -> str:
    """Keep the end, which is where names differ. The tooltip has them whole."""
    return text if len(text) <= length else f"…{text[-max(length - 1, 1) :]}"


def _node(node: Op | Data, box: Box, number_of: dict[Op, int]) -> Element:
    title, name, shape = _label(node, number_of)
    group = tag(
        "g",
        tag("title", _tooltip(node)),
        tag("rect", x=f"{-box.width / 2:.0f}", width=f"{box.width:.0f}", height=_BOX_HEIGHT, rx=6),
        tag("text", title, y=15),
        tag("text", name, y=29),
        tag("text", shape, y=43, class_="shape"),
        transform=f"translate({box.x:.0f} {box.row * _ROW_HEIGHT})",
        class_="port" if isinstance(node, Data) else _kind(node),
    )
    if isinstance(node, Data) and node.producer:
        return tag("a", group, href=f"#section{number_of[node.producer]}")
    return group


def _tooltip(node: Op | Data) -> str:
    if isinstance(node, Data):
        return repr(node)
    lines = [
        str(node),
        *(f"{key} = {value}"[:120] for key, value in node.attrs.items() if not isinstance(value, Graph)),
    ]
    lines += [f"in: {data.tensor or data}"[:200] for data in node.inputs[:12] if data]
    lines += [f"out: {data}" for data in node.outputs[:12]]
    return "\n".join([*lines, f"from: {', '.join(node.sources[:6])}{' ...' if node.sources[6:] else ''}"])
