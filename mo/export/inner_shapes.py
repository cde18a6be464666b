"""The `value_info` of the tensors between the nodes, which viewers and accelerators' compilers read."""

from __future__ import annotations

from collections.abc import Mapping

import onnx

from mo.graph import Data, Dim, DType, Graph, Shape, dims
from mo.graph.names import UniqueNames
from mo.ops.record import Trait, has_trait
from mo.transform import Context, graph_transform

_LONGEST_NAME = 64  # of a dim that is named by its formula


@graph_transform(phase="back", before="explain_layout")
def declare_inner_shapes(graph: Graph, context: Context) -> None:
    """Write the type and shape of each inner tensor of the main graph as `value_info`."""
    graph.model.declares_inner_shapes = True


def add_value_info(proto: onnx.GraphProto, graph: Graph, tensor_names: Mapping[Data, str]) -> None:
    """Bodies get none: one that never runs for these inputs has shapes that contradict each other."""
    declared = {info.name for info in (*proto.output, *proto.value_info)}
    dim_names = _DimNames(proto, graph)
    residuals = _residual_branches(graph)
    types: dict[tuple[DType, Shape | None, bool], onnx.TypeProto] = {}
    for op in graph.ops:
        for data in op.outputs:
            name = tensor_names.get(data)
            if name is None or name in declared or data.dtype is None or data.container is not None:
                continue
            key = data.dtype, data.shape, data in residuals
            if key not in types:
                write = dim_names.alias if data in residuals else dim_names.written
                sizes = None if data.shape is None else list(map(write, data.shape))
                types[key] = onnx.helper.make_tensor_type_proto(data.dtype.code, sizes)
            proto.value_info.add(name=name, type=types[key])


def _residual_branches(graph: Graph) -> set[Data]:
    """One operand of each Add of three axes that a normalization reads.

    If the operands' dims have the same names, ONNX Runtime fuses the two ops into its SkipLayerNormalization, which is
    slower on a CPU.
    """
    found = set()
    for op in graph.ops:
        if op.type != "Add" or any(data.rank != 3 for data in op.inputs):
            continue
        if any(user.type == "ReduceMean" or has_trait(user, Trait.NORMALIZATION) for user in op.output.users):
            found.add(min(op.inputs, key=lambda data: (data.producer is None, data.user_count)))
    return found


class _DimNames:
    """Two dims share a name only if they are provably equal.

    ONNX Runtime lets tensors share a buffer when their dims have the same names, and real files give one name to input
    dims that differ. So the first of those keeps the name, and the others get a suffix. No dim is left without a name,
    since the runtime would fill in one of the shared ones.
    """

    def __init__(self, proto: onnx.GraphProto, graph: Graph) -> None:
        self._facts = graph.model.facts
        self._names: dict[Dim, str] = {}
        self._aliases: dict[str, str] = {}
        self._symbols: dict[dims.Atom, Dim] = {}  # for each, one that has its unique name
        ports = [info.type.tensor_type.shape.dim for info in (*proto.input, *proto.output)]
        self._unique = UniqueNames(dim.dim_param for port in ports for dim in port)
        taken = {"", "?"}
        for data, port in zip(graph.inputs, ports, strict=False):
            for size, dim in zip(data.shape or (), port, strict=False):
                size = self._facts.resolve(size)
                if not isinstance(size, int) and size not in self._names and dim.dim_param not in taken:
                    self._names[size] = dim.dim_param
                    taken.add(dim.dim_param)

    def written(self, size: Dim) -> int | str:
        if not isinstance(size, int):
            size = self._facts.resolve(size)
        if isinstance(size, int):
            return size
        if size not in self._names:
            self._names[size] = self._unique.claim(self._wish(size))
        return self._names[size]

    def alias(self, size: Dim) -> int | str:
        """Another spelling of the dim, which only people take for the same."""
        name = self.written(size)
        if isinstance(name, int):
            return name
        if name not in self._aliases:
            self._aliases[name] = self._unique.claim(f"({name})")
        return self._aliases[name]

    def _wish(self, size: Dim) -> str:
        if symbol := dims.as_symbol(size):
            return symbol.name.strip("?") or "dim"
        for symbol in dims.symbols(size):
            if symbol not in self._symbols:
                self._symbols[symbol] = dims.symbol(str(self.written(dims.from_atom(symbol))), symbol.low, symbol.high)
        formula = str(dims.substitute(size, self._symbols))
        return formula if len(formula) <= _LONGEST_NAME else "dim"
