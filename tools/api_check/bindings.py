"""Install one release's bindings, and describe them. Each is imported in a process of its own."""

from __future__ import annotations

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

_LIBRARIES = ("nvinfer", "nvinfer_plugin", "nvonnxparser")


def described(release: str, cache: Path) -> dict[str, Any]:
    """Its `version`, and for each class and "" for the module, the `members` with their docstrings."""
    folder = cache.absolute() / release.replace("*", "x")
    if not (folder / "stubs.c").exists():
        _install(release, folder)
    paths = {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, "-m", __name__]
    return json.loads(subprocess.run(command, env=os.environ | paths, check=True, stdout=subprocess.PIPE).stdout)


def _install(release: str, folder: Path) -> None:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", str(folder)]
    subprocess.run([*install, f"tensorrt-cu12-bindings=={release}"], check=True)
    listing = subprocess.check_output(["nm", "-D", "-u", str(folder / "tensorrt_bindings/tensorrt.so")], text=True)
    names = re.findall(r" U (\w+_INTERNAL|get\w+(?:Registry|Version)|initLib\w+)$", listing, re.MULTILINE)
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in names)
    for library in _LIBRARIES:
        target = folder / f"lib{library}.so.{release.partition('.')[0]}"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", str(target)], input=source, text=True, check=True)
    (folder / "stubs.c").write_text(source)


def _describe() -> dict[str, Any]:
    import numpy as np
    import tensorrt_bindings as trt

    from mo.back.tensorrt.evaluator.layer import as_stored

    def members(owner: Any) -> dict[str, str]:
        return {name: inspect.getattr_static(owner, name, None) for name in dir(owner)}

    def text(member: Any) -> str:
        if isinstance(member, property):
            return (member.fset.__doc__ or "(settable)") if member.fset else "(read-only)"
        return getattr(member, "__func__", member).__doc__ or ""

    owners = {"": trt} | {name: each for name, each in vars(trt).items() if inspect.isclass(each)}
    owners["ILogger.Severity"] = trt.ILogger.Severity
    numbers = np.float32([1, 2, 3])
    is_read = as_stored(trt.Weights(trt.DataType.FLOAT, numbers.ctypes.data, 3).numpy()).tolist() == [1, 2, 3]
    return {
        "version": trt.__version__,
        "members": {name: {k: text(x) for k, x in members(owner).items()} for name, owner in owners.items()},
        "faults": [] if is_read else ["weights are read back wrongly"],
    }


if __name__ == "__main__":
    print(json.dumps(_describe()))
