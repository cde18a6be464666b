"""Compare mo with NVIDIA's OnnxParser: layers, seconds and peak memory, and with a GPU also outputs and latency.

    python tools/compare_with_parser.py resnet.onnx --input "image[1..8,3,224,224]"
    python tools/compare_with_parser.py models/ --ranges ranges.json

`ranges.json` maps each model's name, without its ending, to what --input would say. Every build has a process of its
own. Seconds run from reading the model to writing the engine; peak memory is the whole process's, imports included.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MEASURES = ("layers", "seconds", "cpu", "MB")


def build_with_mo(model: str, ranges: str, profile: dict[str, Any], engine: str) -> tuple[int, tuple[float, float]]:
    import mo
    from mo.back.tensorrt.editions import installed_edition
    from mo.back.tensorrt.heap import keep_large_blocks_off_the_heap

    installed_edition()
    keep_large_blocks_off_the_heap()  # as the command does
    start = clocks()
    return mo.convert_model(model, input=ranges or None, output_dir=engine, no_verify=True).network.num_layers, start


def build_with_parser(model: str, ranges: str, profile: dict[str, Any], engine: str) -> tuple[int, tuple[float, float]]:
    """This imports nothing of mo's, which would count in the parser's memory."""
    trt = importlib.import_module("tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx")
    start, logger = clocks(), trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        sys.exit(parser.get_error(0).desc())
    config, shapes = builder.create_builder_config(), builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if -1 in tuple(tensor.shape):
            shapes.set_shape(tensor.name, *profile[tensor.name])
    config.add_optimization_profile(shapes)
    if (serialized := builder.build_serialized_network(network, config)) is None:
        sys.exit(1)
    Path(engine).write_bytes(serialized)
    return network.num_layers, start


BUILDERS = {"mo": build_with_mo, "parser": build_with_parser}


def clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def peak_megabytes() -> float:
    # Linux's ru_maxrss starts at the size of the parent process.
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def work(tool: str, *arguments: Any) -> None:
    layers, start = BUILDERS[tool](*arguments)
    seconds, cpu = (now - then for now, then in zip(clocks(), start, strict=True))
    print(json.dumps({"layers": layers, "seconds": seconds, "cpu": cpu, "MB": peak_megabytes()}))


def measure(*job: Any) -> dict[str, float] | str:
    """The measures, or why there are none."""
    done = subprocess.run([sys.executable, __file__, "--work", json.dumps(job)], capture_output=True, text=True)
    if done.returncode:
        lines = done.stderr.rpartition("Error: ")[2].split() or [f"exit status {done.returncode}"]
        return " ".join(lines)[:110]
    return json.loads(done.stdout.splitlines()[-1])


def on_gpu(engines: dict[str, Path], model: Path, profile: dict[str, Any]) -> str:
    """Both engines run on the same inputs, of the largest shapes. Integers are 1, which suits ids and masks alike."""
    import numpy as np
    import onnx

    from mo.back.tensorrt.runtime import Engine

    rng, feeds = np.random.default_rng(0), {}
    for info in onnx.load(model, load_external_data=False).graph.input:
        tensor = info.type.tensor_type
        shape = profile[info.name][2] if info.name in profile else [dim.dim_value for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[info.name] = np.asarray(np.ones(shape) if dtype.kind in "iub" else rng.random(shape), dtype)
    outputs, times = [], []
    for tool, path in engines.items():
        with contextlib.closing(Engine(path.read_bytes())) as engine:
            outputs.append({name: value.astype(np.float64) for name, value in engine.run(feeds).items()})
            times.append(f"{tool} {engine.latency(feeds) * 1000:.3f} ms")
    ours, theirs = outputs
    if any(ours[name].shape != value.shape for name, value in theirs.items()):
        return f"{', '.join(times)}; the outputs differ in shape"
    gaps = [np.abs(ours[name] - y).max(initial=0) / np.abs(y).max(initial=1e-6) for name, y in theirs.items()]
    return f"{', '.join(times)}; outputs differ by {np.max(gaps):.1e} of their largest value"


def compare(model: Path, ranges: str) -> dict[str, dict[str, float] | str]:
    from mo.back.tensorrt.runtime import has_gpu
    from mo.options.tensorrt import named_values

    profile = dict(named_values(ranges))
    with tempfile.TemporaryDirectory() as folder:
        engines = {tool: Path(folder) / f"{tool}.engine" for tool in BUILDERS}
        results = {tool: measure(tool, str(model), ranges, profile, str(path)) for tool, path in engines.items()}
        print(f"{model.stem:26}", *(cell(results, name) for name in MEASURES), flush=True)
        failures = [f"{tool} fails: {why}" for tool, why in results.items() if isinstance(why, str)]
        for line in failures or ([on_gpu(engines, model, profile)] if has_gpu() else []):
            print(f"  {line}")
    return results


def cell(results: dict[str, dict[str, float] | str], name: str) -> str:
    digits = int(name in ("seconds", "cpu"))
    return " /".join("     -" if isinstance(each, str) else f"{each[name]:6.{digits}f}" for each in results.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files, or folders of them")
    parser.add_argument("--input", default="", help="the ranges of every model that --ranges does not name")
    parser.add_argument("--ranges", type=Path)
    parser.add_argument("--work", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.work:
        return work(*json.loads(given.work))
    ranges = json.loads(given.ranges.read_text()) if given.ranges else {}
    models = [file for path in given.models for file in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]
    print(f"{'mo / parser':26}", *(f"{name:>14}" for name in MEASURES))
    rows = [compare(model, ranges.get(model.stem, given.input)) for model in models]
    for tool in BUILDERS:
        print(f"{tool} builds {sum(isinstance(row[tool], dict) for row in rows)} of {len(rows)}")
    both: list[Any] = [row for row in rows if all(isinstance(each, dict) for each in row.values())]
    for name in MEASURES if both else ():
        ratios = [row["mo"][name] / row["parser"][name] for row in both]
        total = sum(row["mo"][name] for row in both) / sum(row["parser"][name] for row in both)
        mean = statistics.geometric_mean(ratios)
        print(f"{name}, mo over parser: {total:.2f} in total, geometric mean {mean:.2f}, at worst {max(ratios):.2f}")
    return None


if __name__ == "__main__":
    main()
