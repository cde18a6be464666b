"""Time one call of the Python API, without the start-up that would hide its growth: api_call REQUEST USAGE_FILE."""

from __future__ import annotations

import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import networkx  # noqa: F401 - mo imports it on first use, which belongs to the start-up
import onnx

import mo

_WARM_UP = '<ir_version: 8, opset_import: ["": 17]> g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }'


def _cpu_seconds() -> float:
    """Of this process and its children. ONNX Runtime's outlives the call, so only /proc has its time."""
    times = os.times()
    children = [pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()]
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in children]
    ticks = sum(int(user) + int(system) for user, system in (each[11:13] for each in fields))
    return time.process_time() + times.children_user + times.children_system + ticks / os.sysconf("SC_CLK_TCK")


def _call(source: str | onnx.ModelProto, flags: dict[str, Any]) -> None:
    """What the command would do with these flags."""
    if "recipe" in flags:
        flags |= mo.read_recipe(flags.pop("recipe"))
    if "compare" in flags:
        mo.compare(source, flags.pop("compare"), **flags)
    elif flags.pop("inspect", False):
        mo.inspect_model(source, **flags)
    elif isinstance(source, onnx.ModelProto):
        mo.convert_model(source, **flags).to_proto()
    else:
        mo.convert_model(source, **flags)


def main(request: dict[str, Any], usage_file: Path) -> None:
    source, flags = request["source"], request["flags"]
    uses_tensorrt = "inspect" in flags or "tensorrt" in flags.values() or flags.get("output_dir") == "result.engine"
    mo.convert_model(onnx.parser.parse_model(_WARM_UP), backend="tensorrt" if uses_tensorrt else "onnx")
    if request["in_memory"]:
        source = onnx.load(source)
    start = _cpu_seconds()
    _call(source, flags)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    usage_file.write_text(json.dumps({"seconds": _cpu_seconds() - start, "megabytes": megabytes}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
