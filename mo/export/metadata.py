"""`--strip_metadata`: what exporters note about the code and the machine that a model came from."""

from __future__ import annotations

import re

import onnx

from mo.errors import some_names
from mo.graph import Graph
from mo.transform import Context, graph_transform

_OWN_KEYS = "mo."
_EXPORTERS_KEYS = "pkg."  # as in PyTorch's pkg.torch.onnx.stack_trace
_ABSOLUTE_PATH = re.compile(
    r"""(?: ^ | [\s"'(\[=:,;] )
    (?: ~? /[\w.-]{2,} /[\w.-]  # but not a label's id, such as /m/09x0r
      | ~/\w | file:/ | [A-Za-z]:[\\/]+\w | \\\\\w+\\ )""",
    re.VERBOSE,
)


@graph_transform()
def strip_metadata(graph: Graph, context: Context) -> None:
    """With --strip_metadata, drop doc strings and the metadata of nodes, graphs and tensors.

    The model's own entries hold labels and settings that programs read, so they go only if they are an exporter's or
    hold a path.
    """
    if not context.options.strip_metadata:
        return
    for scope in graph.scopes():
        _clear_notes(scope.header)
        tensors = [*scope.inputs, *(data for op in scope.ops for data in op.outputs)]
        for port in (*(data.port for data in tensors), *(output.port for output in scope.outputs)):
            if port is not None and port.proto is not None:
                _clear_notes(port.proto)
        for op in scope.ops:
            op.extras = None
        if _ABSOLUTE_PATH.search(str(scope.header.name)):
            scope.header.ClearField("name")
    _strip_model(graph.model.header, context)


def _clear_notes(proto: onnx.GraphProto | onnx.ValueInfoProto) -> None:
    proto.ClearField("doc_string")
    proto.ClearField("metadata_props")


def _strip_model(header: onnx.ModelProto, context: Context) -> None:
    header.ClearField("doc_string")
    with_paths = []
    for entry in list(header.metadata_props):
        key = str(entry.key)
        if key.startswith(_EXPORTERS_KEYS):
            header.metadata_props.remove(entry)
        elif not key.startswith(_OWN_KEYS) and _ABSOLUTE_PATH.search(str(entry.value)):
            with_paths.append(key)
            header.metadata_props.remove(entry)
    if with_paths:
        context.warn(f"--strip_metadata dropped the model's entries that hold a path: {some_names(with_paths)}")
