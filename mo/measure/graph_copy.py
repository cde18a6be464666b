"""Running the graph in the middle of a compile, for the transforms that decide by measuring."""

from __future__ import annotations

from typing import TypeVar

from mo.errors import MoError
from mo.export.opset import OpsetCapabilities
from mo.graph import Data, DType, Op, Port, Shape
from mo.graph.copying import copied
from mo.graph.names import UniqueNames
from mo.measure.lowering import lower_for_runtime
from mo.measure.onnx_executables import GraphExecutable
from mo.measure.runtime import CannotRun
from mo.transform import Context

Node = TypeVar("Node", Op, Data)


class GraphCopy:
    """A copy of the graph as it now is. Edit it through `context`, name what you want to see, then run it."""

    def __init__(self, context: Context) -> None:
        model, self._twins = copied(context.model)
        self.context = Context(model, context.options, context.target)
        self.graph = model.graph
        self._names = UniqueNames([*(x.name for x in self.graph.inputs), *(x.name for x in self.graph.outputs)])

    def twin(self, node: Node) -> Node:
        """The copy of a node of the real graph."""
        return self._twins[node]

    def has(self, node: Node) -> bool:
        """Whether it was there when the copy was made."""
        return node in self._twins

    def watch(self, data: Data) -> str:
        """Make an output of a value in the copy's main graph, and return its name."""
        return self.graph.add_output(data, Port(self._names.claim("watched"))).name

    def add_input(self, dtype: DType | None, shape: Shape | None) -> Data:
        return self.graph.add_input(Port(self._names.claim("setting"), dtype, shape))

    def executable(self, capabilities: type[OpsetCapabilities] = OpsetCapabilities) -> GraphExecutable:
        """Lower the copy for ONNX Runtime, whatever the target is. CannotRun if that cannot be done."""
        try:
            opset = lower_for_runtime(self.context.model, capabilities)
        except MoError as error:
            raise CannotRun.because_of(error) from error
        return GraphExecutable(self.context.model, opset)
