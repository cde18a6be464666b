"""The names that --backend takes, and the file endings that stand for them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from mo.errors import UsageError

BACKEND_BY_ENDING = {".onnx": "onnx", ".engine": "tensorrt", ".plan": "tensorrt", ".trt": "tensorrt", ".xml": "ir"}
BASE_BACKEND = {"onnxruntime": "onnx"}  # it writes the same kind of file, and the other's transforms run for it too


def backend_names() -> list[str]:
    return list(dict.fromkeys([*BACKEND_BY_ENDING.values(), *BASE_BACKEND]))


def base_backend(backend: str) -> str:
    """The back end whose kind of file this one writes, which for most is itself."""
    return BASE_BACKEND.get(backend, backend)


def infer_backend(values: dict[str, Any]) -> None:
    """If -o names a file, its extension decides the back end."""
    backend = BACKEND_BY_ENDING.get(Path(values.get("output_dir", "")).suffix.lower())
    if backend is None:
        return
    if base_backend(values.setdefault("backend", backend)) != backend:
        raise UsageError(f"--backend {values['backend']} does not write '{values['output_dir']}'")
    if "model_name" in values:
        raise UsageError(f"-o names the file '{values['output_dir']}', so leave out --model_name, or give a folder")
