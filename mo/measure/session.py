"""Run an ONNX model with instruments in it. ONNX Runtime does all but the ops that extensions define."""

from __future__ import annotations

from collections.abc import Sequence, Set

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from mo.graph import DType, dtypes
from mo.measure.dataflow import Dataflow
from mo.measure.defined_ops import run_defined_op
from mo.measure.foreign_ops import ForeignOps, lacking_ops
from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun, Runtime, Values
from mo.measure.weightless import WeightlessProto, full_type, set_nodes, upstream

_LOOP_SECONDS = 5  # on random inputs, a loop that waits for something may never end


class Session:
    """`run` gives the outputs, taps and gauges by name, but for those that depend on an op that nothing can run."""

    def __init__(self, outline: WeightlessProto, instruments: Instrumentation, foreign: ForeignOps) -> None:
        self._outline, self._foreign = outline.copy(), foreign
        self._runtimes: dict[tuple[str, ...], tuple[Runtime, set[str]]] = {}
        graph = self._outline.proto.graph
        self._time_limit = _LOOP_SECONDS if "Loop" in outline.kinds else None
        self._gauges = instruments.apply(self._outline)
        self._exotic = _widen_exotic_ports(self._outline)
        self._wanted = list(dict.fromkeys([*(info.name for info in graph.output), *instruments.taps, *self._gauges]))
        self._outputs = {info.name for info in graph.output}
        self._is_whole = not (foreign.unrunnable or foreign.defined)
        self._defined = [] if self._is_whole else self._set_foreign_ops_aside()
        if not self._defined:
            self._runtimes[tuple(self._wanted)] = self._load(self._wanted, {})

    def run(self, feed: Values, unwanted: Set[str]) -> Values:
        known = {name: x.astype(np.float32) if name in self._exotic else x for name, x in feed.items()}
        for node in self._defined:
            operands = self._compute([name for name in node.input if name], known)
            results = run_defined_op(node, [operands.get(name) for name in node.input], self._foreign.definitions)
            known.update(zip(node.output, results, strict=True))
        unwanted = unwanted - self._outputs
        computed = self._compute(self._wanted, known, unwanted)
        found = {
            x: computed[x].astype(self._exotic[x].numpy) if x in self._exotic else computed[x]
            for x in self._wanted
            if x not in unwanted
        }
        for name in self._gauges.keys() & found.keys():
            found.update(zip(self._gauges[name], found.pop(name).reshape(-1, 1), strict=True))
        return found

    def _set_foreign_ops_aside(self) -> list[onnx.NodeProto]:
        """Return those to run in Python, and give up on what depends on any other."""
        graph, blocked = self._outline.proto.graph, set(self._foreign.unrunnable)
        for node in Dataflow(graph).nodes:
            if not (blocked.isdisjoint(node.reads) and blocked.isdisjoint(node.results)):
                blocked.update(node.results)
        self._wanted = [name for name in self._wanted if name not in blocked]
        if not self._wanted:
            raise CannotRun(
                f"every output depends on {lacking_ops(self._foreign.unrunnable.values())}", unsupported=True
            )
        return [node for node in upstream(graph, self._wanted) if full_type(node) in self._foreign.defined]

    def _compute(self, wanted: Sequence[str], known: Values, unwanted: Set[str] = frozenset()) -> Values:
        names = tuple(dict.fromkeys(name for name in wanted if not self._defined or name not in known))
        if not names:
            return known
        if names not in self._runtimes:
            self._runtimes[names] = self._load(names, known)
        runtime, inputs = self._runtimes[names]
        feed = {name: value for name, value in known.items() if name in inputs}
        return known | runtime.run(feed, [name for name in names if name not in unwanted])

    def _load(self, names: Sequence[str], known: Values) -> tuple[Runtime, set[str]]:
        """The part of the model that computes `names`, with what Python computed as further inputs."""
        part = self._outline if self._is_whole else self._outline.copy()
        graph = part.proto.graph
        if not self._is_whole:
            set_nodes(graph, upstream(graph, names, given=known))
        declared = {info.name: info for info in graph.output}
        outputs = onnx.GraphProto(output=[declared.get(name) or onnx.ValueInfoProto(name=name) for name in names])
        del graph.output[:]
        graph.output.extend(outputs.output)
        for name in (name for node in self._defined for name in node.output if name in known):
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, dtypes.from_numpy(known[name].dtype).code, None)
            )
        runtime = Runtime(part.proto.SerializeToString(), self._time_limit, weights_folder=part.weights_folder)
        return runtime, {info.name for info in graph.input}


def _widen_exotic_ports(outline: WeightlessProto) -> dict[str, DType]:
    """The runtime's Python API passes only NumPy's own types. The others travel as float32, which holds them all."""
    graph, exotic = outline.proto.graph, {}
    defaults = {tensor.name for tensor in graph.initializer} & {info.name for info in graph.input}
    ports = [(info, True) for info in graph.input] + [(info, False) for info in graph.output]
    first: list[onnx.NodeProto] = []
    last: list[onnx.NodeProto] = []
    declared: list[onnx.ValueInfoProto] = []  # so that the runtime still refuses an output of another type
    for info, is_input in ports:
        code, inner = info.type.tensor_type.elem_type, f"{info.name}/narrow"
        if code < TensorProto.BFLOAT16 or info.name in defaults:
            continue
        info.type.tensor_type.elem_type = TensorProto.FLOAT
        if info.name not in exotic:
            exotic[info.name] = dtypes.from_code(code)
            if is_input:
                first.append(make_node("Cast", [info.name], [inner], to=code))
            else:
                last.append(make_node("Cast", [inner], [info.name], to=TensorProto.FLOAT))
                declared.append(onnx.helper.make_tensor_value_info(inner, code, None))
    if exotic:
        for names in (names for node in outline.nodes() for names in (node.input, node.output)):
            names[:] = [f"{name}/narrow" if name in exotic else name for name in names]
        for tensor in graph.initializer:  # an output may be a constant
            if tensor.name in exotic:
                tensor.name += "/narrow"
        set_nodes(graph, [*first, *graph.node, *last])
        del graph.value_info[:]
        graph.value_info.extend(declared)
    return exotic
