"""The report as one page that needs nothing else: no script, no font and no request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, tostring

from mo.graph import Graph
from mo.options.command_line import quoted
from mo.options.spelling import FROM_PYTHON
from mo.report.census import changed_kinds, readable_size
from mo.report.costs import readable_flops
from mo.report.coverage import size_lines
from mo.report.detector import reading_lines
from mo.report.drawing import drawing
from mo.report.engine import engine_lines
from mo.report.latency import latency_figure, latency_section
from mo.report.markup import table, tag
from mo.report.ports import PortGroup, port_groups
from mo.report.quantization import quantization_section

Record: TypeAlias = Mapping[str, Any]

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --quiet: color-mix(in srgb, CanvasText 65%, Canvas) }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1, h3, li, p, .long, .figures b { overflow-wrap: anywhere } p { margin: .5rem 0 }
h1 { font-size: 1.7rem } h2 { margin-top: 2.2rem; font-size: 1.2rem } h3 { font-size: 1rem }
.table { overflow-x: auto; margin: .8rem 0 } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: baseline; padding: .2rem .9rem .2rem 0 }
tr { border-bottom: 1px solid var(--line) }
.long, .prose { min-width: 9.5rem } td small { display: block }
.table:has(details:not([open])) .more { display: none } .table details { border: 0 }
th, small, .quiet, .figures span { color: var(--quiet); font-weight: normal }
code { font-size: 13px }
.number { text-align: right; font-variant-numeric: tabular-nums } td.number { white-space: nowrap }
.figures { display: flex; flex-wrap: wrap; gap: .8rem; margin-top: 1rem }
.figures div { flex: auto; border: 1px solid var(--line); border-radius: 8px; padding: .6rem .9rem }
.figures b { display: block; font-size: 1.1rem }
.bars { width: min(12rem, 22vw) } .bars i { display: block; height: 5px; margin: 2px 0; background: #9999 }
.bars i + i, .bars .quantized { background: #3b82f6 } .bars .kept { background: #ef4444 }
.lines { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px; max-height: 28rem; overflow: auto }
.command { background: #8882; border-radius: 8px; padding: .6rem .9rem } .command span { display: inline-block }
.layer { --hue: #3b82f6 } .transpose { --hue: #ef4444 } .elementwise { --hue: #22a55e }
.movement { --hue: #d9a420 } .port { --hue: #8b8b8b } .other { --hue: #a855f7 }
.key { display: inline-block; border-left: .9rem solid var(--hue); padding: 0 1rem 0 .35rem; line-height: 1 }
details { border-top: 1px solid var(--line) } summary { cursor: pointer; padding: .3rem 0; overflow-wrap: anywhere }
summary b, summary span { display: inline-block } summary b { width: 2.2rem }
details div { overflow-x: auto; padding: .6rem 0 }
.strip { display: inline-flex; gap: 1px; width: min(290px, 100% - 4rem); vertical-align: middle }
.strip i { width: 6px; height: 14px; background: var(--hue) }
svg { display: block; margin: auto } svg path { fill: none; stroke: #888; stroke-width: 1.3 }
rect { stroke: var(--hue); fill: color-mix(in srgb, var(--hue) 16%, Canvas) }
text { text-anchor: middle; font-size: 12px; font-weight: 600; fill: CanvasText }
.curves { display: flex; flex-wrap: wrap; overflow-x: auto } .curves svg { flex: none }
path.grid { stroke: var(--line) }
circle { stroke: #3b82f6; fill: Canvas } .measured { fill: #3b82f6 } .chosen { stroke: #ef4444; fill: #ef4444 }
text.shape { font: 10.5px monospace; fill: var(--quiet) }
@media (max-width: 40rem) {
  body { margin: 1rem auto } h1 { font-size: 1.3rem } table { font-size: 12px } th, td { padding-right: .5rem }
  .long, .prose { min-width: 6rem } .figures { gap: .4rem } .figures div { padding: .3rem .6rem; font-size: 13px }
  .figures b { font-size: 14px }
}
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
    if record["compared_with"]:
        about = f"Compared with {record['compared_with']} by mo {record['mo']}"
    body = tag("body", tag("h1", name), tag("p", about, class_="quiet"), _command(record), _figures(record))
    parts = {
        "Warnings": [tag("p", warning) for warning in record["warnings"]],
        "Hint": [tag("p", line) for line in record["hint"]],
        "Verification": _verification(record["verification"]),
        "Latency": latency_section(record),
        "Engine": [tag("p", line) for line in engine_lines(record["engine"])],
        "Detections": [tag("p", line) for line in reading_lines(record.get("nms"))],
        "Quantization": quantization_section(record["quantization"]),
        "Inputs and outputs": _interface(record),
        "Ops by kind": [_ops(record["before"]["ops"], record["after"]["ops"]), _flops(record)],
        "Transforms": _transforms(record["transforms"]),
        "Transposes left": [_lines(record["explanations"].get("layout") or [_transposes(record)])],
        **{f"About {topic}": [_lines(x)] for topic, x in record["explanations"].items() if topic != "layout"},
        "The compiled graph": drawing(graph),
    }
    for title, content in parts.items():
        if elements := list(content):
            body.extend([tag("h2", title), *elements])
    return f"<!doctype html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _command(record: Record) -> Element:
    """With the flags that shaped the result, and files by their names alone."""
    command = f"mo {_file_word(record['source'] or FROM_PYTHON)}"
    for flag, key in (("-o", "output"), ("--compare", "compared_with")):
        if record[key]:
            command += f" {flag} {_file_word(record[key])}"
    parts = re.split(r"(?<= )(?=--)", f"{command} {record['flags']}".rstrip())  # so that lines break between flags
    return tag("pre", *(tag("span", part) for part in parts), class_="lines command")


def _file_word(path: str) -> str:
    name = PurePath(path).name
    return quoted(f"./{name}" if name.startswith(("@", "-")) else name)


def _figures(record: Record) -> Element:
    sides = record["before"], record["after"]
    figures = {
        "result": record["verification"]["status"],
        "latency": latency_figure(record),
        "size": " → ".join(readable_size(side["bytes"]) for side in sides),
        "ops": " → ".join(f"{sum(side['ops'].values()):,}" for side in sides),
        "Transposes": " → ".join(f"{side['ops'].get('Transpose', 0):,}" for side in sides),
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
                f"{x['tolerance']:.3g}",
            )
            for name, x in sorted(found["errors"].items(), key=lambda item: -item[1]["relative"])
        ]
        yield table(("output", "relative error", "dB", "largest difference", "tolerance"), rows, numbers=[1, 2, 3, 4])
        if layers := found["lossiest_layers"]:
            yield table(
                ("the layers that lose most", "dB"), [(name, str(layers[name])) for name in layers], numbers=[1]
            )
        about = f"It ran {len(found['inputs'])} set(s) of inputs in {found['seconds']:.1f} s"
        if found["excused"]:
            about += f", and excused {found['excused']:.2%} of the values"
        yield tag("details", tag("summary", about), tag("ul", *(tag("li", label) for label in found["inputs"])))


def _interface(record: Record) -> Iterator[Element]:
    old_names = {new: old for old, new in record["renamed"].items()}
    for side in ("inputs", "outputs"):
        before = {record["renamed"].get(name, name): kind for name, kind in record["before"][side].items()}
        after = record["after"][side]
        rows = [
            (_port_name(group, old_names), group.kind(before), group.kind(after))
            for group in port_groups(after, before)
        ]
        yield table((side.removesuffix("s"), "before", "after"), rows)


def _port_name(group: PortGroup, old_names: Mapping[str, str]) -> Element:
    if len(group.names) > 1:
        return tag("span", group.pattern, tag("small", f" {group.members}"))
    if old_name := old_names.get(group.pattern):
        return tag("span", group.pattern, tag("small", f" was {old_name}"))
    return tag("span", group.pattern)


def _flops(record: Record) -> Element:
    before, after = (readable_flops(record[side]["flops"]) for side in ("before", "after"))
    return tag("p", f"FLOPs: {after}", tag("span", "" if before == after else f" (was {before})", class_="quiet"))


def _ops(before: Mapping[str, int], after: Mapping[str, int]) -> Element:
    counts = changed_kinds(before, after) + [(kind, n, n) for kind, n in before.items() if after.get(kind) == n]
    most = max([1, *before.values(), *after.values()])

    def bars(*values: int) -> Element:
        return tag("div", *(tag("i", style=f"width:{100 * value / most:.1f}%") for value in values), class_="bars")

    rows = [(kind, f"{old:,}", f"{new:,}", bars(old, new)) for kind, old, new in counts]
    return table(("kind", "before", "after", ""), rows, numbers=[1, 2])


def _transforms(transforms: list[Record]) -> Iterator[Element]:
    rows = [
        (
            tag("span", tag("code", each["name"]), tag("small", f" {each['summary']}")),
            f"{each['changes']:,}",
            f"{each['seconds'] * 1000:,.1f}",
        )
        for each in transforms
        if each["changes"] or each["seconds"] >= 0.005
    ]
    yield table(("transform", "changes", "ms"), rows, numbers=[1, 2])


def _transposes(record: Record) -> str:
    count = record["after"]["ops"].get("Transpose", 0)
    return f"{count}, for which no reasons were recorded." if count else "None."


def _lines(lines: list[str]) -> Element:
    return tag("pre", "\n".join(lines), class_="lines")
