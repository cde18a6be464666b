"""Open a model of either format."""

from __future__ import annotations

from pathlib import Path

import onnx

from mo.errors import MoError
from mo.front.onnx.loader import load_onnx
from mo.front.other_formats import opening, what_it_is
from mo.graph import Model
from mo.graph.snapshot_format import is_snapshot
from mo.options import Options


def load_source(source: Path | onnx.ModelProto, options: Options) -> Model:
    if not is_snapshot(source):
        return load_onnx(source, options.trust_dim_names, for_cutting=options.names_nodes)
    # Imported late, since start-up is most of a small compile.
    from mo.front.snapshot.elements import NotASnapshot
    from mo.front.snapshot.reader import load_snapshot

    with opening(source):
        try:
            return load_snapshot(source, options)
        except NotASnapshot as reason:
            otherwise = f"is not a snapshot: {reason}\n  mo reads ONNX, and the XML that its own --backend ir writes."
            raise MoError(f"'{source}' {what_it_is(source) or otherwise}") from None
