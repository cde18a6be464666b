"""How far an edited copy of the graph is from the float one, on held-out samples."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from mo.graph import Data, dims
from mo.graph.names import UniqueNames
from mo.measure.dataset import CalibrationDataset
from mo.measure.error_stats import ErrorStats, output_scales
from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.measure.output_scale import Seams
from mo.measure.runtime import Values
from mo.measure.sample import Sample
from mo.quantize.choices import chooses, downstream, results_to_pin, scores_of
from mo.quantize.rotation.run_time import RunTimeRotations
from mo.transform import Context

if TYPE_CHECKING:
    from mo.measure.text.interface import TokenInterface

ErrorsByOutput = dict[str, ErrorStats]
ReferenceRun = tuple[Sample, Values]

LEAST_NOISE = 1e-15  # stands for none, so that one noise can be divided by another
WORST_NOISE = 1e3  # stands for a NaN, so that noises can be added
# A language model's logits usually have about this noise for each nat of KL divergence: 0.1 is 15 dB, and 0.5 is 8 dB.
_NOISE_PER_NAT = 0.316


class Counterparts(NamedTuple):
    name: str  # of a tensor in the graph
    reference: str  # the reference's output that has its float values


def worst_noise(errors: ErrorsByOutput) -> float:
    return max((each.noise for each in errors.values()), default=0)


class ErrorMeter:
    """The copy is given the float graph's choices, and the scores count as outputs. See `quantize.choices`."""

    def __init__(self, context: Context, dataset: CalibrationDataset) -> None:
        self._context = context
        self._dataset = dataset
        graph = context.model.graph
        reference = dataset.reference
        ops = [op for op in graph.ops if reference.has(op)]
        self.choosers = [op for op in ops if chooses(op) and scores_of(op)]
        self._pinned = [data for op in ops for data in results_to_pin(op)]
        after_pinned = downstream(self._pinned, graph)
        self.pinned_outputs = [output.name for output in graph.outputs if output.data in after_pinned]
        self._outputs = [output.name for output in graph.outputs if output.data not in self._pinned]
        self._reference_names = self._watch_outputs(reference)
        self.labels = list(self._reference_names)  # how the report calls the outputs and the scores
        self._reference_choices = [reference.watch(reference.twin(data)) for data in self._pinned]
        rotations = RunTimeRotations.of(context)
        self._class_scores = {each.name for each in graph.outputs if _is_class_scores(each.name, each.data, rotations)}
        self.probabilities = [output.name for output in graph.outputs if _is_probabilities(output.data)]
        self.caches = _cache_outputs(context)
        self.logits = logits_of(context)
        self.continuations: set[int] = set()  # the held-out samples that are one step of a decoder

        seams = {output.name: _seams(output.data) for output in graph.outputs}
        # Generated inputs all look alike to a trained model, so how little its outputs vary on them means nothing.
        self.scales = output_scales(self._float_outputs(), is_centred=not dataset.is_generated, seams=seams)

    @contextlib.contextmanager
    def loaded(self, edit: Callable[[GraphCopy], None], as_deployed: bool = False) -> Iterator[MeasuredCopy]:
        """Copy the graph, `edit` the copy, and load it."""
        copy = GraphCopy(self._context)
        choice_inputs = self._pin_choices(copy)
        names = self._watch_outputs(copy)
        edit(copy)
        executable: Executable = copy.executable()
        with executable.as_deployed() if as_deployed else executable as executable:
            yield MeasuredCopy(executable, names, self._reference_names, choice_inputs)

    def measure(self, edit: Callable[[GraphCopy], None], as_deployed: bool) -> ErrorsByOutput:
        """The errors of an edited copy on all held-out samples."""
        class_scores = {*self._class_scores, self.logits}
        errors = {label: ErrorStats(self.scales.get(label), label in class_scores) for label in self.labels}
        runs = self._dataset.reference_runs(self._dataset.held_out, "measuring the error")
        with self.loaded(edit, as_deployed) as model:
            for label, got, wanted in model.compare(runs):
                errors[label].add(got, wanted)
        return errors

    def visible(self, errors: ErrorsByOutput) -> ErrorsByOutput:
        """Without a decoder's caches, which matter only through the logits."""
        return {label: stats for label, stats in errors.items() if label not in self.caches} or errors

    def divergence_noise(self, errors: ErrorsByOutput) -> float:
        """The noise that a language model's KL divergence counts as, unless --min_snr asks for an SQNR.

        Logits can be huge in ways that Softmax ignores, and then keep 27 dB while most top answers change.
        """
        if self.logits not in errors or self._context.options.min_snr is not None:
            return 0
        return _NOISE_PER_NAT * (errors[self.logits].kl_divergence or 0)

    def visible_noise(self, errors: ErrorsByOutput) -> float:
        """The worst in what a user reads, by its SQNR or by its KL divergence."""
        return max(worst_noise(self.visible(errors)), self.divergence_noise(errors))

    def pins(self) -> tuple[Counterparts, ...]:
        """The pinned tensors, so that the written result can be given the same choices."""
        return tuple(map(Counterparts, self._own_names(self._pinned), self._reference_choices))

    def behind_choices(self) -> dict[str, Counterparts]:
        """By label, what is measured here but cannot be from a plain run: the scores and the pinned outputs."""
        scores = self._scores_by_label()
        names = dict(zip(scores, self._own_names(list(scores.values())), strict=True))
        names |= {name: name for name in self.pinned_outputs if name in self._outputs}
        return {label: Counterparts(name, self._reference_names[label]) for label, name in names.items()}

    def _float_outputs(self) -> Iterator[Values]:
        """By label, for each held-out sample. It notes the `continuations` on the way."""
        held_out = sorted(self._dataset.held_out)
        runs = self._dataset.reference_runs(held_out, "running the float model")
        for index, (sample, outputs) in zip(held_out, runs, strict=True):
            if sample.is_continuation:
                self.continuations.add(index)
            yield {label: outputs[name] for label, name in self._reference_names.items()}

    def _own_names(self, tensors: Sequence[Data]) -> list[str]:
        """The result is searched by name, so a tensor that has none, or shares it, is given one."""
        graph = self._context.model.graph
        counts = Counter(data.name for op in graph.walk() for data in op.outputs)
        names = UniqueNames([*counts, *(x.name for x in graph.inputs), *(x.name for x in graph.outputs)])
        for data in tensors:
            if not data.name or counts[data.name] > 1:
                data.name = names.claim(data.name or "measured")
        return [data.name for data in tensors]

    def _scores_by_label(self) -> dict[str, Data]:
        return {f"input {index} of {op}": data for op in self.choosers for index, data in scores_of(op).items()}

    def _pin_choices(self, copy: GraphCopy) -> dict[str, str]:
        """Replace each pinned tensor by an input. Return, by that input, the reference's output to feed it with."""
        sources = {}
        for data, source in zip(map(copy.twin, self._pinned), self._reference_choices, strict=True):
            new_input = copy.add_input(data.dtype, data.shape)
            copy.graph.replace_uses(data, new_input)
            sources[new_input.name] = source
        return sources

    def _watch_outputs(self, copy: GraphCopy) -> dict[str, str]:
        """The copy's names for the outputs and the scores, by how the report calls them."""
        names = {name: name for name in self._outputs}
        for label, data in self._scores_by_label().items():
            names[label] = copy.watch(copy.twin(data))
        return names


