"""The peers, for a process of their own: peer_jobs JOB ARGUMENTS. Each imports only what it needs."""

from __future__ import annotations

import sys
from pathlib import Path

_LARGE = 2**30


def _companion(source: str, result: str) -> str | None:
    """The name for the result's weights, if the source's are in a large file beside it."""
    beside = Path(source).parent.glob(f"{Path(source).stem}*.data")
    return f"{Path(result).name}.data" if any(file.stat().st_size > _LARGE for file in beside) else None


def run_onnxsim(source: str, result: str) -> None:
    import onnx
    from onnxsim import simplify

    location = _companion(source, result)
    onnx.save_model(simplify(source)[0], result, save_as_external_data=location is not None, location=location)


def run_onnxslim(source: str, result: str) -> None:
    from onnxslim import slim

    slim(source, result)


def run_onnxscript(source: str, result: str) -> None:
    from onnx_ir import load, save
    from onnxscript.optimizer import optimize

    save(optimize(load(source)), result, external_data=_companion(source, result))


def run_ort(source: str, result: str) -> None:
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.optimized_model_filepath = result
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # higher ones write its own ops
    if location := _companion(source, result):
        settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", location)
    ort.InferenceSession(source, settings, ["CPUExecutionProvider"])


def run_count(model: str) -> None:
    from mo.front.onnx.scanner import scan
    from mo.report.census import census_of_proto

    with Path(model).open("rb") as file:
        print(sum(census_of_proto(scan(file), None)["ops"].values()))


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"](*sys.argv[2:])
