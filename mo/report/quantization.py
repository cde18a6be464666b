"""The page's section on --quantize."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

from mo.report.markup import table, tag

_HARMLESS = 70  # dB, at which a layer's bar ends


def quantization_section(found: Mapping[str, Any] | None) -> Iterator[Element]:
    if found is None:
        return
    if found["outputs"]:
        rows = [
            (name, _shown(x["decibels"]), "-" if x["agreement"] is None else f"{x['agreement']:.1%}")
            for name, x in found["outputs"].items()
        ]
        yield table(("output", "dB", "same top answer"), rows, numbers=[1, 2])
    yield tag("p", f"The error was {how_measured(found)}.", class_="quiet")
    layers = by_harm(found)
    worst = min([_HARMLESS - 1, *(x["decibels"] for x in layers if x["decibels"] is not None)])

    def bar(layer: Mapping[str, Any]) -> Element:
        length = 0 if layer["decibels"] is None else max(_HARMLESS - layer["decibels"], 0) / (_HARMLESS - worst)
        kind = "kept" if layer["reason"] else "quantized"
        return tag("div", tag("i", class_=kind, style=f"width:{100 * length:.1f}%"), class_="bars")

    lines = [(x["name"], x["type"], x["form"], x["reason"], _shown(x["decibels"]), bar(x)) for x in layers]
    yield table(("layer", "kind", "precision", "because", "dB if it alone is quantized", "harm"), lines, numbers=[4])


def by_harm(found: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return sorted(found["layers"], key=lambda layer: (layer["decibels"] is None, layer["decibels"]))


def how_measured(found: Mapping[str, Any]) -> str:
    if not found["outputs"]:
        return "not measured"
    text = f"measured on {found['held_out_samples']} {'made-up ' * found['is_made_up']}sample(s)"
    return text + (f", after calibrating on {count}" if (count := found["calibration_samples"]) else "")


def _shown(decibels: float | None) -> str:
    return "-" if decibels is None else str(decibels)
