"""Compare mo with NVIDIA's OnnxParser: kernels, activation memory and the cost of building. With a GPU, also latency.

    python tools/compare_with_parser.py resnet.onnx --input "image[1..8,3,224,224]"
    python tools/compare_with_parser.py models/ --ranges ranges.json

`ranges.json` maps each model's name, without its ending, to what --input would say. Every build has a process of its
own. CPU seconds run from reading the model to writing the engine; peak memory is the whole process's, imports included.
Kernels, fused attentions and activations are read from the builder's log, and are not latency.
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

MEASURES = ("kernels", "attentions", "activation MB", "cpu seconds", "peak MB")
Built = tuple[Any, float]  # the engine's statistics, and the CPU clock when the work began


def build_with_mo(model: str, ranges: str, profile: dict[str, Any], engine: str, is_fp16: bool) -> Built:
    import mo
    from mo.back.tensorrt.editions import installed_edition
    from mo.back.tensorrt.heap import keep_large_blocks_off_the_heap

    installed_edition()
    keep_large_blocks_off_the_heap()  # as the command does
    start, flags = time.process_time(), {"input": ranges or None, "precision": "fp16" if is_fp16 else "fp32"}
    found = mo.convert_model(model, output_dir=engine, no_verify=True, **flags)._record.context.engine
    return (found["kernels"], found["fused_attentions"], found["activation_bytes"]), start


def build_with_parser(model: str, ranges: str, profile: dict[str, Any], engine: str, is_fp16: bool) -> Built:
    """This imports nothing of mo's until it is done, as that would count in the parser's memory."""
    trt = importlib.import_module("tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx")
    messages: list[str] = []

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            messages.append(message)

    start, logger = time.process_time(), Logger()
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
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if (serialized := builder.build_serialized_network(network, config)) is None:
        sys.exit(1)
    Path(engine).write_bytes(serialized)
    return messages, start


def in_fp16(model: Path, folder: Path) -> Path:
    """The parser takes the types that it finds, so it is given ONNX Runtime's conversion."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    half = OnnxModel(convert_float_to_float16(onnx.load(model), keep_io_types=True))
    half.topological_sort()
    onnx.save(half.model, path := folder / "half.onnx")
    return path


BUILDERS = {"mo": build_with_mo, "parser": build_with_parser}


def peak_megabytes() -> float:
    # Linux's ru_maxrss starts at the size of the parent process.
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def work(tool: str, *arguments: Any) -> None:
    found, start = BUILDERS[tool](*arguments)
    cpu, peak = time.process_time() - start, peak_megabytes()
    from mo.back.tensorrt.statistics import statistics_in

    kernels, attentions, memory = (each or 0 for each in (found if tool == "mo" else statistics_in(found)))
    print(json.dumps(dict(zip(MEASURES, (kernels, attentions, memory / 1e6, cpu, peak), strict=True))))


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


def compare(model: Path, ranges: str, is_fp16: bool) -> dict[str, dict[str, float] | str]:
    from mo.back.tensorrt.runtime import has_gpu
    from mo.options.tensorrt import named_values

    profile = dict(named_values(ranges))
    with tempfile.TemporaryDirectory() as folder:
        engines = {tool: Path(folder) / f"{tool}.engine" for tool in BUILDERS}
        sources = {"mo": model, "parser": in_fp16(model, Path(folder)) if is_fp16 else model}
        results = {x: measure(x, str(sources[x]), ranges, profile, str(path), is_fp16) for x, path in engines.items()}
        failures = [f"{tool} fails: {why}" for tool, why in results.items() if isinstance(why, str)]
        notes = failures or ([on_gpu(engines, model, profile)] if has_gpu() else [])
        print(f"{model.stem:26}", *(cell(results, name) for name in MEASURES), *notes, flush=True)
    return results


def cell(results: dict[str, dict[str, float] | str], name: str) -> str:
    digits = int(name in ("activation MB", "cpu seconds"))
    return " /".join("     -" if isinstance(each, str) else f"{each[name]:6.{digits}f}" for each in results.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files, or folders of them")
    parser.add_argument("--input", default="", help="the ranges of every model that --ranges does not name")
    parser.add_argument("--ranges", type=Path)
    parser.add_argument("--fp16", action="store_true", help="compute in fp16")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.work:
        return work(*json.loads(given.work))
    ranges = json.loads(given.ranges.read_text()) if given.ranges else {}
    models = [file for path in given.models for file in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]
    print(f"{'mo / parser':26}", *(f"{name:>14}" for name in MEASURES))
    rows = [compare(model, ranges.get(model.stem, given.input), given.fp16) for model in models]
    for tool in BUILDERS:
        print(f"{tool} builds {sum(isinstance(row[tool], dict) for row in rows)} of {len(rows)}")
    both: list[Any] = [row for row in rows if all(isinstance(each, dict) for each in row.values())]
    if not both:
        return None
    for name in MEASURES:
        if not all(each[name] for row in both for each in row.values()):
            continue
        ratios = [row["mo"][name] / row["parser"][name] for row in both]
        total = sum(row["mo"][name] for row in both) / sum(row["parser"][name] for row in both)
        mean = statistics.geometric_mean(ratios)
        print(f"{name}, mo over parser: {total:.2f} in total, geometric mean {mean:.2f}, at worst {max(ratios):.2f}")
    return None


if __name__ == "__main__":
    main()
