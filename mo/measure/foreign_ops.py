"""The ops of a model that ONNX Runtime lacks. An extension's definition may run one in Python, or nothing does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx

from mo.graph.nesting import all_nodes
from mo.measure.runtime.onnx_runtime import runtime_op_types
from mo.measure.weightless import WeightlessProto, full_type
from mo.ops.record import OpRecord


class ForeignOps:
    """Which op types Python runs (`defined`), and which tensors nothing can compute (`unrunnable`)."""

    def __init__(self, model: WeightlessProto, definitions: Mapping[str, OpRecord]) -> None:
        functions = {f"{function.domain}::{function.name}".removeprefix("::") for function in model.proto.functions}
        unknown = model.op_types - runtime_op_types() - functions
        lacking = {op_type for op_type in unknown if "::" in op_type or not onnx.defs.has(op_type)}
        self.definitions = definitions
        self.defined = {
            op_type: definitions[op_type]
            for op_type in lacking & definitions.keys()
            if definitions[op_type].evaluate or definitions[op_type].decompose
        }
        self.unrunnable: dict[str, str] = {}  # outputs of nodes in the main graph, each with the op type at fault
        if lacking:
            for node in model.proto.graph.node:
                self._note_if_unrunnable(node, lacking)

    def _note_if_unrunnable(self, node: onnx.NodeProto, lacking: set[str]) -> None:
        """Python cannot step into a body, so a definition helps only for the node itself."""
        op_types = [full_type(inner) for inner in all_nodes([node])]
        if full_type(node) in self.defined:
            del op_types[0]
        if at_fault := next((op_type for op_type in op_types if op_type in lacking), None):
            self.unrunnable.update({name: at_fault for name in node.output if name})


def lacking_ops(op_types: Iterable[str]) -> str:
    """For a message."""
    return f"{', '.join(sorted(set(op_types)))}, which ONNX Runtime lacks and no extension evaluates or decomposes"
