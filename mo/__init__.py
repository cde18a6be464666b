"""An offline compiler from ONNX to leaner ONNX or a TensorRT engine. What this module exports is the public API."""

from mo.api import Result, convert_model
from mo.errors import MismatchError, MoError, UsageError
from mo.graph import Data, Graph, Op
from mo.ops.operands import Unknown
from mo.transform import Builder, Context, OpDefinition, graph_transform, rule
from mo.version import __version__

__all__ = [
    "Builder",
    "Context",
    "Data",
    "Graph",
    "MismatchError",
    "MoError",
    "Op",
    "OpDefinition",
    "Result",
    "Unknown",
    "UsageError",
    "__version__",
    "convert_model",
    "graph_transform",
    "rule",
]
