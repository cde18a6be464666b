"""Cuts, frozen values, new shapes and the types of outputs, made on the source's proto."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info, np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

from mo.errors import MismatchError
from mo.graph.nesting import all_graphs, all_nodes
from mo.measure.runtime import CannotRun, Values
from mo.measure.weightless import WeightlessProto, names_read, rename_tensors, set_nodes, upstream
from mo.options.inputs import InputSpec, expanded, matching
from mo.options.outputs import Index, output_spec
from mo.verify.config import VerifyConfig
from mo.verify.reference.output_types import casting_nodes


class CutSource:
    """Making one edits `model`, so that it has the result's inputs, the frozen ones, and the result's outputs."""

    def __init__(self, model: WeightlessProto, config: VerifyConfig) -> None:
        options = config.interface.flags
        self._graph = model.proto.graph
        self.frozen: Values = {}
        self.aliases: dict[str, str] = {}  # the tensor that each name in --input and --output stands for
        self.output_types: dict[str, np.dtype[Any]] = {}  # those that flags ask for
        self.output_indices: dict[str, Index] = {}
        self.declared = {
            info.name: onnx.TypeProto.FromString(info.type.SerializeToString()) for info in self._graph.input
        }
        self._result = config.model.graph
        if options.cuts:
            self._cut(model, [options.input, options.freeze_placeholder_with_value], options.output)
        else:
            self._drop_dead_nodes_and_inputs()
        if options.cuts or options.input_shape or options.batch:
            self._open_shapes(model)
        if config.interface.renamed_outputs:
            self._rename_outputs({old: new for new, old in config.interface.renamed_outputs.items()})
        if options.narrow_type:
            self._narrow_outputs(model, options.narrow_io, np.dtype(options.narrow_type))
        if self.output_types:
            self._cast_outputs()

    def dtype(self, name: str) -> np.dtype[Any] | None:
        """The type in which the source reads an input."""
        code = self.declared[name].tensor_type.elem_type if name in self.declared else 0
        return tensor_dtype_to_np_dtype(code) if code else None

    def sizes(self, name: str) -> list[int | None] | None:
        """The sizes that the source declares for an input, with None for an open one."""
        if name not in self.declared or not (tensor := self.declared[name].tensor_type).HasField("shape"):
            return None
        return [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]

    def _cut(self, model: WeightlessProto, flags: list[tuple[InputSpec, ...]], outputs: tuple[str, ...]) -> None:
        graph, names = self._graph, _Names(self._graph)
        types = _types(model.proto)
        weights = {tensor.name for tensor in graph.initializer}
        fed = [info.name for info in graph.input if info.name not in weights and info.type.HasField("tensor_type")]
        specs = [spec for given in flags for spec in expanded(given, names, fed, "--input")]
        starts = [names.find(spec.name, is_input=True) for spec in specs]
        asked = [output_spec(entry, names) for entry in outputs]
        if ends := [names.find(each.name, is_input=False)[0] for each in asked]:
            self.aliases.update(zip((each.name for each in asked), ends, strict=True))
            self.output_types = {self.aliases[each.name]: np.dtype(each.dtype) for each in asked if each.dtype}
            self.output_indices = {self.aliases[each.name]: each.index for each in asked if each.index}
            del graph.output[:]
            graph.output.extend(onnx.ValueInfoProto(name=name, type=types.get(name)) for name in ends)
        for spec, (tensor, reader, port) in zip(specs, starts, strict=True):
            name = self.aliases[spec.name] = f"{reader.name}/placeholder_port_{port}" if reader else tensor
            if reader:
                reader.input[port] = name
            if name not in self.declared:
                self._add_input(name, types.get(tensor), spec)
            if spec.value is not None:
                self.frozen[name] = self._frozen_value(name, spec)
        self._prune()

    def _rename_outputs(self, names: dict[str, str]) -> None:
        """An input that is also an output keeps its name."""
        graph = self._graph
        inputs = {info.name for info in graph.input}
        copies = {old: f"{old}/as output" for old in names if old in inputs}
        graph.node.extend(make_node("Identity", [old], [copy]) for old, copy in copies.items())
        for info in graph.output:
            info.name = copies.get(info.name, info.name)
        rename_tensors(graph, {copies.get(old, old): new for old, new in names.items()})
        self.aliases = {old: new for old, new in names.items() if old not in inputs} | {
            alias: name if name in inputs else names.get(name, name) for alias, name in self.aliases.items()
        }
        self.output_types = {names.get(name, name): dtype for name, dtype in self.output_types.items()}
        self.output_indices = {names.get(name, name): index for name, index in self.output_indices.items()}

    def _narrow_outputs(self, model: WeightlessProto, patterns: tuple[str, ...], dtype: np.dtype[Any]) -> None:
        types = {info.name: info.type.tensor_type.elem_type for info in self._graph.output}
        if not all(types.values()):
            types |= {name: x.tensor_type.elem_type for name, x in _types(model.proto).items() if name in types}
        floats = [name for name, code in types.items() if code in (onnx.TensorProto.FLOAT, onnx.TensorProto.UNDEFINED)]
        narrowed = {x.name for x in self._result.outputs if x.data.dtype and x.data.dtype.numpy == dtype}
        for name in (name for x in patterns for name in matching(self.aliases.get(x, x), floats)):
            if types[name] or name in narrowed:  # where the source does not say, the result is believed
                self.output_types.setdefault(name, dtype)

    def _cast_outputs(self) -> None:
        made = {name for node in self._graph.node for name in node.output}
        casts = {}
        for info in self._graph.output:
            dtype = self.output_types.get(info.name)
            if dtype is None or info.name not in made:
                continue
            if nodes := casting_nodes(info.name, info.type.tensor_type.elem_type, dtype):
                casts[info.name] = nodes
                info.type.tensor_type.elem_type = np_dtype_to_tensor_dtype(dtype)
        for names in (names for node in all_nodes(self._graph.node) for names in (node.input, node.output)):
            names[:] = [f"{name}/uncast" if name in casts else name for name in names]
        for info in (info for body in list(all_graphs(self._graph))[1:] for info in (*body.input, *body.output)):
            if info.name in casts:
                info.name += "/uncast"
        _remove(self._graph.value_info, set(casts))
        self._graph.node.extend(node for nodes in casts.values() for node in nodes)

    def _drop_dead_nodes_and_inputs(self) -> None:
        """The runtime runs dead nodes, which may refuse sizes that matter, and asks for inputs that nothing reads."""
        graph, ends = self._graph, [info.name for info in self._graph.output]
        read = {name for node in graph.node for name in node.input[:]}.union(ends)
        if any(read.isdisjoint(node.output[:]) and node.op_type != "Constant" for node in graph.node):
            set_nodes(graph, upstream(graph, ends))
        kept = {x.name for x in self._result.inputs} | {x.name for x in graph.initializer}
        if lacking := self.declared.keys() - kept:
            _remove(graph.input, lacking.difference(*map(names_read, graph.node), ends))

    def _add_input(self, name: str, known: onnx.TypeProto | None, spec: InputSpec) -> None:
        if known is None or not known.WhichOneof("value"):
            dtypes = {x.name: x.dtype.code for x in self._result.inputs if x.dtype and not spec.dtype}
            known = make_tensor_value_info(name, dtypes.get(name, onnx.TensorProto.FLOAT), None).type
        self.declared[name] = known
        self._graph.input.add(name=name, type=known)
        for node in self._graph.node:
            if name in node.output:
                node.output[list(node.output).index(name)] = f"{name}/cut away"
        _remove(self._graph.initializer, {name})

    def _frozen_value(self, name: str, spec: InputSpec) -> Any:
        assert spec.value is not None
        array = np.array(spec.value.elements, spec.dtype).astype(self.dtype(name)).reshape(spec.value.shape)
        sizes = self.sizes(name)
        if spec.shape is not None and (sizes is None or len(sizes) == len(spec.shape)):
            return array.reshape([size for size in spec.shape if isinstance(size, int)])
        if sizes is None or array.ndim == len(sizes):
            return array
        if not array.ndim:
            return np.full([size or 1 for size in sizes], array)
        return array.reshape([size or (-1 if sizes.count(None) == 1 else 1) for size in sizes])

    def _prune(self) -> None:
        graph, result = self._graph, self._result
        ends = [info.name for info in graph.output]
        set_nodes(graph, upstream(graph, ends))
        read = {*ends, *(name for node in graph.node for name in names_read(node))}
        weights = {tensor.name for tensor in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
        fed = {data.name for data in result.inputs}
        _remove(graph.initializer, weights - read)
        _remove(graph.input, self.declared.keys() - read)
        if lacking := (read & self.declared.keys()) - weights - fed - self.frozen.keys():
            raise MismatchError(f"the result differs from the source: it lacks the input '{min(lacking)}'")
        is_redefined = result.model.new_outputs or result.model.lost_outputs or result.model.renamed_outputs
        result_outputs = [output.name for output in result.outputs]
        if ends != result_outputs and not is_redefined:
            raise MismatchError(f"the result differs from the source: its outputs are {result_outputs}, not {ends}")

    def _open_shapes(self, model: WeightlessProto) -> None:
        """The runtime holds a model to the sizes that it declares, and those were for other inputs."""
        weights = {tensor.name for tensor in self._graph.initializer}
        for scope in model.scopes():
            _forget_inner_types(scope)
            if not isinstance(scope, onnx.GraphProto):
                continue
            kept = set() if scope is self._graph else _loop_controls(scope)
            for info in (*scope.input, *scope.output):
                if info.type.HasField("tensor_type") and info.name not in weights and info.name not in kept:
                    info.type.tensor_type.ClearField("shape")


def _forget_inner_types(scope: onnx.GraphProto | onnx.FunctionProto) -> None:
    """They may be stale. Only the element types after ops that ONNX lacks stay, since nothing else tells them."""
    unknown = {name for node in scope.node if not onnx.defs.has(node.op_type, node.domain) for name in node.output}
    codes = {info.name: info.type.tensor_type.elem_type for info in scope.value_info if info.name in unknown}
    del scope.value_info[:]
    scope.value_info.extend(make_tensor_value_info(name, code, None) for name, code in codes.items() if code)


def _loop_controls(scope: onnx.GraphProto) -> set[str]:
    """The trip number and the condition of what may be a Loop's body. The runtime needs their shapes."""
    types = [info.type.tensor_type.elem_type for info in scope.input[:2]]
    if types != [onnx.TensorProto.INT64, onnx.TensorProto.BOOL]:
        return set()
    return {info.name for info in scope.input[:2]}


