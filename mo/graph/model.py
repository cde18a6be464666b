"""A whole model: the main graph, and what its scopes share."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from mo.graph.dims import Dim
from mo.graph.facts import Facts
from mo.graph.graph import Graph
from mo.graph.nodes import Data, Op


class StepDims(NamedTuple):
    """The sizes of one run of a decoder. Under --single_token_steps, batch and tokens exceed 1 only with no past."""

    batch: Dim
    tokens: Dim
    past: Dim


class Model:
    def __init__(self) -> None:
        self.graph = Graph(self)
        self.facts = Facts()
        self.single_token_steps: list[StepDims] = []  # where a transform has relied on that flag
        self.opsets: dict[str, int] = {}  # each domain's version in the source, where "" is ONNX's own
        self.read_at: dict[str, int] = {}  # the source's standard op types, each with the newest opset it came in
        self.source_nodes: list[tuple[str, str]] = []  # the name and the type of each, as the source spells it
        self.source_tensors: set[str] = set()  # the names of the main graph's, at which --output can cut
        self.header = onnx.ModelProto()  # the source without its graph: IR version, producer, metadata
        self.files: list[Path] = []  # what the model was read from, and must never be written over
        self.named_constants: dict[str, Data] = {}  # by the source's names, until the graph has been cut
        self.definitions: dict[str, Any] = {}  # the records of the ops that extensions define, by type
        self.new_outputs: Counter[str] = Counter()  # those that extensions added or redefined, and how often
        self.lost_outputs: list[str] = []  # those that an extension removed
        self.renamed_outputs: dict[str, str] = {}  # those that an extension only renamed, each with its first name
        self.declares_inner_shapes = False  # whether it is written as ONNX with `value_info`
        self.op_types: set[str] = set()  # every type that it has or has had, which spares searching for others
        self.touched: dict[Op, bool] = {}  # the ops that rules should look at, and whether to infer them first
        self.use_count = 0  # of values by ops, in every scope: the model's size, known without a walk
        self.edits = 0  # grows with every edit

    def note_renamed_output(self, old: str, new: str) -> None:
        if old in self.new_outputs:
            self.new_outputs[new] = self.new_outputs.pop(old)
        else:
            self.renamed_outputs[new] = self.renamed_outputs.pop(old, old)

    def remove_dead_ops(self) -> None:
        """Bodies go first, since what they no longer capture may be dead too."""
        for scope in reversed(list(self.graph.scopes())):
            scope.remove_unused(scope.ops)
