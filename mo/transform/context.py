"""What one compile's transforms share."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from mo.graph import Graph, Model, Op
from mo.options import Options
from mo.target import Target
from mo.transform.builder import Builder


@dataclass
class Tally:
    """What a transform did."""

    changes: int = 0
    seconds: float = 0


@dataclass
class Context:
    model: Model
    options: Options
    target: Target
    warnings: list[str] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    findings: dict[str, Any] = field(default_factory=dict)  # what transforms leave for the verifier and the report

    @property
    def target_opset(self) -> int | None:
        """The opset that will be written, or None for an engine. A snapshot is kept fit for its source's."""
        return self.target.opset

    def target_has(self, op_type: str) -> bool:
        """Whether the op can be written as it is, rather than in terms of others."""
        return self.target.has(op_type)

    def builder(self, at: Op, graph: Graph | None = None) -> Builder:
        """A builder whose ops stand for `at`, and go in its scope unless another is given."""
        return Builder(self, graph or at.graph, at.name, at.sources)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
