"""The weights file beside an output: `NAME.onnx.data`, or a snapshot's `NAME.bin`.

The user does not name it, and a file of that name may hold another model's weights. So it is never deleted, and it is
replaced only together with an output that refers to it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from mo.back.staging import is_among, refuse_overwriting
from mo.errors import MoError, UsageError
from mo.export.writer import data_path
from mo.graph.snapshot_format import is_snapshot, weights_path
from mo.measure.weightless import WeightlessProto


def companion_of(path: Path) -> Path:
    return weights_path(path) if is_snapshot(path) else data_path(path)


def refuse_foreign_companion(target: Path) -> None:
    """For an output that needs a companion: refuse if the name is taken by a file that is not the older output's."""
    companion = companion_of(target)
    if os.path.lexists(companion) and not _uses_companion(target):
        raise UsageError(
            f"'{target}' keeps its weights in '{companion}', but that file exists and may belong to another model\n"
            "  Choose another name with -o, or delete that file if no model needs it."
        )


def check_companion(staged_file: Path, target: Path, sources: Sequence[Path], warn: Callable[[str], None]) -> None:
    """Before `staged_file` replaces `target`: refuse to replace a foreign companion, and warn of a stale one."""
    companion = companion_of(target)
    if companion_of(staged_file).exists():
        refuse_overwriting(companion, sources)
        refuse_foreign_companion(target)
    elif _uses_companion(target) and not is_among(companion, sources):
        warn(
            f"'{companion}' holds the weights of the older '{target}', and the new one does not use it: "
            "delete it unless another model does"
        )


def _uses_companion(path: Path) -> bool:
    """Whether both files exist, and the model in `path` refers to the other."""
    if not (os.path.isfile(path) and os.path.isfile(companion_of(path))):  # noqa: PTH113 - Path raises on a long name
        return False
    try:
        return _snapshot_uses_companion(path) if is_snapshot(path) else _onnx_uses_companion(path)
    except (OSError, DecodeError, MoError):
        return False


def _onnx_uses_companion(path: Path) -> bool:
    entries = (entry for tensor in WeightlessProto.of(path).tensors() for entry in tensor.external_data)
    locations = {entry.value for entry in entries if entry.key == "location"}
    return any(isinstance(each, str) and path.parent / each == data_path(path) for each in locations)


def _snapshot_uses_companion(path: Path) -> bool:
    from mo.front.snapshot.elements import Malformed, parse  # which a compile to ONNX need not import
    from mo.front.snapshot.tensors import Weights

    try:
        parse(path).one("weights", lambda element: Weights(weights_path(path), element))  # checks size and SHA-256
    except Malformed:
        return False
    return True
