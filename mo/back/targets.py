"""The targets that --backend chooses from. Their file endings are in `mo.options.options.BACKEND_BY_ENDING`."""

from __future__ import annotations

from mo.back.onnx.target import OnnxTarget
from mo.back.snapshot.target import SnapshotTarget
from mo.back.target import Target
from mo.back.tensorrt.target import TensorRTTarget

TARGETS: dict[str, type[Target]] = {target.name: target for target in (OnnxTarget, TensorRTTarget, SnapshotTarget)}
