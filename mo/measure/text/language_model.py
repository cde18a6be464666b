"""The source as a model of text, which completes the user's data and can sample data of its own."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from mo.errors import UsageError
from mo.graph import Graph, Model
from mo.measure.runtime import CannotRun
from mo.measure.sample import Sample
from mo.measure.samples.array_files import UNNAMED
from mo.measure.samples.reading import PartialData, array_names, read_samples
from mo.measure.samples.splitting import required_inputs
from mo.measure.text.decoder import Decoder, DecoderPart, top_k_sampler
from mo.measure.text.encoder import encoded_rows
from mo.measure.text.interface import TokenInterface
from mo.measure.text.parts import ModelFile, encoder_advice, other_decoder, read_graph, start_and_end_ids
from mo.measure.text.steps import StepPlanner
from mo.measure.text.text import Text, in_groups, joined
from mo.measure.text.token_ids import read_texts, without_trailing_padding
from mo.options import Options
from mo.options.sample_data import SampleData
from mo.transform.input_roles import InputRole

log = logging.getLogger("mo")

_TEXTS_WITH_STEPS = 8  # of the user's. Each costs a run of the source, and a prefill shows the same activations.
_SAMPLED_TEXTS = 4
_SAMPLED_LENGTH = 48
_SAMPLED_LENGTH_WITHOUT_CACHE = 24  # the work grows with the square
_DECODED_LENGTH = 32  # at most, after an encoder
_LONGEST_GENERATED = 512
_SEED = 0
_PACKED_BYTES = 1 << 30  # up to here the runtime may pack the weights, which costs a copy and makes a batch fast

StoredTexts = list[Callable[[], Text]]


@dataclass(frozen=True)
class LanguageModel:
    """Find it with `context.results.get(LanguageModel)`."""

    file: ModelFile
    interface: TokenInterface
    options: Options
    size: int  # in bytes

    @staticmethod
    def of(source: Path | onnx.ModelProto, model: Model, options: Options) -> LanguageModel | None:
        """`model` is the source as it was read. None for any other kind of model."""
        interface = TokenInterface.of(model.graph)
        if options.encoder and not (interface and interface.needs_encoder and interface.logits):
            raise UsageError(
                "--encoder is for a decoder that takes token ids and an encoder's states, and gives logits\n"
                "  Leave it out, and give the model's own inputs as the data."
            )
        if interface is None:
            return None
        size = sum(path.stat().st_size for path in model.files)  # a proto is in memory anyway
        return LanguageModel(ModelFile(source, model.definitions), interface, options, size)

    def completing(self, options: Options) -> Options:
        """These options, with data that may lack what this model can fill in."""
        calibration, checked = options.calibration_data, options.verify_inputs
        return replace(
            options,
            calibration_data=calibration and self.completed(calibration),
            verify_inputs=checked and self.completed(checked),
        )

    def completed(self, data: SampleData) -> SampleData:
        return data if isinstance(data, PartialData) else _TokenData(data.source, data.pictures, model=self)

    def sampled_text(self, graph: Graph) -> Callable[[], Iterator[Sample]] | None:
        """A reader of feeds for `graph`, from seeded text. None for a model that cannot write text by itself."""
        interface = self.interface
        if interface.needs_encoder or not interface.logits or not StepPlanner.fits(interface, graph):
            return None
        planner = StepPlanner(interface, graph)
        if interface.bounds(1)[0] > 1 or planner.shortest_text > _LONGEST_GENERATED:
            return None
        try:
            with contextlib.closing(self._decoder(is_optimized=self.size <= _PACKED_BYTES)) as decoder:
                texts = [row.stored() for row in self._sample(decoder, planner)] if decoder.is_causal() else []
        except CannotRun as refusal:
            log.info("the model cannot sample text: %s", refusal)
            return None
        return (lambda: _samples_of(texts, planner)) if texts else None

    def texts_for(self, data: SampleData, graph: Graph, flag: str) -> StoredTexts | None:
        """None if the data is to be fed as it is."""
        interface = self.interface
        if not StepPlanner.fits(interface, graph):
            return None
        names, required = array_names(data, graph, flag), {each.name for each in required_inputs(graph)}
        if names >= required or (names == {UNNAMED} and len(required) == 1):
            return None
        given_inputs = names & interface.ports.keys()
        if interface.needs_encoder and not self.options.encoder:
            if given_inputs - set(interface.tokens.values()) - set(interface.encoder.values()):
                return None
            missing = min(required - names)
            raise UsageError(f"{flag}: there is no array for the input '{missing}'\n  {encoder_advice(self.file)}")
        is_token_ids = names == {UNNAMED} or (interface.ids in names and given_inputs <= set(interface.tokens.values()))
        if not (is_token_ids or self.options.encoder):
            return None
        planner = StepPlanner(interface, graph)
        try:
            with contextlib.closing(
                self._decoder(bool(self.options.encoder) and self.size <= _PACKED_BYTES)
            ) as decoder:
                make = self._decode if self.options.encoder else self._read
                return [interface.pruned(row).stored() for row in make(data, decoder, planner, flag)]
        except CannotRun as refusal:
            if refusal.unsupported:
                raise
            raise UsageError(
                f"{flag}: the run that fills in the other inputs failed: {refusal}\n"
                "  Give shorter texts if the model has a limit, or else give an array for every input."
            ) from refusal

    def _read(self, data: SampleData, decoder: Decoder, planner: StepPlanner, flag: str) -> Iterator[Text]:
        for number, row in enumerate(read_texts(data, self.interface, flag)):
            if not self.interface.caches and row.length > planner.longest_prefill:
                raise UsageError(
                    f"{flag}: {row.label} has {row.length} tokens, but the result takes "
                    f"{planner.longest_prefill} at most\n  Have the tokenizer truncate the texts."
                )
            if planner.needs_steps or (planner.has_steps and number < _TEXTS_WITH_STEPS * planner.batch):
                unpadded = without_trailing_padding(row)
                yield decoder.with_caches(unpadded if unpadded.length >= planner.shortest_text else row)
            else:
                yield row

    def _sample(self, decoder: Decoder, planner: StepPlanner) -> Iterator[Text]:
        """Unless --start_ids says otherwise, each text starts with a random id among the more common tenth."""
        log.info("quantizing: sampling text from the model")
        random = np.random.default_rng(_SEED)
        length = _SAMPLED_LENGTH if decoder.has_cache else _SAMPLED_LENGTH_WITHOUT_CACHE
        length = max(length + len(self.options.start_ids), planner.shortest_text)
        batch = decoder.fixed_batch or _SAMPLED_TEXTS
        for _ in range(math.ceil(_SAMPLED_TEXTS / batch)):
            if self.options.start_ids:
                ids = np.tile(self._checked(self.options.start_ids), (batch, 1))
            else:
                ids = random.integers(max((self.interface.vocabulary or 0) // 10, 8), size=(batch, 1))
            text = decoder.generate(Text.of("sampled text", {InputRole.INDEX: ids}), length, top_k_sampler(random))
            if text.length >= planner.shortest_text:
                yield from map(text.row, range(batch))

    def _decode(self, data: SampleData, decoder: Decoder, planner: StepPlanner, flag: str) -> Iterator[Text]:
        """Run the encoder on each sample, and decode greedily."""
        path = self.options.encoder
        assert path is not None
        log.info("decoding the encoder's outputs")
        graph = read_graph(path, "--encoder")
        start_ids, end_ids = start_and_end_ids(path, self.options)
        tokens = {InputRole.INDEX: self._checked(start_ids)[None]}
        length = max(_DECODED_LENGTH + len(start_ids), planner.shortest_text)
        if planner.shortest_text > len(start_ids) + 1:
            end_ids = ()
        encoder = ModelFile(path, self.file.definitions)
        interface = TokenInterface.of(graph)
        if interface:
            data = LanguageModel(encoder, interface, Options(), 0).completed(data)
        rows = encoded_rows(encoder, graph, data, decoder.first.interface, flag)
        return decoder.decode((Text.of(label, tokens, state) for label, state in rows), length, end_ids)

    def _checked(self, start_ids: tuple[int, ...]) -> np.ndarray:
        size = self.interface.vocabulary or math.inf
        if max(start_ids) >= size:
            raise UsageError(
                f"a text cannot start with {max(start_ids)}, as the model's ids are 0..{size - 1}\n"
                "  Give the model's own in --start_ids."
            )
        return np.array(start_ids)

    def _decoder(self, is_optimized: bool) -> Decoder:
        """Nothing is loaded until it is run."""

        def part(file: ModelFile, interface: TokenInterface) -> DecoderPart:
            executable = file.executable()
            return DecoderPart(interface, executable.as_deployed() if is_optimized else executable)

        own = part(self.file, self.interface)
        found = other_decoder(self.file, self.interface, self.options)
        if found is None:
            return Decoder(own, own)
        path, interface = found
        other = part(ModelFile(path, self.file.definitions), interface)
        return Decoder(own, other) if self.interface.can_start else Decoder(other, own)


@dataclass(frozen=True, eq=False, kw_only=True)
class _TokenData(PartialData):
    """The source is run once, however often the data is read and the model is compiled."""

    model: LanguageModel
    _texts: list[StoredTexts | None] = field(default_factory=list)  # empty until the data is first read

    def samples(self, graph: Graph, flag: str) -> Iterator[Sample]:
        plain = SampleData(self.source, self.pictures)
        if not self._texts:
            self._texts.append(self.model.texts_for(plain, graph, flag))
        [texts] = self._texts
        if texts is None:
            yield from read_samples(plain, graph, flag)
            return
        try:
            yield from _samples_of(texts, StepPlanner(self.model.interface, graph))
        except UsageError as error:
            raise UsageError(f"{flag}: {error}") from error


def _samples_of(texts: Iterable[Callable[[], Text]], planner: StepPlanner) -> Iterator[Sample]:
    for group in in_groups((load() for load in texts), planner.batch):
        yield from planner.samples(joined(group, planner.batch))
