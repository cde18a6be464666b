"""An offline compiler from ONNX to leaner ONNX or a TensorRT engine. What this module exports is the public API."""

from mo.api import Result, convert_model
from mo.errors import MismatchError, MoError, UsageError
from mo.graph import Data, Dim, Graph, Op, Shape
from mo.ops.operands import Unknown
from mo.transform import Builder, Context, Match, OpDefinition, Placement, graph_transform, rule
from mo.version import __version__

__all__ = [
    "Builder",
    "Context",
    "Data",
    "Dim",
    "Graph",
    "Match",
    "MismatchError",
    "MoError",
    "Op",
    "OpDefinition",
    "Placement",
    "Result",
    "Shape",
    "Unknown",
    "UsageError",
    "__version__",
    "convert_model",
    "graph_transform",
    "rule",
]
