"""Compare mo with other ONNX optimizers: ops left, seconds and peak memory, each as a whole process.

    python -m tools.benchmark FOLDER_OR_MODELS... --plot docs/benchmarks.svg
    python -m tools.benchmark --nodes 10000 --tools mo,onnxsim
    python -m tools.benchmark --megabytes 3000 --tools mo,onnxscript

The peers are not mo's dependencies: pip install onnxslim onnxsim onnxscript onnxruntime. Results are not checked here.
This process imports nothing large, because a child's peak memory starts from its parent's.
"""

from __future__ import annotations

import argparse
import html
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TOOLS = ("mo", "ort", "onnxsim", "onnxslim", "onnxscript")
_JOBS = [sys.executable, str(Path(__file__).with_name("benchmark_jobs.py"))]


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
        command = [*_JOBS, tool, str(model), str(result)]
        if tool == "mo":
            command = [str(Path(sysconfig.get_path("scripts"), "mo")), str(model), "-o", str(result), "--no_verify"]
        start = time.perf_counter()
        failed, megabytes = _run(command)
        seconds = time.perf_counter() - start
        ops = int(subprocess.check_output([*_JOBS, "count", str(model if failed else result)]))
    return Figures(ops, seconds, megabytes, failed)


def _run(command: list[str]) -> tuple[bool, float]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        if not hasattr(os, "wait4"):
            return process.wait() != 0, float("nan")
        _, status, usage = os.wait4(process.pid, 0)
    return status != 0, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def plot(totals: dict[str, Figures]) -> str:
    """Three bar charts side by side, as SVG."""
    panels = {"Ops left": "ops", "Seconds": "seconds", "Peak memory, MB": "megabytes"}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--tools", default=",".join(TOOLS))
    parser.add_argument("--nodes", type=int, help="also a synthetic graph of this many nodes")
    parser.add_argument("--width", type=int, help="also a synthetic graph that sums and joins this many inputs")
    parser.add_argument("--megabytes", type=int, help="also a synthetic model with this much external data")
    parser.add_argument("--plot", type=Path, help="write the totals as SVG")
    arguments = parser.parse_args()
    tools = arguments.tools.split(",")
    models = [x for path in arguments.models for x in (sorted(path.rglob("*.onnx")) if path.is_dir() else [path])]
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("nodes", "width", "megabytes"):
            if size := getattr(arguments, kind):
                models.append(Path(folder, f"{size}_{kind}.onnx"))
                subprocess.run([*_JOBS, kind, str(size), str(models[-1])], check=True)
        if not models or not set(tools) <= set(TOOLS):
            parser.error(f"give some models, and tools from {', '.join(TOOLS)}")
        totals = compare(models, tools)
    if arguments.plot:
        arguments.plot.write_text(plot(totals))


if __name__ == "__main__":
    main()
