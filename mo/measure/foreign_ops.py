"""The ops of a model that ONNX Runtime lacks. An extension's definition may run one in Python, or nothing does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx

from mo.graph.nesting import all_nodes
from mo.measure.runtime.onnx_runtime import runtime_op_types
from mo.measure.weightless import WeightlessProto, full_type
from mo.ops.record import OpRecord


class ForeignOps:
    def __init__(self, outline: WeightlessProto, definitions: Mapping[str, OpRecord]) -> None:
        known = runtime_op_types() | {f"{f.domain}::{f.name}".removeprefix("::") for f in outline.proto.functions}
        lacking = {kind for kind in outline.kinds - known if "::" in kind or not onnx.defs.has(kind)}
        self.defined = {kind: x for kind in lacking if (x := definitions.get(kind)) and (x.evaluate or x.decompose)}
        self.definitions = definitions
        self.unrunnable: dict[str, str] = {}  # the results of such nodes in the main graph, each with the op at fault
        for node in outline.proto.graph.node if lacking else ():
            # Python cannot step into a body.
            kinds = [full_type(x) for x in all_nodes([node])][full_type(node) in self.defined :]
            if kind := next((kind for kind in kinds if kind in lacking), None):
                self.unrunnable.update(dict.fromkeys(filter(None, node.output), kind))


def lacking_ops(kinds: Iterable[str]) -> str:
    return f"{', '.join(sorted(set(kinds)))}, which ONNX Runtime lacks and no extension evaluates or decomposes"
