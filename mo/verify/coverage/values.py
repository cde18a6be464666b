"""Feed each node of the source that has an obligation the values that it needs, if the result changed it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mo.graph.tensor import Array
from mo.measure.dataflow import Node
from mo.measure.inputs.cost_estimator import MILLISECOND
from mo.measure.runtime import CannotRun
from mo.measure.sample import Sample, describe
from mo.ops.record import Trait, types_with
from mo.verify.coverage import ml_inputs
from mo.verify.coverage.obligations import (
    Standardization,
    before_imputation,
    caps,
    casts_to_sixteen_bits,
    edge_cases,
    layers_on_raw_features,
    loop_exits,
    nan_tests,
    standardizations,
    tables,
)
from mo.verify.coverage.piece import Piece, Subgraph, random_values
from mo.verify.coverage.proto_index import SAME_ELEMENTS, attributes_of
from mo.verify.coverage.runner import Runner, label_of
from mo.verify.model_pair import Override, Scenario
from mo.verify.pairing import PairRole, TensorPair
from mo.verify.tensor_sizes import estimated_elements
from mo.verify.tolerances import FP32

_PICKS_ELEMENTS = {*types_with(Trait.MOVES_DATA), "ai.onnx.ml::ArrayFeatureExtractor"} - SAME_ELEMENTS - {"Concat"}
_SOFTMAX = types_with(Trait.SOFTMAX)
_SWEEP_BUDGET = 8000 * MILLISECOND
_MAX_SWEEP_RUNS = 1000
_MANY_ENDS = 8
_MAX_WHOLE_RUNS = 8  # in one sweep
_ELEMENTS_PER_RUN = 1 << 21
_FEATURE_SCALES = (1e3, 1e5)
_NEAR_MEAN = 4  # in deviations: ordinary floats then serve, as they do for the usual means of pictures

Place = str | TensorPair
"""Where values can be put into both models: an input, or a tensor at which they are cut."""


def cover_values(runner: Runner) -> None:
    coverage, source = _ValueCoverage(runner), runner.source
    unmet = []
    for table in tables(source):
        if not runner.is_kept(table.node, source) and not coverage.read_all_rows(table.node, table.indices, table.rows):
            unmet.append(f"not every row of the table '{table.name}' was read")
    for node in source.nodes:
        if node.type in ml_inputs.TREES and not (runner.is_kept(node, source) or coverage.reach_thresholds(node)):
            unmet.append(f"not every threshold of {label_of(node)} was reached")
        if node.type in ml_inputs.TREES:
            coverage.reach_missing_values(node)
        if node.type in ml_inputs.ENCODERS and not (runner.is_kept(node, source) or coverage.look_up_keys(node)):
            unmet.append(f"not every key of {label_of(node)} was looked up")
    unmet += [f"{label_of(node)} never got what it tests for" for node in nan_tests(source) if not coverage.trip(node)]
    lost_caps = Counter(cap for _, cap in caps(source)) - Counter(cap for _, cap in caps(runner.result))
    for node, cap in caps(source):
        if cap in lost_caps and not coverage.fill(node, cap):
            unmet.append(f"{label_of(node)} was never filled up to its cap of {cap}")
    exits_of_result = {runner.result.signature(node) for node in loop_exits(runner.result)}
    for node in loop_exits(source):
        if source.signature(node) not in exits_of_result:
            unmet.append(f"the result changed the exit of a Loop at {label_of(node)}, which no input was made to take")
    # These three are tried where values can be put in. Elsewhere, the ordinary sets are all that is claimed.
    changed = [(node, values) for node, values in edge_cases(source, runner.result) if not runner.is_kept(node, source)]
    coverage.reach_edge_cases(changed)
    for node in layers_on_raw_features(source):
        coverage.enlarge_each_feature(node)
    for standardization in standardizations(source):
        coverage.spread_around_mean(standardization)
    runner.evidence.unmet += _unasked_rounding(runner)
    # Whether the user's own inputs do so cannot be told, so with them it is a note and no doubt.
    runner.evidence.shortfalls += [f"{text}; give inputs that do so with --verify_inputs" for text in unmet]


def _unasked_rounding(runner: Runner) -> list[str]:
    """No inputs can show that such a Cast is harmless. That of a position, for one, is exact up to 2048."""
    is_allowed = runner.comparator.coarsest.has_sixteen_bits or (runner.config.tolerance or 0) > FP32.tolerance
    if is_allowed or any(casts_to_sixteen_bits(runner.source)):
        return []
    return [
        f"the result rounds '{node.reads[0]}' to {dtype.name} in {label_of(node)}, and the source has no such step; "
        "values that were not tried may lose digits or overflow there"
        for node, dtype in itertools.islice(casts_to_sixteen_bits(runner.result), 1)
    ]


class _ValueCoverage:
    """A public method that returns a bool says whether it met the obligation."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._source = runner, runner.source
        self._sizes = runner.samples.usual_sizes
        self._pairs = {pair.source: pair for pair in runner.shared}
        self._observed: dict[TensorPair, Array | None] = {}  # the usual values of the edge cases' operands
        self._tripped: dict[tuple[bool, frozenset[Place]], bool] = {}

    @functools.cached_property
    def _sample(self) -> Sample:
        return self._runner.samples.sample_at(self._sizes)

    def read_all_rows(self, node: Node, indices: str, rows: int) -> bool:
        return self._sweep_elements(node, indices, lambda dtype: np.arange(rows).astype(dtype))

    def look_up_keys(self, node: Node) -> bool:
        return self._sweep_elements(node, node.reads[0], lambda dtype: ml_inputs.keys(node, dtype))

    def reach_thresholds(self, node: Node) -> bool:
        return self._sweep_branches(node, node.reads[0], is_imputed=False)

    def reach_missing_values(self, tree: Node) -> None:
        """A replaced NaN shows only on a path that tests its feature. `trip` or `look_up_keys` has the obligation."""
        features = before_imputation(tree.reads[0], self._source)
        if features and not self._runner.is_unchanged_after(tree):
            self._sweep_branches(tree, features, is_imputed=True)

    def reach_edge_cases(self, cases: Sequence[tuple[Node, Sequence[float]]]) -> None:
        """The operands' usual values come from one run, since asking for other tensors loads both models again."""
        places = dict.fromkeys(self._place_of(node.reads[0])[0] for node, _ in cases)
        pairs = [place for place in places if isinstance(place, TensorPair)]
        if affordable := self._runner.models.pairing.within_budget(pairs, self._sizes.values):
            self._observed = self._observe(affordable)
        for node, values in cases:
            self._sweep_elements(node, node.reads[0], functools.partial(np.array, values))

    def enlarge_each_feature(self, layer: Node) -> None:
        """The columns of a table have scales of their own, so a tiny weight may count for as much as any other."""
        place, picks_elements = self._place_of(layer.reads[0])
        if not isinstance(place, str) or picks_elements or self._runner.comparator.coarsest.has_sixteen_bits:
            return
        usual = self._usual_values(place)
        if usual is None or usual.ndim != 2 or usual.dtype.kind != "f" or self._runner.is_kept(layer, self._source):
            return
        one_at_a_time = np.eye(usual.shape[1], dtype=bool)
        rows = np.concatenate([np.where(one_at_a_time, scale, usual[0]) for scale in _FEATURE_SCALES])
        self._sweep(layer, place, usual, rows.astype(usual.dtype))

    def spread_around_mean(self, standardization: Standardization) -> None:
        """Ordinary floats are far from such a mean, and saturate the layers that follow."""
        node, mean, deviation = standardization
        place, picks_elements = self._place_of(node.reads[0])
        if not isinstance(place, str) or picks_elements or self._runner.comparator.coarsest.has_sixteen_bits:
            return
        usual = self._usual_values(place)
        if usual is None or usual.dtype.kind != "f" or np.all(np.abs(mean) <= _NEAR_MEAN * deviation):
            return
        try:
            mean, deviation = (np.broadcast_to(array, usual.shape) for array in (mean, deviation))
        except ValueError:  # the constants fit the input only after it is reshaped
            return
        values = np.asarray(mean + deviation * usual, usual.dtype)
        self._judge({place: values}, f"floats around the mean that {label_of(node)} removes")

    def trip(self, test: Node) -> bool:
        """Put NaN or infinities into the nearest inputs and layer outputs before the test."""
        runner, operand = self._runner, test.reads[0]
        is_from_inputs = operand not in self._source.after_layers
        if not is_from_inputs and runner.is_unchanged_after(test):
            return True
        producer = self._source.producer.get(operand)
        while producer is not None and producer.type in SAME_ELEMENTS:
            producer = self._source.producer.get(producer.reads[0])
        if producer is not None and producer.type in _SOFTMAX:  # the guard is for a row that is masked whole
            return self._judge_all_masked
        layers = {pair.source: pair for pair in runner.shared if pair.role is PairRole.AFTER_LAYER}
        before = Subgraph(self._source, self._source.in_main_graph(test).reads, layers)
        places = frozenset[Place](
            [*before.cuts.values(), *(name for name in before.inputs if name in self._sample.feed)]
        )
        key = (test.type == "IsInf", places)
        if key not in self._tripped:
            self._tripped[key] = self._judge_non_finite(places, [np.inf, -np.inf] if test.type == "IsInf" else [np.nan])
        return self._tripped[key]

    def fill(self, capping: Node, cap: int) -> bool:
        """Give the NonMaxSuppression that is or precedes the node more boxes than the cap, apart and scored high."""
        before = Subgraph(self._source, capping.results, {}).nodes
        suppression = next((node for node in reversed(before) if node.type == "NonMaxSuppression"), None)
        if suppression is None:
            return False
        at_boxes, at_scores = (self._place_of(name, through={"Identity"})[0] for name in suppression.reads[:2])
        if at_boxes is None or at_scores is None:
            return False
        boxes, scores = self._usual_values(at_boxes), self._usual_values(at_scores)
        if boxes is None or scores is None:
            return False
        has_fixed_count = isinstance(at_boxes, TensorPair) and isinstance((at_boxes.data.shape or [None])[-2], int)
        if boxes.shape[1] <= cap and not has_fixed_count:
            return False
        corners = 4.0 * np.arange(boxes.shape[1])[:, None]
        apart = corners + np.array([0, 0, 1, 1])
        if attributes_of(suppression).get("center_point_box"):
            apart[:, 2:] = 1
        high = np.linspace(1, 0.9, scores.size).reshape(scores.shape)
        values = {
            at_boxes: np.broadcast_to(apart, boxes.shape).astype(boxes.dtype),
            at_scores: high.astype(scores.dtype),
        }
        return self._judge(values, f"boxes that fill {label_of(suppression)}")

    @functools.cached_property
    def _judge_all_masked(self) -> bool:
        samples = self._runner.samples
        return self._runner.judge_whole(Scenario(samples.sample_at(self._sizes, masks="off")))

    def _judge_non_finite(self, places: frozenset[Place], numbers: list[float]) -> bool:
        """In every other element, and then in the rest, so that each column gets them."""
        usual = {place: values for place in places if (values := self._usual_values(place)) is not None}
        floats = {place: values for place, values in usual.items() if values.dtype.kind == "f"}
        if not floats:  # only integers lead here, and all of their extremes were tried
            return len(usual) == len(places)
        outcomes = []
        for start in range(2):
            spoiled = {place: values.copy() for place, values in floats.items()}
            for values in spoiled.values():
                values.flat[start::2] = np.roll(numbers, start)
            outcomes.append(self._judge(spoiled, " and ".join(map(str, numbers)) + " in places"))
        return all(outcomes)

    def _place_of(self, name: str, through: set[str] | None = None) -> tuple[Place | None, bool]:
        """Where to put values so that they reach a tensor of the source, and whether only some of them do."""
        through = through or SAME_ELEMENTS | _PICKS_ELEMENTS
        nearest, picks_elements = self._pairs.get(name) or self._pair_of_integers(name), False
        while (node := self._source.producer.get(name)) and node.type in through:
            name = node.reads[0]
            picks_elements |= node.type in _PICKS_ELEMENTS
            if nearest is None and not picks_elements:
                nearest = self._pairs.get(name)
        if name in self._source.inputs and name in self._sample.feed:
            return name, picks_elements
        return nearest, False

    def _pair_of_integers(self, name: str) -> TensorPair | None:
        """Only floats are paired ahead, but an index keeps its name through a compile too."""
        runner = self._runner
        data = runner.models.pairing.data.get(name)
        if data is None or data.dtype is None or data.dtype.is_float:
            return None
        if name not in runner.result.flow.producer or name not in self._source.flow.producer:
            return None
        return TensorPair(f"the tensor '{name}'", name, name, data, PairRole.OTHER)

    def _usual_values(self, place: Place) -> Array | None:
        """What ordinary inputs bring there. None if the two models differ in that, so that it is no true pair."""
        if isinstance(place, str):
            values = self._sample.feed[place]
            return values if isinstance(values, np.ndarray) and values.size else None
        return self._observed[place] if place in self._observed else self._observe([place])[place]

    def _observe(self, pairs: list[TensorPair]) -> dict[TensorPair, Array | None]:
        observed: dict[TensorPair, Array | None] = dict.fromkeys(pairs)
        models, scenario = self._runner.models, Scenario(self._sample)
        with contextlib.suppress(CannotRun):
            expected = models.run_source(scenario, pairs)
            actual = models.run_result(scenario, expected, pairs)
            for pair, diff in self._runner.comparator.diffs(pairs, expected, actual, only_finite=True).items():
                in_source, in_result = expected[pair.source], actual[pair.result]
                is_alike = not diff.wrong and in_source.dtype == in_result.dtype and in_source.shape == in_result.shape
                if is_alike and in_result.size:
                    observed[pair] = np.asarray(in_result)
        return observed

    def _judge(self, values: Mapping[Place, Array], what: str) -> bool:
        feed = self._sample.feed | {place: array for place, array in values.items() if isinstance(place, str)}
        overrides = {place: Override(array, array) for place, array in values.items() if not isinstance(place, str)}
        sample = replace(self._sample, label=f"{describe(feed)}, {what}", feed=feed, is_extreme=True)
        return self._runner.judge_whole(Scenario(sample, overrides=overrides))

    def _sweep_branches(self, tree: Node, features: str, is_imputed: bool) -> bool:
        place, picks_elements = self._place_of(features)
        usual = None if place is None or picks_elements else self._usual_values(place)
        if place is None or usual is None or not usual.ndim:
            return False
        rows = ml_inputs.tree_rows(tree, usual.reshape(-1, usual.shape[-1])[0], is_imputed)
        return rows is not None and self._sweep(tree, place, usual, rows)

    def _sweep_elements(self, node: Node, operand: str, make_elements: Callable[[np.dtype], Array]) -> bool:
        place, picks_elements = self._place_of(operand)
        usual = None if place is None else self._usual_values(place)
        if place is None or usual is None:
            return False
        elements = make_elements(usual.dtype)
        # If only some elements reach the node, such as one column, each value fills a whole sample.
        width = math.prod(usual.shape[1:]) if picks_elements and usual.ndim > 1 else 1
        if picks_elements and usual.ndim == 1:
            width = usual.size
        return bool(elements.size) and self._sweep(node, place, usual, np.repeat(elements[:, None], width, axis=1))

    def _sweep(self, node: Node, place: Place, usual: Array, rows: Array) -> bool:
        """Feed all of `rows` to the pieces after the node, in arrays like `usual`."""
        cuts = [] if isinstance(place, str) else [place]
        for end in self._ends_to_sweep(node):
            with contextlib.closing(self._runner.piece(end, cuts)) as piece:
                if not self._sweep_piece(piece, place, usual, rows, f"values for every case of {label_of(node)}"):
                    return False
        return True

    def _ends_to_sweep(self, node: Node) -> list[TensorPair]:
        """Where the models share no tensor of a residual stream, as when it is rotated, a table reaches every layer.

        So of many ends, those that follow another are left out, and one layer stands for all that read one tensor.
        """
        ends = self._runner.ends_after(node, self._source)
        if len(ends) < _MANY_ENDS:
            return ends
        follows_an_end = self._source.flow.propagate({end.source: 1 for end in ends})
        by_input: dict[str, TensorPair] = {}
        for end in ends:
            if not follows_an_end.get(end.source):
                by_input.setdefault(self._layer_input(end) or end.source, end)
        return list(by_input.values())

    def _layer_input(self, end: TensorPair) -> str | None:
        """What the layer that computes it reads, behind any Add of a bias."""
        source = self._source
        node = source.producer.get(end.source)
        if end.role is not PairRole.AFTER_LAYER or node is None:
            return None
        if node.type == "Add":
            node = next((source.producer.get(name) for name in node.reads if not source.is_constant(name)), None)
        return node.reads[0] if node is not None and node.type in ("MatMul", "Gemm") else None

    def _sweep_piece(self, piece: Piece, place: Place, usual: Array, rows: Array, what: str) -> bool:
        """Many arrays are stacked into one run. One that differs is bisected, down to an array for the whole models."""
        count = math.ceil(rows.size / usual.size)
        if piece.work(self._sizes) * count > _SWEEP_BUDGET:
            return False
        arrays = np.resize(rows, (count, *usual.shape))
        elements = max(estimated_elements(piece.end.data.shape, self._sizes.values), usual.size)
        stacked = max(_ELEMENTS_PER_RUN // elements, 1) if usual.ndim else 1
        pending = [arrays[start : start + stacked] for start in range(0, count, stacked)]
        runs = whole_runs = 0
        while pending:
            runs += 1
            if runs + len(pending) > _MAX_SWEEP_RUNS:
                return False
            group = pending.pop()
            if self._agrees(piece, place, usual, group):
                continue
            if len(group) > 1:
                pending += np.array_split(group, 2)
                continue
            whole_runs += 1
            if whole_runs > _MAX_WHOLE_RUNS or not self._judge({place: np.asarray(group[0])}, what):
                return False
        return True

    def _agrees(self, piece: Piece, place: Place, usual: Array, group: Array) -> bool:
        def stacked(values: Array) -> Array:
            has_same_batch = isinstance(values, np.ndarray) and usual.ndim and values.shape[:1] == usual.shape[:1]
            return np.concatenate([values] * len(group)) if has_same_batch else values

        inputs = {*piece.source.inputs, *piece.result.inputs}
        feed = {name: stacked(values) for name, values in self._sample.feed.items() if name in inputs}
        others = random_values([cut for cut in piece.cuts if cut is not place], self._sizes)
        at_cuts = {cut: stacked(values) for cut, values in others.items()}
        swept = group.reshape(-1, *usual.shape[1:]) if usual.ndim else group.reshape(())
        if isinstance(place, str):
            feed[place] = swept
        elif place in piece.cuts:
            at_cuts[place] = swept
        else:
            return False
        try:
            return piece.agrees(feed, at_cuts, self._runner.comparator)
        except CannotRun:
            return False
