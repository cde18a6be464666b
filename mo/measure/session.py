"""One loaded form of an ONNX model. ONNX Runtime runs all but the ops that extensions define, which Python runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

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
from mo.measure.runtime.loops import time_limit_for
from mo.measure.weightless import WeightlessProto, full_type, set_nodes, upstream


class Session:
    """The model under one `Instrumentation`, or with None as it is. Use it through an `OnnxExecutable`."""

    def __init__(
        self,
        model: WeightlessProto,
        instrumentation: Instrumentation | None,
        foreign: ForeignOps,
        file: Path | None,
        is_optimized: bool,
        timed_threads: int = 0,
    ) -> None:
        """`file` holds the same model. It is what the runtime loads if the model needs no edit."""
        self._time_limit = time_limit_for(model.op_types)
        self._model = model.copy()
        self._foreign = foreign
        self._new_runtime = functools.partial(
            Runtime,
            time_limit=self._time_limit,
            threads=timed_threads,
            optimized=is_optimized,
            is_timed=timed_threads > 0,
        )
        self._probes = instrumentation.apply(self._model) if instrumentation else {}
        self._non_numpy_ports = _pass_as_float32(self._model)
        graph = self._model.proto.graph
        self.outputs = [info.name for info in graph.output]
        debug_outputs = instrumentation.debug_outputs if instrumentation else ()
        # What `run` can be asked for. What depends on an op that nothing can run is taken out below.
        self.computable = list(dict.fromkeys([*self.outputs, *debug_outputs, *self._probes]))
        self._runs_in_one_part = not foreign.defined and not (foreign.unrunnable and instrumentation)
        self._python_nodes = [] if self._runs_in_one_part else self._set_foreign_ops_aside()
        self._parts: dict[tuple[str, ...], tuple[Runtime, set[str]]] = {}  # by what each computes, with its inputs
        if file and instrumentation is None and self._runs_in_one_part and not self._non_numpy_ports:
            runtime = self._new_runtime(file)
            self._parts[tuple(self.computable)] = runtime, {info.name for info in graph.input}
        elif not self._python_nodes:
            self._parts[tuple(self.computable)] = self._load(self.computable, {})

    def run(self, feed: Values, names: Sequence[str]) -> Values:
        """These tensors. A vector of probes is returned as its elements, each under its own key."""
        if self._foreign.unrunnable and not set(self.computable).issuperset(names):
            lacking = lacking_ops(self._foreign.unrunnable.values())
            raise CannotRun(f"an output depends on {lacking}", unsupported=True)
        known = self._widened(feed)
        for node in self._python_nodes:
            operand_names = [name for name in node.input if name]
            operands = self._compute(operand_names, operand_names, known)
            results = run_defined_op(node, [operands.get(name) for name in node.input], self._foreign.definitions)
            known.update(zip(node.output, results, strict=True))
        computed = self._compute(self.computable, names, known)
        found: Values = {}
        for name in names:
            if name in self._probes:
                found.update(zip(self._probes[name], computed[name].reshape(-1, 1), strict=True))
            elif name in self._non_numpy_ports:
                found[name] = computed[name].astype(self._non_numpy_ports[name].numpy)
            else:
                found[name] = computed[name]
        return found

    def time(self, feed: Values, runs: int) -> list[float]:
        return self._whole_runtime().time(self._widened(feed), runs)

    def kernel_times(self, feed: Values) -> dict[str, float]:
        return self._whole_runtime().kernel_times(self._widened(feed))

    def executed_nodes(self, feed: Values) -> set[str]:
        return self._whole_runtime().executed_nodes(self._widened(feed))

    def _whole_runtime(self) -> Runtime:
        if not self._runs_in_one_part:
            raise CannotRun("a model with ops that ONNX Runtime lacks cannot be timed", unsupported=True)
        runtime, _ = self._parts[tuple(self.computable)]
        return runtime

    def _widened(self, feed: Values) -> Values:
        return {
            name: value.astype(np.float32) if name in self._non_numpy_ports else value for name, value in feed.items()
        }

    def _set_foreign_ops_aside(self) -> list[onnx.NodeProto]:
        """Return the nodes to run in Python, and give up on what depends on any other that the runtime lacks."""
        graph, blocked = self._model.proto.graph, set(self._foreign.unrunnable)
        for node in Dataflow(graph).nodes:
            if not (blocked.isdisjoint(node.reads) and blocked.isdisjoint(node.results)):
                blocked.update(node.results)
        self.computable = [name for name in self.computable if name not in blocked]
        if not self.computable:
            lacking = lacking_ops(self._foreign.unrunnable.values())
            raise CannotRun(f"every output depends on {lacking}", unsupported=True)
        return [node for node in upstream(graph, self.computable) if full_type(node) in self._foreign.defined]

    def _compute(self, part: Sequence[str], names: Sequence[str], known: Values) -> Values:
        """`known` and `names`, from the part of the model that computes all of `part`."""
        outputs = tuple(dict.fromkeys(name for name in part if not self._python_nodes or name not in known))
        if not outputs:
            return known
        if outputs not in self._parts:
            self._parts[outputs] = self._load(outputs, known)
        runtime, inputs = self._parts[outputs]
        feed = {name: value for name, value in known.items() if name in inputs}
        requested = set(names)
        return known | runtime.run(feed, [name for name in outputs if name in requested])

    def _load(self, names: Sequence[str], known: Values) -> tuple[Runtime, set[str]]:
        """The part of the model that computes `names`, with what Python computed as further inputs."""
        part = self._model if self._runs_in_one_part else self._model.copy()
        graph = part.proto.graph
        if not self._runs_in_one_part:
            set_nodes(graph, upstream(graph, names, given=known))
        declared = {info.name: info for info in graph.output}
        outputs = onnx.GraphProto(output=[declared.get(name) or onnx.ValueInfoProto(name=name) for name in names])
        del graph.output[:]
        graph.output.extend(outputs.output)
        for node in self._python_nodes:
            for name in node.output:
                if name in known:
                    code = dtypes.from_numpy(known[name].dtype).code
                    graph.input.append(onnx.helper.make_tensor_value_info(name, code, None))
        content = part.proto.SerializeToString()
        runtime = self._new_runtime(content, weights_folder=part.weights_folder)
        return runtime, {info.name for info in graph.input}


def _pass_as_float32(model: WeightlessProto) -> dict[str, DType]:
    """The runtime's Python API passes only NumPy's own types. The others travel as float32, which holds them all."""
    graph = model.proto.graph
    non_numpy_ports = {}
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
        if info.name not in non_numpy_ports:
            non_numpy_ports[info.name] = dtypes.from_code(code)
            if is_input:
                first.append(make_node("Cast", [info.name], [inner], to=code))
            else:
                last.append(make_node("Cast", [inner], [info.name], to=TensorProto.FLOAT))
                declared.append(onnx.helper.make_tensor_value_info(inner, code, None))
    if non_numpy_ports:
        for names in (names for node in model.nodes() for names in (node.input, node.output)):
            names[:] = [f"{name}/narrow" if name in non_numpy_ports else name for name in names]
        for tensor in graph.initializer:  # an output may be a constant
            if tensor.name in non_numpy_ports:
                tensor.name += "/narrow"
        set_nodes(graph, [*first, *graph.node, *last])
        del graph.value_info[:]
        graph.value_info.extend(declared)
    return non_numpy_ports
