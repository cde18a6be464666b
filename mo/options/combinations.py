"""Which flags go together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mo.errors import UsageError
from mo.options import named_dims
from mo.options.backends import base_backend
from mo.options.sample_data import SAMPLE_FLAGS

NARROW_TYPES = {"fp16": "float16", "bf16": "bfloat16"}
TOOLCHAIN_FLAGS = ("avoid_ops", "supported_ops", "max_rank")
_EXCLUSIVE = (
    ("batch", "input_shape"),
    ("layout", "source_layout"),
    ("layout", "target_layout"),
    ("scale", "scale_values"),
    ("strict", "no_verify"),
    ("strict", "dry_run"),
    *(("profile", other) for other in ("opt_shape", "minShapes", "optShapes", "maxShapes")),
)


def check_combinations(values: Mapping[str, Any]) -> None:
    """Refuse flags that exclude each other, and flags that need another that is missing."""
    for one, other in _EXCLUSIVE:
        if values.get(one) and values.get(other):
            raise UsageError(f"--{one} and --{other} exclude each other: give one of them")
    if "resize_from" in values and "resize" not in values:
        raise UsageError("--resize_from bounds the frames of --resize\n  Add --resize linear, letterbox or crop.")
    if values.get("no_generated_inputs") and "verify_inputs" not in values:
        raise UsageError("--no_generated_inputs leaves nothing to check on\n  Add --verify_inputs, or leave it out.")
    if "min_snr" in values and "quantize" not in values:
        raise UsageError("--min_snr is for quantizing\n  Add --quantize int8, or leave it out.")
    if "calibration_data" in values and "quantize" not in values and values.get("precision") not in NARROW_TYPES:
        raise UsageError(
            "--calibration_data is for quantizing, and for finding what must keep fp32 under --precision\n"
            "  Add --quantize int8 or --precision fp16, or leave it out."
        )
    if "encoder" in values and values.keys().isdisjoint(SAMPLE_FLAGS):
        raise UsageError("--encoder needs data to run on\n  Give the encoder's inputs in --calibration_data.")
    for name in ("other_decoder", "start_ids"):
        if name in values and values.keys().isdisjoint(("encoder", "quantize")):
            raise UsageError(f"--{name} is for generating text\n  Add --quantize or --encoder, or leave it out.")
    if values.get("narrow_io") and values.get("precision") not in NARROW_TYPES:
        raise UsageError(
            "--narrow_io gives inputs and outputs the type of --precision\n"
            '  Add --precision fp16, or give types alone with --input "name{f16}" and --output "name{f16}".'
        )
    if values.get("backend") == "onnxruntime" and values.get("standard_ops"):
        raise UsageError("--backend onnxruntime may write the ops that --standard_ops forbids\n  Give one of them.")
    if "tune_budget" in values and not values.get("tune"):
        raise UsageError("--tune_budget is for tuning\n  Add --tune, or leave it out.")
    if "threads" in values and not (values.get("tune") or values.get("benchmark")):
        raise UsageError("--threads says what to time the model with\n  Add --tune or --benchmark, or leave it out.")
    if values.get("benchmark") and values.get("backend") == "ir":
        raise UsageError("a snapshot cannot be run\n  Give --benchmark when you compile it to ONNX or an engine.")
    if values.get("tune") and base_backend(values.get("backend", "onnx")) != "onnx":
        raise UsageError(
            f"--tune times ONNX on the CPU, which says nothing of --backend {values['backend']}\n"
            "  Leave it out, or write ONNX."
        )
    for name in TOOLCHAIN_FLAGS:
        if values.get(name) and base_backend(values.get("backend", "onnx")) != "onnx":
            raise UsageError(
                f"--{name} is for the tool that reads an ONNX result, and not for --backend {values['backend']}\n"
                "  Leave it out, or write ONNX."
            )
    if values.get("backend") == "ir" and "opset" in values:
        raise UsageError("a snapshot has no opset to choose\n  Give --opset when you compile the snapshot to ONNX.")
    if values.get("backend") == "tensorrt":
        named_dims.overall(values.get("dims", ()), values.get("profile", ()))  # refuses profiles that do not agree
