"""Lowering a graph just far enough to be written as ONNX, so that it can be run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from mo.export.opset import OpsetCapabilities, opset_to_write
from mo.export.opset_conversion import lower_to_opset, require_opset
from mo.front.sources import load_source
from mo.graph import Model
from mo.middle.tidying import TIDY
from mo.ops.inference import infer_graph
from mo.ops.record import OpRecord
from mo.options import Options
from mo.transform import Context
from mo.transform.plan import Plan
from mo.transform.runner import garbage_collection_paused, run_plan

_RUNTIME_OPSET = 21  # has every quantized type, and is the last at which ONNX Runtime has all of its kernels

_LOWERING = Plan(
    steps={"front": [], "middle": [], "back": [lower_to_opset, require_opset]},
    cleanup={"front": [], "middle": [], "back": TIDY},
)


def lower_for_runtime(model: Model, capabilities: type[OpsetCapabilities] = OpsetCapabilities) -> int:
    """Lower a model in place, whatever its target is, and return the opset to write it at."""
    opset = max(model.opsets.get("", 0), _RUNTIME_OPSET)
    run_plan(_LOWERING, Context(model, Options(opset=opset), capabilities(opset)))
    return opset


def lowered_snapshot(path: Path, definitions: Mapping[str, OpRecord], opset: int | None = None) -> Model:
    """Read a snapshot, and lower it to `opset` or else to the opset of its source. Nothing is optimized."""
    options = Options(opset=opset)
    with garbage_collection_paused():
        model = load_source(path, options)
        model.definitions = dict(definitions)
        infer_graph(model.graph, learn=True)
        model.touched.clear()  # so that only what lowering makes is tidied
        run_plan(_LOWERING, Context(model, options, OpsetCapabilities(opset_to_write(model, options))))
    return model
