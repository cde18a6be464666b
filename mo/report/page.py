"""The report as one page that needs nothing else: no script, no font and no request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, tostring

from mo.graph import Graph
from mo.report.census import changed_kinds, readable_size
from mo.report.costs import readable_flops
from mo.report.coverage import size_lines
from mo.report.detector import reading_lines
from mo.report.drawing import drawing
from mo.report.engine import engine_lines
from mo.report.latency import latency_section
from mo.report.markup import table, tag
from mo.report.quantization import quantization_section

Record: TypeAlias = Mapping[str, Any]

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --quiet: color-mix(in srgb, CanvasText 65%, Canvas) }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h1, h3, td, li, p { overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; font-size: 1.2rem } h3 { font-size: 1rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2rem .7rem .2rem 0; border-bottom: 1px solid var(--line) }
th, .quiet, .figures span { color: var(--quiet); font-weight: normal }
code { white-space: nowrap; font-size: 13px }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.figures { display: flex; flex-wrap: wrap; gap: .8rem }
.figures div { flex: 1; border: 1px solid var(--line); border-radius: 8px; padding: .6rem .9rem; white-space: nowrap }
.figures b { display: block; font-size: 1.2rem }
.bars { width: min(22rem, 35vw) } .bars i { display: block; height: 5px; margin: 2px 0; background: #9999 }
.bars i + i, .bars .quantized { background: #3b82f6 } .bars .kept { background: #ef4444 }
.lines { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px; max-height: 28rem; overflow: auto }
.layer { --hue: #3b82f6 } .transpose { --hue: #ef4444 } .elementwise { --hue: #22a55e }
.movement { --hue: #d9a420 } .port { --hue: #8b8b8b } .other { --hue: #a855f7 }
.key { border-left: .9rem solid var(--hue); padding: 0 1rem 0 .35rem }
details { border-top: 1px solid var(--line) } summary { cursor: pointer; padding: .3rem 0 }
summary b { display: inline-block; width: 2.2rem } details div { overflow-x: auto; padding: .6rem 0 }
.strip { display: inline-flex; gap: 1px; width: 290px; vertical-align: middle }
.strip i { width: 6px; height: 14px; background: var(--hue) }
svg { display: block; margin: auto } svg path { fill: none; stroke: #888; stroke-width: 1.3 }
rect { stroke: var(--hue); fill: color-mix(in srgb, var(--hue) 16%, Canvas) }
text { text-anchor: middle; font-size: 12px; font-weight: 600; fill: CanvasText }
.curves { display: flex; flex-wrap: wrap } path.grid { stroke: var(--line) }
circle { stroke: #3b82f6; fill: Canvas } .measured { fill: #3b82f6 } .chosen { stroke: #ef4444; fill: #ef4444 }
text.shape { font: 10.5px monospace; fill: var(--quiet) }
"""


def page(record: Record, graph: Graph) -> str:
    name = PurePath(record["source"] or "model").name
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", f"mo: {name}"),
        tag("style", _STYLE),
    )
    about = f"Compiled to {record['output'] or record['backend']} by mo {record['mo']} in {record['seconds']:.1f} s"
    body = tag("body", tag("h1", name), tag("p", about, class_="quiet"), _figures(record))
    parts = {
        "Warnings": [tag("p", warning) for warning in record["warnings"]],
        "Hint": [tag("p", line) for line in record["hint"]],
        "Verification": _verification(record["verification"]),
        "Latency": latency_section(record),
        "Engine": [tag("p", line) for line in engine_lines(record["engine"])],
        "Detections": [tag("p", line) for line in reading_lines(record.get("nms"))],
        "Quantization": quantization_section(record["quantization"]),
        "Inputs and outputs": [_interface(record["before"], record["after"])],
        "Ops by kind": [_ops(record["before"]["ops"], record["after"]["ops"])],
        "Transforms": _transforms(record["transforms"]),
        "Transposes left": [_lines(record["explanations"].get("layout") or [_transposes(record)])],
        **{f"About {topic}": [_lines(x)] for topic, x in record["explanations"].items() if topic != "layout"},
        "The compiled graph": drawing(graph),
    }
    for title, content in parts.items():
        if elements := list(content):
            body.extend([tag("h2", title), *elements])
    return f"<!doctype html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _figures(record: Record) -> Element:
    sides = record["before"], record["after"]
    figures = {
        "ops": " → ".join(f"{sum(side['ops'].values()):,}" for side in sides),
        "Transposes": " → ".join(f"{side['ops'].get('Transpose', 0):,}" for side in sides),
        "size": " → ".join(readable_size(side["bytes"]) for side in sides),
        "FLOPs": " → ".join(readable_flops(side["flops"]) for side in sides),
        "result": record["verification"]["status"],
    }
    return tag("div", *(tag("div", tag("span", key), tag("b", x)) for key, x in figures.items()), class_="figures")


def _verification(found: Record) -> Iterator[Element]:
    yield tag("p", tag("b", found["status"].capitalize()), f": {found['detail']}")
    yield from (tag("p", note, class_="quiet") for note in (*size_lines(found), *found["notes"]))
    if found["errors"]:
        rows = [
            (
                name,
                f"{x['relative']:.3g}",
                f"{x['decibels'] or '-'}",
                f"{found['differences'][name]:.3g}",
                f"{x['tolerance']:g}",
            )
            for name, x in found["errors"].items()
        ]
        yield table(("output", "relative error", "dB", "largest difference", "tolerance"), rows, numbers=[1, 2, 3, 4])
        if layers := found["lossiest_layers"]:
            yield table(
                ("the layers that lose most", "dB"), [(name, str(layers[name])) for name in layers], numbers=[1]
            )
        excused = f"excused {found['excused']:.2%} of the values"
        yield tag("p", f"It took {found['seconds']:.1f} s and {excused}, on these inputs:")
        yield tag("ul", *(tag("li", label) for label in found["inputs"]))


def _interface(before: Record, after: Record) -> Element:
    rows = [
        (side.removesuffix("s"), name, before[side].get(name, "-"), after[side].get(name, "-"))
        for side in ("inputs", "outputs")
        for name in dict.fromkeys([*after[side], *before[side]])
    ]
    return table(("", "name", "before", "after"), rows)


def _ops(before: Mapping[str, int], after: Mapping[str, int]) -> Element:
    counts = changed_kinds(before, after) + [(kind, n, n) for kind, n in before.items() if after.get(kind) == n]
    most = max([1, *before.values(), *after.values()])

    def bars(*values: int) -> Element:
        return tag("div", *(tag("i", style=f"width:{100 * value / most:.1f}%") for value in values), class_="bars")

    rows = [(kind, f"{old:,}", f"{new:,}", bars(old, new)) for kind, old, new in counts]
    return table(("kind", "before", "after", ""), rows, numbers=[1, 2])


def _transforms(transforms: list[Record]) -> Iterator[Element]:
    rows = [
        (tag("code", each["name"]), f"{each['changes']:,}", f"{each['seconds'] * 1000:,.1f}", each["summary"])
        for each in transforms
        if each["changes"] or each["seconds"] >= 0.005
    ]
    yield table(("transform", "changes", "ms", "what it does"), rows, numbers=[1, 2])


def _transposes(record: Record) -> str:
    count = record["after"]["ops"].get("Transpose", 0)
    return f"{count}, for which no reasons were recorded." if count else "None."


def _lines(lines: list[str]) -> Element:
    return tag("pre", "\n".join(lines), class_="lines")