@dataclass(frozen=True)
class MeasuredCopy:
    """An edited copy of the graph, loaded and ready to be compared with the reference."""

    executable: Executable
    names: dict[str, str]  # of its outputs, by label
    reference_names: dict[str, str]  # likewise
    choice_inputs: dict[str, str]  # the reference's output that each is fed with

    def compare(self, runs: Iterable[ReferenceRun], setting: Values | None = None) -> Iterator[tuple[str, Any, Any]]:
        """For each sample and output: its label, its value and the reference's. `setting` feeds the edit's inputs."""
        for sample, wanted in runs:
            choices = {name: wanted[source] for name, source in self.choice_inputs.items()}
            got = self.executable.run(sample.feed | choices | (setting or {}), list(self.names.values()))
            for label, name in self.names.items():
                yield label, got[name], wanted[self.reference_names[label]]


def watch_before_choices(copy: GraphCopy) -> list[str]:
    """The names of the outputs and of the choosers' scores, without those that depend on a choice."""
    choosers = [op for op in copy.graph.ops if chooses(op) and scores_of(op)]
    after_choices = downstream([data for op in choosers for data in op.outputs], copy.graph)
    outputs = [output.name for output in copy.graph.outputs if output.data not in after_choices]
    scores = [data for op in choosers for data in scores_of(op).values() if data not in after_choices]
    return outputs + [copy.watch(data) for data in scores]


def logits_of(context: Context) -> str | None:
    """The name of that output, if the source is a language model."""
    interface = _token_interface(context)
    return interface.logits if interface else None


def _cache_outputs(context: Context) -> set[str]:
    interface = _token_interface(context)
    return set(interface.presents.values()) if interface else set()


def _token_interface(context: Context) -> TokenInterface | None:
    from mo.measure.text.language_model import LanguageModel

    language_model = context.results.get(LanguageModel)
    return language_model.interface if language_model else None


def _is_class_scores(name: str, data: Data, rotations: RunTimeRotations) -> bool:
    """Whether an output is named as logits, or comes from a Softmax or straight from a linear layer."""
    while producer := data.made_by("Add", "Cast", "Identity"):
        computed = [each for each in producer.inputs if not each.is_constant and not _is_shared_by_classes(each, data)]
        if len(computed) != 1:
            break
        [data] = computed
    producer = data.made_by("Gemm", "MatMul", "Softmax", "LogSoftmax")
    return "logit" in name.lower() or (producer is not None and producer not in rotations)


def _is_shared_by_classes(addend: Data, total: Data) -> bool:
    """As the offset of a centred head is."""
    return (addend.shape or ())[-1:] == (1,) != (total.shape or ())[-1:]


def _is_probabilities(data: Data) -> bool:
    while producer := data.made_by("Cast", "Identity", "Reshape", "Squeeze", "Transpose"):
        data = producer.inputs[0]
    return data.made_by("Softmax", "Sigmoid") is not None


def _seams(data: Data) -> Seams:
    """Those of the Concat that makes `data`, at most transposed or cast since."""
    if cast := data.made_by("Cast", "Identity"):
        return _seams(cast.inputs[0])
    if (transpose := data.made_by("Transpose")) and data.rank:
        axis, positions = _seams(transpose.inputs[0])
        permutation = transpose.get("perm") or range(data.rank)[::-1]
        return Seams(permutation.index(axis), positions)
    concat = data.made_by("Concat")
    if concat is None or not data.rank:
        return Seams()
    axis = concat["axis"] % data.rank
    sizes = dims.static(tuple(each.shape[axis] for each in concat.inputs if each.shape)) or ()
    return Seams(axis, tuple(itertools.accumulate(sizes[:-1])))
