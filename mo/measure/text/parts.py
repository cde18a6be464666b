"""The files of an export: the source, its encoder, its other decoder, and the ids that start and end a text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx

from mo.errors import MoError, UsageError
from mo.front.sources import load_source
from mo.graph import Graph
from mo.graph.snapshot_format import is_snapshot
from mo.measure.lowering import lowered_snapshot
from mo.measure.onnx_executables import GraphExecutable, OnnxExecutable, ProtoExecutable
from mo.measure.runtime import CannotRun
from mo.measure.text.interface import TokenInterface
from mo.measure.weightless import WeightlessProto
from mo.ops.record import OpRecord
from mo.options import Options
from mo.options.command_line import quoted

# The names that optimum gives them.
_ENCODER = "encoder_model"
_FIRST_DECODER = "decoder_model"
_LATER_DECODER = "decoder_with_past_model"
_CONFIGS = ("generation_config.json", "config.json")


@dataclass(frozen=True)
class ModelFile:
    source: Path | onnx.ModelProto
    definitions: Mapping[str, OpRecord]

    def executable(self) -> OnnxExecutable:
        """The runtime maps a file's weights where they lie, and so holds no copy of them."""
        if is_snapshot(self.source):
            try:
                return GraphExecutable(lowered_snapshot(self.source, self.definitions), None)
            except MoError as error:
                raise CannotRun.because_of(error) from error
        proto = WeightlessProto.of(self.source)
        if isinstance(self.source, Path):
            proto.point_at_weights()
        return ProtoExecutable(proto, self.definitions)


def read_graph(path: Path, flag: str) -> Graph:
    try:
        return load_source(path, Options()).graph
    except MoError as error:
        raise UsageError(f"{flag}: {error}") from error


def other_decoder(source: ModelFile, interface: TokenInterface, options: Options) -> tuple[Path, TokenInterface] | None:
    """The file for the steps that the source does not run, if the export is split in two."""
    if interface.can_start and interface.caches:
        return None
    own, other = (_FIRST_DECODER, _LATER_DECODER) if interface.can_start else (_LATER_DECODER, _FIRST_DECODER)
    path = options.other_decoder or _beside(source, own, other)
    found = TokenInterface.of(read_graph(path, "--other_decoder")) if path else None
    if path and found and (found.follows(interface) if interface.can_start else interface.follows(found)):
        return path, found
    if interface.can_start and not options.other_decoder:
        return None  # without a cache it can run every step itself, if more slowly
    wanted = "takes the caches that this one gives" if interface.can_start else "gives the caches that this one takes"
    problem = f"'{path}' is not a decoder that {wanted}" if path else "this decoder cannot run the first step of a text"
    raise UsageError(f"{problem}\n  Name the export's other decoder, as in --other_decoder {other}.onnx.")


def encoder_advice(source: ModelFile) -> str:
    beside = _beside(source, _LATER_DECODER, _ENCODER) or _beside(source, _FIRST_DECODER, _ENCODER)
    if beside is None and isinstance(source.source, Path):
        beside = source.source.with_name(f"{_ENCODER}.onnx")
    return f"Add --encoder {quoted(str(beside or f'{_ENCODER}.onnx'))}, and give the encoder's inputs as the data."


def _beside(source: ModelFile, own: str, other: str) -> Path | None:
    """The file whose name has `other` where the source's has `own`."""
    if not isinstance(source.source, Path) or own not in source.source.name:
        return None
    path = source.source.with_name(source.source.name.replace(own, other))
    return path if path.is_file() else None


def start_and_end_ids(encoder: Path, options: Options) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """From --start_ids, and from the config that Hugging Face saves beside a model."""
    config: dict[str, object] = {}
    for path in filter(Path.is_file, map(encoder.with_name, reversed(_CONFIGS))):
        try:
            config |= {key: value for key, value in json.loads(path.read_bytes()).items() if value is not None}
        except (OSError, ValueError, AttributeError) as error:
            raise UsageError(f"--encoder: '{path}' cannot be read as a config: {error}") from error
    start = options.start_ids or _as_ids(config.get("decoder_start_token_id"))
    if not start:
        raise UsageError(
            f"--encoder: no {_CONFIGS[0]} beside '{encoder}' says with which token the decoder starts\n"
            "  Give the model's decoder_start_token_id in --start_ids, such as 0 for T5 or 50258 for Whisper."
        )
    return start, _as_ids(config.get("eos_token_id"))


def _as_ids(value: object) -> tuple[int, ...]:
    return tuple(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, int))
