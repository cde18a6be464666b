"""The IR: a bipartite graph of op nodes and data nodes, in ONNX's newest ops."""

from mo.graph.dims import Dim, Expr, Shape
from mo.graph.dtypes import DType
from mo.graph.graph import Graph
from mo.graph.model import Model
from mo.graph.nodes import ABSENT, Data, Op, Output, Port
from mo.graph.tensor import Tensor

__all__ = ["ABSENT", "DType", "Data", "Dim", "Expr", "Graph", "Model", "Op", "Output", "Port", "Shape", "Tensor"]
