"""What the report says of --quantize: its entry in the JSON record, and its section of the page."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.quantize.result import QuantizationResult
from mo.report.curve import curve_plots
from mo.report.latency import comparison_line, comparison_record
from mo.report.markup import table, tag

if TYPE_CHECKING:
    from mo.quantize.selection import CurvePoint

_INSENSITIVE_DECIBELS = 70  # a layer with this SQNR or more has no bar
_WORST_NOISE = 1e10  # stands for a NaN, which JSON lacks


def quantization_record(result: QuantizationResult | None) -> dict[str, Any] | None:
    """Each `decibels` is an SQNR, or None for no error. `outputs` is empty if nothing was measured."""
    if result is None:
        return None
    return {
        "kind": result.kind,
        "layers": [
            {
                "name": layer.name,
                "type": layer.op_type,
                "form": layer.form,
                "reason": layer.reason,
                "decibels": _sqnr(layer.sensitivity),
            }
            for layer in result.layers
        ],
        "outputs": {name: _output_record(stats) for name, stats in result.accuracy.errors.items()},
        "calibration_samples": len(result.dataset.calibration),
        "held_out_samples": len(result.dataset.held_out),
        "is_made_up": result.dataset.is_generated,
        "is_sampled": result.dataset.is_sampled,
        "choosers": list(result.accuracy.choosers),
        "curve": [_point_record(point) for point in result.accuracy.curve],
        "latency": result.latency and comparison_record(result.latency.inputs, result.latency.comparison),
        "tuned": result.tuned and {"ratio": result.tuned.decision.ratio, "from_cache": result.tuned.is_from_cache},
    }


def speed_lines(record: Mapping[str, Any]) -> Iterator[str]:
    if latency := record.get("latency"):
        yield comparison_line(latency)
    if tuned := record.get("tuned"):
        how = "--tune, from the timing cache," if tuned["from_cache"] else "--tune"
        if tuned["ratio"] < 1:
            yield f"{how} chose other layers to quantize, which saves {1 - tuned['ratio']:.1%}"
        else:
            yield f"{how} found no faster choice of layers to quantize"


def _point_record(point: CurvePoint) -> dict[str, Any]:
    return {
        "decibels": _sqnr(point.noise),
        "time": round(point.time, 3),
        "size": round(point.size, 3),
        "is_measured": point.is_measured,
        "is_chosen": point.is_chosen,
    }


def _output_record(stats: ErrorStats) -> dict[str, Any]:
    divergence = stats.kl_divergence
    return {
        "decibels": _sqnr(stats.pooled_noise),
        "strict_decibels": _sqnr(stats.noise),
        "parts": {part: _sqnr(noise) for part, noise in stats.noise_by_part.items()},
        "agreement": stats.agreement,
        "kl_divergence": None if divergence is None else float(f"{min(divergence, _WORST_NOISE):.3g}"),
    }


def quantization_section(record: Mapping[str, Any] | None) -> Iterator[Element]:
    if record is None:
        return
    if record["outputs"]:
        outputs = []
        for name, output in outputs_in_order(record):
            agreement = "-" if output["agreement"] is None else f"{output['agreement']:.1%}"
            outputs.append((name, _cell(_stated(output)), agreement, _cell(output.get("kl_divergence"))))
            outputs += [(f"{name}, {part}", _cell(sqnr), "", "") for part, sqnr in output.get("parts", {}).items()]
        yield table(("output", "SQNR in dB", "same top answer", "KL divergence"), outputs, numbers=[1, 2, 3])
    yield tag("p", f"The error was {how_measured(record)}.", class_="quiet")
    yield from (tag("p", line) for line in speed_lines(record))
    yield from curve_plots(record.get("curve", ()))

    layers = layers_by_sensitivity(record)
    worst = min([_INSENSITIVE_DECIBELS - 1, *(x["decibels"] for x in layers if x["decibels"] is not None)])
    rows = [(x["name"], x["type"], x["form"], x["reason"], _cell(x["decibels"]), _bar(x, worst)) for x in layers]
    headings = ("layer", "kind", "precision", "because", "SQNR in dB if it alone is quantized", "sensitivity")
    yield table(headings, rows, numbers=[4])


def layers_by_sensitivity(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The most sensitive first."""
    return sorted(record["layers"], key=lambda layer: math.inf if layer["decibels"] is None else layer["decibels"])


def outputs_in_order(record: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Logits come before caches and all else. Among each, the worst is first."""

    def rank(item: tuple[str, Mapping[str, Any]]) -> tuple[bool, float]:
        _, output = item
        return output.get("kl_divergence") is None, math.inf if _stated(output) is None else _stated(output)

    return sorted(record["outputs"].items(), key=rank)


def output_lines(record: Mapping[str, Any], most: int) -> Iterator[str]:
    """For the summary: a line for each of the first outputs, and one for the rest."""
    outputs = outputs_in_order(record)
    inputs = " on generated inputs" if record["is_made_up"] else ""
    for name, output in outputs[:most]:
        line = f"{name}{inputs}: {_sqnr_text(_stated(output))}"
        if parts := output.get("parts"):
            line += f" ({'; '.join(f'{part}: {_sqnr_text(sqnr)}' for part, sqnr in parts.items())})"
        if output.get("kl_divergence") is not None:
            line += f", KL divergence {output['kl_divergence']:g}"
        if output["agreement"] is not None:
            line += f", and the same top answer in {output['agreement']:.1%}"
        yield line
    if rest := outputs[most:]:
        worst = min((_stated(output) for _, output in rest if _stated(output) is not None), default=None)
        yield f"and {len(rest)} more outputs, the worst with {_sqnr_text(worst)}"


def _stated(output: Mapping[str, Any]) -> Any:
    """The figure that --min_snr goes by. A stored report may have only the pooled one."""
    return output.get("strict_decibels", output["decibels"])


def how_measured(record: Mapping[str, Any]) -> str:
    if not record["outputs"]:
        return "not measured"
    samples = "generated sample(s)" if record["is_made_up"] else "sample(s)"
    text = f"measured on {record['held_out_samples']} {samples}"
    if record.get("is_sampled"):
        text += " of text that the float model wrote itself"
    if record["calibration_samples"]:
        text += f", after calibrating on {record['calibration_samples']}"
    return text


def _bar(layer: Mapping[str, Any], worst_decibels: float) -> Element:
    length = 0.0
    if layer["decibels"] is not None:
        length = max(_INSENSITIVE_DECIBELS - layer["decibels"], 0) / (_INSENSITIVE_DECIBELS - worst_decibels)
    colour = "kept" if layer["reason"] else "quantized"
    return tag("div", tag("i", class_=colour, style=f"width:{100 * length:.1f}%"), class_="bars")


def _sqnr(noise: float) -> float | None:
    return decibels(math.sqrt(min(noise, _WORST_NOISE)))


def _sqnr_text(sqnr: float | None) -> str:
    return "no error" if sqnr is None else f"{sqnr} dB"


def _cell(figure: float | None) -> str:
    return "-" if figure is None else str(figure)
