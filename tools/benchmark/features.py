"""The features that are timed: each is a model that can grow, and the flags to give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Flags: TypeAlias = dict[str, Any]


class Workload(NamedTuple):
    kind: str  # a generator in models.py
    usual_size: int
    unit: str


CNN = Workload("cnn", 300, "nodes")
ENCODER = Workload("encoder", 3, "layers")
WEIGHTS = Workload("dense", 20, "MB")
PORTS = Workload("ports", 30, "inputs")
FRAME = Workload("frame", 200_000, "pixels")
DETECTOR = Workload("detector", 2100, "anchors")
HEADS = Workload("head", 2, "models")


@dataclass(frozen=True)
class Feature:
    name: str
    workload: Workload
    flags: Flags | Callable[[int], Flags] = field(default_factory=dict)  # or a function of the size
    source: str = "model.onnx"
    output: str | None = "result.onnx"
    setup: tuple[str, ...] = ()  # the arguments of a run of mo that makes a file for the timed one
    files: dict[str, str] = field(default_factory=dict)
    in_memory: bool = False  # the Python API gets a ModelProto and returns one

    def flags_at(self, size: int) -> Flags:
        flags = self.flags(size) if callable(self.flags) else self.flags
        return flags | {"output_dir": self.output} if self.output else flags


_EXTENSION = """import mo
from mo.patterns import ops, tensor

x = tensor("x")


@mo.rule(ops.Tanh(x))
def tanh_by_sigmoid(match, build):
    return build.Sub(build.Mul(build.Sigmoid(build.Mul(match[x], 2.0)), 2.0), 1.0)
"""
_RECIPE = """--input "image{u8}"  # as the camera gives it
--layout "image(nhwc->nchw)"
--mean_values "[124,116,104]" --scale_values "[58,57,57]" --reverse_input_channels
"""
_SNAPSHOT = ("model.onnx", "-o", "model.xml", "--no_verify")
_OTHER = ("model.onnx", "-o", "other.onnx", "--no_verify")
_TOKENS = "batch=1..2,tokens=1..32"


def _renamed(count: int) -> Flags:
    return {"rename": ",".join(f"past{n}=in{n},present{n}=out{n}" for n in range(count))}


def _resized(pixels: int) -> Flags:
    side = round(pixels**0.5)
    return {"input": "image{u8}", "resize": "letterbox", "resize_from": f"32..{side},32..{side}"}


FEATURES = [
    Feature("no_verify", CNN, {"no_verify": True}),
    Feature("plain", CNN),
    Feature("plain_encoder", ENCODER),
    Feature("plain_ports", PORTS),
    Feature("plain_weights", WEIGHTS),
    Feature("proto", WEIGHTS, output=None, in_memory=True),
    Feature("layout", CNN, {"layout": "image(nhwc->nchw)"}),
    Feature("opset", ENCODER, {"opset": 11}),
    Feature("onnxruntime", ENCODER, {"backend": "onnxruntime", "dims": _TOKENS}),
    Feature("batch", CNN, {"batch": "1..8"}),
    Feature("cut", CNN, {"input": "x1", "output": "pooled"}),
    Feature("fp16", CNN, {"precision": "fp16"}),
    Feature("fp16_encoder", ENCODER, {"precision": "fp16"}),
    Feature("fp16_weights", WEIGHTS, {"precision": "fp16"}),
    Feature("compress_to_fp16", WEIGHTS, {"compress_to_fp16": True}),
    Feature("int8", Workload("wide_cnn", 50, "nodes"), {"quantize": "int8", "calibration_data": "samples.npy"}),
    Feature("int4", WEIGHTS._replace(usual_size=4), {"quantize": "int4"}),
    Feature("engine", CNN, output="result.engine"),
    Feature("engine_encoder", ENCODER._replace(usual_size=2), {"dims": _TOKENS}, output="result.engine"),
    Feature("engine_weights", WEIGHTS._replace(usual_size=10), {"batch": "1..4"}, output="result.engine"),
    Feature("network", CNN, {"backend": "tensorrt", "dry_run": True}, output=None),
    Feature("write_snapshot", CNN, output="result.xml"),
    Feature("read_snapshot", CNN, source="model.xml", setup=_SNAPSHOT),
    Feature("extension", CNN, {"extensions": "extension.py"}, files={"extension.py": _EXTENSION}),
    Feature("inspect", CNN, {"inspect": True}, output=None),
    Feature("inspect_ports", PORTS, {"inspect": True}, output=None),
    Feature("tensors", CNN, {"inspect": True, "tensors": "*"}, output=None),
    Feature("compare", CNN, {"compare": "other.onnx"}, output=None, setup=_OTHER),
    Feature("report", CNN, {"report": "report.html"}),
    Feature("rename", PORTS, _renamed),
    Feature("append", HEADS, lambda count: {"append": ["model.onnx"] * (count - 1)}),
    Feature("append_large", CNN, {"append": ["head.onnx"]}),
    Feature("output_patterns", CNN, {"output": "scores,active*"}),
    Feature("avoid_ops", ENCODER, {"avoid_ops": "LayerNormalization,Softmax"}),
    Feature("max_rank", ENCODER, {"max_rank": 4}),
    Feature("recipe", CNN, {"recipe": "recipe.txt"}, files={"recipe.txt": _RECIPE}),
    Feature("resize", FRAME, _resized),
    Feature("nms", DETECTOR, {"nms": "top=100"}),
]
