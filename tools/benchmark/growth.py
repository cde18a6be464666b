"""How the cost of each feature grows from a usual size to ten times that."""

from __future__ import annotations

import dataclasses
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.benchmark.features import Feature, Flags
from tools.benchmark.processes import MO, Usage, job, usage_of

WAYS = ("command", "api")


def print_growth(features: list[Feature], ways: Sequence[str], scale: float) -> bool:
    """Print a Markdown table, and return whether every run succeeded."""
    print(f"| Feature | Usual size | {' | '.join(f'{way}: seconds | Ratio | MB' for way in ways)} |")
    print(f"|---|---|{'---|---|---|' * len(ways)}")
    succeeded = True
    for feature in features:
        size = max(1, round(feature.workload.usual_size * scale))
        usual, large = _measure(feature, size, ways), _measure(feature, 10 * size, ways)
        cells = [_cells(usual[way], large[way]) if way in usual else " | | " for way in ways]
        print(f"| {feature.name} | {size:,} {feature.workload.unit} | {' | '.join(cells)} |", flush=True)
        succeeded &= all(usage.failure is None for usage in (*usual.values(), *large.values()))
    return succeeded


def _cells(usual: Usage, large: Usage) -> str:
    if usual.failure is not None or large.failure is not None:
        return f"failed: {' '.join((usual.failure or large.failure or '').split())} | | "
    seconds = f"{usual.seconds:.2f}, {large.seconds:.2f}"
    return f"{seconds} | {large.seconds / usual.seconds:.1f} | {usual.megabytes:.0f}, {large.megabytes:.0f}"


def _measure(feature: Feature, size: int, ways: Sequence[str]) -> dict[str, Usage]:
    usages = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(job("models", feature.workload.kind, size, folder / "model.onnx"), check=True)
        for name, text in feature.files.items():
            (folder / name).write_text(text)
        if feature.setup:
            subprocess.run([MO, *feature.setup, "--silent"], cwd=folder, check=True)
        flags = feature.flags_at(size)
        if "command" in ways and not feature.in_memory:
            usages["command"] = usage_of([MO, feature.source, *command_line(flags)], folder)
        if "api" in ways:
            usages["api"] = _through_api(feature, flags, folder)
    return usages


def command_line(flags: Flags) -> list[str]:
    arguments = []
    for name, value in flags.items():
        if name == "recipe":
            arguments.append(f"@{value}")
        elif value is True:
            arguments.append(f"--{name}")
        else:
            arguments += [f"--{name}={each}" for each in (value if isinstance(value, list) else [value])]
    return arguments


def _through_api(feature: Feature, flags: Flags, folder: Path) -> Usage:
    request = {"source": feature.source, "flags": flags, "in_memory": feature.in_memory}
    usage = usage_of(job("api_call", json.dumps(request), "usage.json"), folder)
    if usage.failure is not None:
        return usage
    return dataclasses.replace(usage, **json.loads((folder / "usage.json").read_text()))
