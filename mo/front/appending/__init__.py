"""`--append`: several models read as one, before any transform runs."""

from __future__ import annotations

from pathlib import Path

import onnx

from mo.errors import MoError
from mo.front.appending.connections import connections_for, doubts_about
from mo.front.appending.joining import join
from mo.front.appending.naming import NameIndex
from mo.front.sources import load_source
from mo.graph import Model
from mo.options import Options
from mo.options.appending import Appended
from mo.transform.context import Junction


def load_joined(source: Path | onnx.ModelProto, options: Options) -> tuple[Model, list[Junction]]:
    """The source with each model of --append after it, and how each was joined."""
    model = load_source(source, options)
    if not options.append:
        return model, []
    names = NameIndex(model)
    junctions: list[Junction] = []
    for appended in options.append:
        head = _load(appended, options)
        connections = connections_for(model.graph, head.graph, appended, junctions)
        doubts = list(doubts_about(model.graph, appended, junctions))
        junctions.append(join(model, names, head, appended, connections))
        junctions[-1].warnings += doubts
    return model, junctions


def _load(appended: Appended, options: Options) -> Model:
    try:
        return load_source(appended.model, options)
    except MoError as error:
        subject = "--append" if appended.label in str(error) else f"in {appended.label}"
        raise type(error)(f"{subject}: {error}") from error
