"""What one compile's transforms share."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from mo.graph import Data, Dim, DType, Graph, Model, Op
from mo.graph.model import StepDims
from mo.ops.exactness import reaches_discontinuous_op
from mo.options import Options
from mo.options.appending import Appended
from mo.options.inputs import InputSpec
from mo.options.outputs import Index
from mo.transform.builder import Builder
from mo.transform.capabilities import Capabilities, Feature
from mo.transform.requirements import Requirements
from mo.transform.sites import TunableSites

if TYPE_CHECKING:
    from mo.transform.matcher import Miss
    from mo.transform.plan import Plan


@dataclass
class Tally:
    """What a transform did."""

    changes: int = 0
    seconds: float = 0


class ResizedInput(NamedTuple):
    """The input that --resize scales."""

    name: str
    axes: tuple[int, int]  # of its height and its width, in the source's layout
    size: tuple[int, ...]  # the height and the width that the source takes
    fill: float | None  # the value of the padding, if it is letterboxed
    shortest: int | None = None  # what its shorter side is scaled to, if its centre is then cropped

    @property
    def keeps_ratio(self) -> bool:
        return self.fill is not None or self.shortest is not None


class Heads(NamedTuple):
    """The outputs that --nms reads, each with whether its candidates are on its last axis. One may serve as both."""

    boxes: tuple[str, bool]
    scores: tuple[str, bool]
    has_centers: bool
    classes: int | None  # None if that size is open
    has_objectness: bool = False
    has_logits: bool = False  # the scores need a sigmoid
    is_normalized: bool = False  # the boxes are fractions of the model's width and height


@dataclass
class Junction:
    """How a model of --append was joined to what came before it."""

    appended: Appended
    connections: dict[str, str]  # by its input, the earlier output or input that feeds it, each by its own name
    common_opset: int | None = None  # if the two had different ones
    own_names: dict[str, str] = field(default_factory=dict)  # the new ones, where its names gave way in a clash
    earlier_names: dict[str, str] = field(default_factory=dict)  # likewise, where they gave way to its ports
    fixed_sizes: dict[tuple[str, int], int] = field(default_factory=dict)  # by input and axis, those that it forces
    warnings: list[str] = field(default_factory=list)
    size_warnings: list[str] = field(default_factory=list)  # which hold unless a flag gives the inputs their sizes


@dataclass
class InterfaceChanges:
    """How the result's inputs and outputs came from the source's, for later flags and for the verifier."""

    junctions: list[Junction] = field(default_factory=list)
    listed_inputs: dict[str, InputSpec] = field(default_factory=dict)  # what --input said of each input
    port_names: dict[str, str] = field(default_factory=dict)  # by what was typed, the tensor that it became
    source_inputs: dict[str, list[str]] = field(default_factory=dict)  # before a cut, with the names of their dims
    named_dims: dict[str, Dim] = field(default_factory=dict)  # what each name in --dims stands for, sums aside
    is_batched_by_sample: bool = False  # the source takes one sample, and the result a batch
    frame: ResizedInput | None = None
    heads: Heads | None = None
    output_types: dict[str, DType] = field(default_factory=dict)  # those that flags ask for, by output
    output_indices: dict[str, Index] = field(default_factory=dict)  # the parts that --output asks for
    output_entries: tuple[str, ...] = ()  # --output, with the tensors that each pattern stands for in its place
    new_names: dict[str, str] = field(default_factory=dict)  # those that --rename gives inputs and outputs
    retyped_ports: dict[str, DType] = field(default_factory=dict)  # the source's types, where the target lacks them


@dataclass
class QuantizedMoves:
    """The form in which the source moved quantized data, by the names of its nodes. Only speed depends on this."""

    on_integers: dict[str, str] = field(default_factory=dict)  # the moves between a Q and its DQ, with their types
    read_pairs: set[str] = field(default_factory=set)  # the readers of Q/DQ pairs that were set aside


class Origin(NamedTuple):
    """The op that another was decomposed from, and the lowest opset that would have needed no decomposition."""

    op_type: str
    name: str
    lowest: int


Result = TypeVar("Result")


class PassResults:
    """What passes leave for later ones, the verifier and the report. Each is kept under its class."""

    def __init__(self) -> None:
        self._by_class: dict[type, object] = {}

    def put(self, result: object) -> None:
        self._by_class[type(result)] = result

    def get(self, result_class: type[Result]) -> Result | None:
        return cast("Result | None", self._by_class.get(result_class))


@dataclass
class Context:
    model: Model
    options: Options
    target: Capabilities
    warnings: list[str] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    interface: InterfaceChanges = field(default_factory=InterfaceChanges)
    moves: QuantizedMoves = field(default_factory=QuantizedMoves)
    explanations: dict[str, list[str]] = field(default_factory=dict)  # the answers to --explain, by topic
    misses: dict[str, dict[Op, Miss]] = field(default_factory=dict)  # where each explained pattern nearly matched
    refusals: dict[str, dict[Op, str]] = field(default_factory=lambda: defaultdict(dict))  # by rule, why it declined
    # By rule, the refusals that flags might lift.
    unmet_requirements: dict[str, dict[Op, Requirements]] = field(default_factory=lambda: defaultdict(dict))
    origins: dict[Op, Origin] = field(default_factory=dict)  # of the ops that lowering made
    source_rank: int | None = None  # the most axes that a tensor had before any optimization
    exact_casts: set[Op | None] = field(default_factory=set)  # those whose values are known to fit
    summaries: dict[str, str] = field(default_factory=dict)  # of the transforms that ran
    approximations: list[str] = field(default_factory=list)  # the transforms that changed the numbers on purpose
    source_path: Path | None = None  # as it was typed
    measures_precision: bool = True  # False once --precision has measured and kept no op, so later compiles skip that
    rotated_for: str | None = None  # the --quantize for which it was rotated, which a compile without that repeats
    results: PassResults = field(default_factory=PassResults)
    plan: Plan | None = None  # the one that is being run
    sites: TunableSites = field(default_factory=TunableSites)
    skipped_steps: frozenset[str] = frozenset()  # the `optional_steps` of transforms that are disabled
    engine: dict[str, Any] | None = None  # what the report says of one that was built
    source_census: dict[str, Any] = field(default_factory=dict)  # of a snapshot, or of joined models

    @property
    def target_opset(self) -> int | None:
        """The opset that will be written, or None for an engine. A snapshot is kept fit for its source's."""
        return self.target.opset

    @property
    def main_graph(self) -> Graph:
        return self.model.graph

    @property
    def precision(self) -> str:
        """That of --precision, to which the back phase will lower the arithmetic."""
        return self.options.precision

    @property
    def quantization(self) -> str | None:
        """The value of --quantize."""
        return self.options.quantize

    @property
    def is_tuning(self) -> bool:
        """Whether --tune was given, so that the tunable rules are offered their sites."""
        return self.options.tune

    @property
    def runs_on_onnx_runtime(self) -> bool:
        """Whether the result's speed is that of ONNX Runtime's kernels, as it is not for an engine."""
        return self.target.runs_on_onnx_runtime

    def target_has(self, op_type: str) -> bool:
        """Whether the op can be written as it is, rather than in terms of others."""
        return self.target.has(op_type)

    def target_supports(self, feature: Feature) -> bool:
        return self.target.supports(feature)

    @property
    def channel_block_size(self) -> int:
        """The target's fast Convs take channels in blocks of this many: 8 with AVX2, 16 with AVX-512, or else 1.

        It is a fact about this machine, so only a tunable rule should ask.
        """
        return self.target.channel_block_size()

    @property
    def rank_limit(self) -> int | None:
        """The most axes that an optimization may give a tensor, if there is a limit."""
        return self.target.max_rank or (self.source_rank if self.target.keeps_rank else None)

    def requirements(self) -> Requirements:
        """An empty collection, for a rule to note what flags could provide."""
        return Requirements(self.target)

    def assume_single_token_steps(self, batch: Dim, tokens: Dim, past: Dim) -> bool:
        """Whether --single_token_steps was given. If so, generated inputs keep to it for these dims from now on."""
        if not self.options.single_token_steps:
            return False
        if (steps := StepDims(batch, tokens, past)) not in self.model.single_token_steps:
            self.model.single_token_steps.append(steps)
        return True

    def must_be_exact(self, data: Data) -> bool:
        """Whether its last bit matters, as it reaches a discontinuous op: rounding, a comparison or a Cast to int."""
        return reaches_discontinuous_op(data)

    def builder(self, at: Op, graph: Graph | None = None) -> Builder:
        """A builder whose ops stand for `at`, and go in its scope unless another is given."""
        return Builder(self, graph or at.graph, at.name, at.sources)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
