"""mo against other ONNX optimizers: ops left, seconds and peak memory, each as a whole process."""

from __future__ import annotations

import html
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.benchmark.processes import MO, job, usage_of

TOOLS = ("mo", "ort", "onnxsim", "onnxslim", "onnxscript")


@dataclass
class Figures:
    ops: int = 0
    seconds: float = 0
    megabytes: float = 0
    failures: int = 0

    def add(self, other: Figures) -> None:
        self.ops += other.ops
        self.seconds += other.seconds
        self.megabytes = max(self.megabytes, other.megabytes)
        self.failures += other.failures


def measure(tool: str, model: Path) -> Figures:
    """A tool that fails is charged the source's ops."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.onnx")
        command = job("peer_jobs", tool, model, result)
        if tool == "mo":
            command = [MO, str(model), "-o", str(result), "--no_verify"]
        usage = usage_of(command)
        failed = usage.failure is not None
        ops = int(subprocess.check_output(job("peer_jobs", "count", model if failed else result)))
    return Figures(ops, usage.seconds, usage.megabytes, failed)


def plot(totals: dict[str, Figures]) -> str:
    """Three bar charts side by side, as SVG."""
    panels = {"Ops left": "ops", "CPU seconds": "seconds", "Peak memory, MB": "megabytes"}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="840" height="{50 + 28 * len(totals)}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    ]
    for row, tool in enumerate(totals):
        parts.append(f'<text x="86" y="{55 + 28 * row}" text-anchor="end">{html.escape(tool)}</text>')
    for column, (title, field) in enumerate(panels.items()):
        left, values = 96 + 248 * column, [getattr(figures, field) for figures in totals.values()]
        parts.append(f'<text x="{left}" y="24" font-weight="bold">{title}</text>')
        for row, (tool, value) in enumerate(zip(totals, values, strict=True)):
            top, width = 40 + 28 * row, 180 * value / (max(values) or 1)
            colour = "#1f6feb" if tool == "mo" else "#afb8c1"
            parts.append(f'<rect x="{left}" y="{top}" width="{width:.1f}" height="20" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 6:.1f}" y="{top + 15}">{value:,.0f}</text>')
    return "\n".join([*parts, "</svg>", ""])


def compare(models: list[Path], tools: list[str]) -> dict[str, Figures]:
    totals = {tool: Figures() for tool in tools}
    print(f"| Model | {' | '.join(tools)} |\n|---|{'---|' * len(tools)}")
    for model in models:
        row = {tool: measure(tool, model) for tool in tools}
        for tool, figures in row.items():
            totals[tool].add(figures)
        print(f"| {model.stem} | {' | '.join(map(_cell, row.values()))} |", flush=True)
    print(f"| All | {' | '.join(map(_cell, totals.values()))} |")
    return totals


def _cell(figures: Figures) -> str:
    failures = f", {figures.failures} failed" if figures.failures else ""
    return f"{figures.ops:,} ops, {figures.seconds:.1f} s, {figures.megabytes:,.0f} MB{failures}"
