"""The targets that --backend chooses from. Their file endings are in `mo.options.backends.BACKEND_BY_ENDING`."""

from __future__ import annotations

import pkgutil

from mo.back.target import Target

# A target is imported only when it is used, so that no compile pays for the code of another.
TARGETS = {
    "onnx": "mo.back.onnx.target:OnnxTarget",
    "onnxruntime": "mo.back.onnxruntime.target:OnnxRuntimeTarget",
    "tensorrt": "mo.back.tensorrt.target:TensorRTTarget",
    "ir": "mo.back.snapshot.target:SnapshotTarget",
}


def target_named(name: str) -> type[Target]:
    return pkgutil.resolve_name(TARGETS[name])
