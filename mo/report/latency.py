"""What --benchmark measured and what --tune kept, in the record, the summary and the page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

from mo.errors import some_names
from mo.report.markup import table, tag
from mo.transform import Context

if TYPE_CHECKING:
    from mo.measure.timing import Comparison

Record: TypeAlias = Mapping[str, Any]

_MOST_KERNELS = 4  # in the summary


class Benchmark(NamedTuple):
    threads: int
    sizes: list[tuple[str, Comparison]]  # the inputs' shapes, the usual ones first, and the result against the source
    kernel_seconds: dict[str, float]  # of one run of the result, by the runtime's kernel
    is_on_gpu: bool = False  # the result is; the source is always timed on the CPU


def benchmark_record(benchmark: Benchmark | None) -> dict[str, Any] | None:
    if benchmark is None:
        return None
    total = sum(benchmark.kernel_seconds.values())
    kernels = sorted(benchmark.kernel_seconds.items(), key=lambda item: -item[1])
    return {
        "device": "GPU" if benchmark.is_on_gpu else "CPU",
        "threads": benchmark.threads,
        "sizes": [comparison_record(inputs, found) for inputs, found in benchmark.sizes],
        "kernels": [{"kernel": name, "ms": 1000 * x, "share": x / total} for name, x in kernels if x],
    }


def comparison_record(inputs: str, found: Comparison) -> dict[str, Any]:
    return {
        "inputs": inputs,
        "before_ms": 1000 * found.baseline_seconds,
        "after_ms": 1000 * found.baseline_seconds * found.ratio,
        "ratio": found.ratio,
        "noise": found.noise,
    }


def comparison_line(size: Record) -> str:
    times = f"{_milliseconds(size['before_ms'])} -> {_milliseconds(size['after_ms'])}"
    return f"{times}, {_ratio(size)} of the source's time, at {size['inputs']}"


def tuning_record(context: Context) -> dict[str, Any] | None:
    if not context.options.tune:
        return None
    from mo.tune.result import TuningResult  # which a plain compile need not import

    result = context.results.get(TuningResult)
    if result is None:
        return None
    decision = result.decision
    kept = {name: len(sites) for name, sites in context.sites.rewritten.items() if sites}
    return {
        "ratio": decision.ratio,
        "noise": decision.noise,
        "kept": [
            {
                "name": name,
                "sites": sites,
                "offered": max(result.offered.get(name, 0), sites),
                "ratio": decision.ratios.get(name),
            }
            for name, sites in kept.items()
        ],
        "not_kept": [name for name in result.offered if name not in kept],
        "inputs": result.inputs,
        "threads": context.options.threads,
        "trials": result.trials,
        "seconds": result.seconds,
        "complete": decision.is_complete,
        "from_cache": result.is_from_cache,
    }


def benchmark_lines(found: Record | None) -> Iterator[str]:
    if found is None:
        return
    yield f"latency {_where(found)}"
    yield from (f"  {comparison_line(size)}" for size in found["sizes"])
    if kernels := found["kernels"][:_MOST_KERNELS]:
        yield "  by kernel: " + ", ".join(f"{each['kernel']} {each['share']:.0%}" for each in kernels)


def tuning_lines(found: Record | None) -> Iterator[str]:
    if found is None:
        return
    if not found["inputs"]:
        yield "tuned: no tunable rewrite matches this model"
        return
    how = "from the timing cache" if found["from_cache"] else f"in {found['seconds']:.1f} s, {found['trials']} trial(s)"
    outcome = f"{_ratio(found)} of the untuned time" if found["kept"] else "no rewrite gains"
    yield f"tuned for {_threads(found)} {how}: {outcome}, at {found['inputs'][0]}"
    width = max((len(each["name"]) for each in found["kept"]), default=0)
    for each in found["kept"]:
        gain = "gains with the others" if each["ratio"] is None else f"saves {1 - each['ratio']:.1%}"
        yield f"  {each['name']:<{width}}  {gain}, at {each['sites']} of {each['offered']} site(s)"
    if found["not_kept"]:
        yield f"  not kept: {some_names(found['not_kept'])}"
    if not found["complete"]:
        remedy = "give a larger --tune_budget"
        if found["from_cache"]:
            remedy += " and a new --timing_cache"
        yield f"  the time ran out before the search ended; to try more, {remedy}"


def latency_figure(record: Record) -> str:
    """For the top of the page."""
    if sizes := _timed_sizes(record):
        return f"{_milliseconds(sizes[0]['before_ms'])} → {_milliseconds(sizes[0]['after_ms'])}"
    if _was_tuned(record):
        return f"{record['tuning']['ratio']:.2f} of the untuned"
    return "not measured"


def latency_section(record: Record) -> Iterator[Element]:
    benchmark = record["benchmark"]
    if sizes := _timed_sizes(record):
        yield tag("p", f"Measured {_where(benchmark)}." if benchmark else "Measured on ONNX Runtime's CPU.")
        rows = [(x["inputs"], _milliseconds(x["before_ms"]), _milliseconds(x["after_ms"]), _ratio(x)) for x in sizes]
        yield table(("inputs", "source", "result", "ratio"), rows, numbers=[1, 2, 3])
    else:
        yield tag("p", _how_to_measure(record))
    if lines := list(tuning_lines(record["tuning"])):
        yield tag("pre", "\n".join(lines), class_="lines")
    if benchmark and benchmark["kernels"]:
        kernels = [(each["kernel"], f"{each['ms']:.3f}", f"{each['share']:.1%}") for each in benchmark["kernels"]]
        yield table(("the result's kernels", "ms", "share"), kernels, numbers=[1, 2])


def _timed_sizes(record: Record) -> list[Record]:
    """The result against the source, from --benchmark or else from --quantize. The usual sizes come first."""
    if record["benchmark"]:
        return list(record["benchmark"]["sizes"])
    latency = record["quantization"] and record["quantization"]["latency"]
    return [latency] if latency else []


def _was_tuned(record: Record) -> bool:
    return bool(record["tuning"] and record["tuning"]["inputs"])


def _how_to_measure(record: Record) -> str:
    if record["backend"] == "tensorrt":
        return "The engine was not timed. To time it, compile with --benchmark on a machine that has a GPU."
    if record["backend"] == "ir":
        return "A snapshot is not timed. To time the model, compile it to ONNX with --benchmark."
    return "The result was not timed against the source. To time both on this CPU, add --benchmark."


def _where(benchmark: Record) -> str:
    where = f"on ONNX Runtime's CPU with {_threads(benchmark)}"
    return f"for the source {where}, and for the engine on the GPU" if benchmark["device"] == "GPU" else where


def _threads(found: Record) -> str:
    return "1 thread" if found["threads"] == 1 else f"{found['threads']} threads"


def _ratio(found: Record) -> str:
    return f"{found['ratio']:.3f} ± {found['ratio'] * found['noise']:.3f}"


def _milliseconds(value: float) -> str:
    return f"{value:.3g} ms" if value < 100 else f"{value:,.0f} ms"