def _remove(entries: Any, names: set[str]) -> None:
    for at in reversed(range(len(entries))):
        if entries[at].name in names:
            del entries[at]


def _types(proto: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    _forget_inner_types(proto.graph)
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto)
    graph = proto.graph
    weights = (make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims) for tensor in graph.initializer)
    infos = (*weights, *graph.value_info, *graph.output, *graph.input)
    return {info.name: onnx.TypeProto.FromString(info.type.SerializeToString()) for info in infos}


class _Names:
    """Resolves the names in --input and --output: TENSOR, NODE, NODE:PORT for an output, PORT:NODE for an input."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = {node.name: node for node in graph.node}
        self._tensors = {name for node in graph.node for name in node.output}
        self._tensors |= {info.name for info in graph.input} | {tensor.name for tensor in graph.initializer}
        self._uses = Counter(name for node in graph.node for name in names_read(node))
        self._uses.update(info.name for info in graph.output)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors or name in self._nodes

    def find(self, name: str, is_input: bool) -> tuple[str, onnx.NodeProto | None, int]:
        """The tensor, and the node and port if only one of its uses is meant."""
        if name in self._tensors:
            return name, None, 0
        first, last = name.partition(":")[0], name.rpartition(":")[2]
        if name in self._nodes:
            node, port = self._nodes[name], 0
        elif last.isdecimal() and name[: -len(last) - 1] in self._nodes:
            node, port, is_input = self._nodes[name[: -len(last) - 1]], int(last), False
        elif first.isdecimal() and name[len(first) + 1 :] in self._nodes:
            node, port, is_input = self._nodes[name[len(first) + 1 :]], int(first), True
        else:
            raise CannotRun(f"'{name}' is a name that mo gave, and the source's main graph lacks it", unsupported=True)
        ends = node.input if is_input else node.output
        if port >= len(ends):
            if node.op_type != "Constant":
                raise CannotRun(f"at the source's opset, node '{node.name}' has no port {port}", unsupported=True)
            return node.output[0], None, 0
        return ends[port], node if is_input and self._uses[ends[port]] > 1 else None, port
