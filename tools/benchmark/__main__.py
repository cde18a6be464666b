"""Measure CPU seconds and peak memory, on Linux or macOS.

Compare mo with other ONNX optimizers, after: pip install onnxslim onnxsim onnxscript onnxruntime

    python -m tools.benchmark FOLDER_OR_MODELS... --plot docs/benchmarks.svg
    python -m tools.benchmark --nodes 10000 --tools mo,onnxsim
    python -m tools.benchmark --megabytes 3000 --tools mo,onnxscript

Time each feature at a usual size and at ten times that, through the command and the Python API (Linux only):

    python -m tools.benchmark --features
    python -m tools.benchmark --features "engine*" fp16 --through api
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from tools.benchmark.features import FEATURES
from tools.benchmark.growth import WAYS, print_growth
from tools.benchmark.peers import TOOLS, compare, plot
from tools.benchmark.processes import job


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    peers = parser.add_argument_group("against peers")
    peers.add_argument("models", nargs="*", type=Path)
    peers.add_argument("--tools", default=",".join(TOOLS))
    peers.add_argument("--nodes", type=int, help="also a synthetic graph of this many nodes")
    peers.add_argument("--width", type=int, help="also a synthetic graph that sums and joins this many inputs")
    peers.add_argument("--megabytes", type=int, help="also a synthetic model with this much external data")
    peers.add_argument("--plot", type=Path, help="write the totals as SVG")
    features = parser.add_argument_group("each feature")
    features.add_argument("--features", nargs="*", metavar="NAME", help="names or patterns; by default all")
    features.add_argument("--through", choices=WAYS, help="only this way of calling mo")
    features.add_argument("--scale", type=float, default=1, help="multiply both sizes by this")
    return parser


def _compare_with_peers(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    tools = arguments.tools.split(",")
    models = [x for path in arguments.models for x in (sorted(path.rglob("*.onnx")) if path.is_dir() else [path])]
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("nodes", "width", "megabytes"):
            if size := getattr(arguments, kind):
                models.append(Path(folder, f"{size}_{kind}.onnx"))
                subprocess.run(job("models", kind, size, models[-1]), check=True)
        if not models or not set(tools) <= set(TOOLS):
            parser.error(f"give some models, and tools from {', '.join(TOOLS)}")
        totals = compare(models, tools)
    if arguments.plot:
        arguments.plot.write_text(plot(totals))


def _time_features(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    patterns = arguments.features or ["*"]
    features = [each for each in FEATURES if any(fnmatch(each.name, pattern) for pattern in patterns)]
    if not features:
        parser.error(f"the features are {', '.join(each.name for each in FEATURES)}")
    if not print_growth(features, [arguments.through] if arguments.through else WAYS, arguments.scale):
        parser.exit(1)


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.features is None:
        _compare_with_peers(arguments, parser)
    else:
        _time_features(arguments, parser)


if __name__ == "__main__":
    main()
