"""What the command prints when it is done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mo.errors import some_of
from mo.report.census import changed_kinds, readable_size
from mo.report.costs import readable_flops
from mo.report.coverage import size_lines
from mo.report.detector import reading_lines
from mo.report.engine import engine_lines
from mo.report.latency import benchmark_lines, tuning_lines

_MOST_KINDS = 10
_MOST_PORTS = 6
_COLUMN = 9  # characters


def summary(report: Mapping[str, Any]) -> Iterator[str]:
    before, after = report["before"], report["after"]
    yield from _comparison_table(before, after)
    yield ""
    yield from _ports("input ", before["inputs"], after["inputs"], report["renamed"])
    yield from _ports("output", before["outputs"], after["outputs"], report["renamed"])
    for each in report["appended"]:
        pairs = [f"{port}->{name}" for name, port in each["connections"].items()]
        yield f"joined  {each['model']}  {some_of(pairs)}"
    yield from reading_lines(report.get("nms"))
    yield ""
    if report["quantization"]:
        yield from (*_quantization(report["quantization"]), "")
    if lines := list(engine_lines(report["engine"])):
        yield from (lines[0], *(f"  {line}" for line in lines[1:]), "")
    if lines := [*tuning_lines(report.get("tuning")), *benchmark_lines(report.get("benchmark"))]:
        yield from (*lines, "")
    yield f"wrote {report['output'] or 'nothing'} in {report['seconds']:.1f} s"
    yield from verification_lines(report["verification"])
    if hint := report["hint"]:
        yield from ("", f"hint: {hint[0]}", *(f"  {line}" for line in hint[1:]))


def _quantization(found: Mapping[str, Any]) -> Iterator[str]:
    from mo.report.quantization import how_measured, layers_by_sensitivity, output_lines, speed_lines

    layers = layers_by_sensitivity(found)
    forms = Counter(layer["form"] for layer in layers)
    yield f"quantized to {found['kind']}: " + (
        "; ".join(f"{n} {_in_form(form)}" for form, n in forms.most_common()) or "nothing"
    )
    for form, reason in dict.fromkeys((x["form"], x["reason"]) for x in layers if x["reason"]):
        alike = (x for x in layers if (x["form"], x["reason"]) == (form, reason))
        names = [f"'{x['name']}'" + ("" if x["decibels"] is None else f" ({x['decibels']} dB)") for x in alike]
        yield f"  {_in_form(form)}, as {reason}: {some_of(names)}"
    yield from (f"  {line}" for line in output_lines(found, _MOST_PORTS))
    yield f"  the error was {how_measured(found)}"
    if found["choosers"]:
        yield f"  with the choices that {some_of(found['choosers'])} made in floats"
    yield from (f"  {line}" for line in speed_lines(found))


def _in_form(form: str) -> str:
    _, _, stored_type = form.partition("float, stored as ")
    return f"stored in {stored_type} and run in float" if stored_type else f"in {form}"


def _comparison_table(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Op counts, size and FLOPs, before and after."""
    kinds = changed_kinds(before["ops"], after["ops"])
    rows = [("", "before", "after"), ("ops", f"{sum(before['ops'].values()):,}", f"{sum(after['ops'].values()):,}")]
    rest = kinds[_MOST_KINDS:]
    if len(rest) > 1:
        kinds[_MOST_KINDS:] = [(f"{len(rest)} other kinds", sum(x[1] for x in rest), sum(x[2] for x in rest))]
    rows += [(f"  {kind}", f"{old:,}", f"{new:,}") for kind, old, new in kinds]
    rows.append(("size", readable_size(before["bytes"]), readable_size(after["bytes"])))

    old_flops = readable_flops(before["flops"])
    new_flops = readable_flops(after["flops"])
    fits_columns = max(len(old_flops), len(new_flops)) <= _COLUMN  # a formula in dynamic dims may not
    if fits_columns and (before["flops"] or after["flops"]):
        rows.append(("FLOPs", old_flops, new_flops))
    width = max(len(row[0]) for row in rows)
    for name, old, new in rows:
        yield f"{name:<{width}}  {old:>{_COLUMN}}  {new:>{_COLUMN}}"
    if not fits_columns:
        yield f"FLOPs  {_with_old_value(new_flops, old_flops)}"


def _with_old_value(new: str, old: str | None) -> str:
    if old == new:
        return new
    return f"{new}  (was {old})" if old else f"{new}  (new)"


def _ports(word: str, before: Mapping[str, str], after: Mapping[str, str], renamed: Mapping[str, str]) -> Iterator[str]:
    before = {renamed.get(name, name): f"{name}  {kind}" if name in renamed else kind for name, kind in before.items()}
    names = list(dict.fromkeys([*after, *before]))
    for name in names[:_MOST_PORTS]:
        yield f"{word}  {name}  {_with_old_value(after.get(name, 'removed'), before.get(name))}"
    if len(names) > _MOST_PORTS:
        yield f"{word}  and {len(names) - _MOST_PORTS} more"


def verification_lines(found: Mapping[str, Any]) -> Iterator[str]:
    if found["status"] == "not verified":
        yield f"not verified: {found['detail']}"
    else:
        yield f"{found['status']} in {found['seconds']:.1f} s: {found['detail']}"
        if found["errors"]:
            name, worst = max(found["errors"].items(), key=lambda item: item[1]["relative"])
            error = f"largest relative error {worst['relative']:.2g} ({worst['decibels']} dB) in '{name}'"
            yield f"  {error if worst['relative'] else 'no difference'}, on {len(found['inputs'])} set(s) of inputs"
        yield from (f"  {line}" for line in size_lines(found))
        if found["excused"]:
            yield f"  {found['excused']:.2%} of the values were excused"
        if layers := found["lossiest_layers"]:
            yield "  the layers that lose most: " + ", ".join(f"'{name}' ({layers[name]} dB)" for name in layers)
    yield from (f"  {note}" for note in found["notes"])


def explanations(report: Mapping[str, Any], topics: Sequence[str]) -> Iterator[str]:
    changes = {each["name"]: each["changes"] for each in report["transforms"]}
    for topic in dict.fromkeys(topics):
        otherwise = "nothing to explain" if topic == "layout" else f"it made {changes.get(topic, 0)} change(s)"
        yield f"{topic}:"
        yield from (f"  {line}" for line in report["explanations"].get(topic) or [otherwise])
        yield ""
