"""Run an ONNX model with instruments in it. ONNX Runtime does all but the ops that extensions define."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from mo.graph import DType, dtypes
from mo.graph.nesting import all_nodes
from mo.run import CannotRun, Runtime, Values
from mo.run.onnx_runtime import runtime_op_types
from mo.verify.defined_ops import run_defined_op
from mo.verify.instruments import Instruments, add_jitter, find_probes, pin_random_ops, watch_for_overflow
from mo.verify.outline import Outline, full_type, is_standard, names_read, set_nodes, upstream

_LOOP_SECONDS = 5  # on random inputs, a loop that waits for something may never end


class Session:
    """`run` gives the outputs and the probes by name. It leaves out those that depend on an op that nothing can run."""

    def __init__(self, outline: Outline, instruments: Instruments, also: Sequence[str] = ()) -> None:
        """It edits `outline`. `also` names more tensors to give."""
        self._outline, self._definitions = outline, instruments.definitions
        self._cleanup, self._folder = contextlib.ExitStack(), Path()
        self._runtimes: dict[tuple[str, ...], tuple[Runtime, set[str]]] = {}
        graph = outline.proto.graph
        self._wanted = {name: name for name in (*(info.name for info in graph.output), *also)}
        self._wanted |= find_probes(graph) if instruments.probes else {}
        self._wanted |= {key: key for key in watch_for_overflow(outline, instruments.watched)}
        self._time_limit = _LOOP_SECONDS if any(node.op_type == "Loop" for node in outline.nodes()) else None
        pin_random_ops(outline, instruments.distinct_draws)
        if instruments.jitter:
            add_jitter(outline, instruments.jitter)
        self._exotic = _widen_exotic_ports(outline)
        self.blocked: dict[str, str] = {}  # each output that is left out, with the type of the op in its way
        self._defined = self._set_foreign_ops_aside()
        outline.is_edited |= bool(also) or len(self._wanted) != len(graph.output)
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def run(self, feed: Values) -> Values:
        known = {name: x.astype(np.float32) if name in self._exotic else x for name, x in feed.items()}
        for node in self._defined:
            operands = self._compute([name for name in node.input if name], known)
            results = run_defined_op(node, [operands.get(name) for name in node.input], self._definitions)
            known.update(zip(node.output, results, strict=True))
        found = self._compute(list(self._wanted.values()), known)
        return {
            key: found[name].astype(self._exotic[name].numpy) if name in self._exotic else found[name]
            for key, name in self._wanted.items()
        }

    def close(self) -> None:
        self._runtimes.clear()
        self._cleanup.close()

    def _set_foreign_ops_aside(self) -> list[onnx.NodeProto]:
        """Return those to run in Python, and give up on what depends on any other."""
        proto = self._outline.proto
        known = runtime_op_types() | {f"{f.domain}::{f.name}".removeprefix("::") for f in proto.functions}

        def is_foreign(node: onnx.NodeProto) -> bool:
            return full_type(node) not in known and not (is_standard(node) and onnx.defs.has(node.op_type))

        def is_defined(node: onnx.NodeProto) -> bool:
            definition = self._definitions.get(full_type(node))
            return definition is not None and bool(definition.evaluate or definition.decompose)

        if not any(map(is_foreign, self._outline.nodes())):
            return []
        self._outline.is_edited = True
        cause: dict[str, str] = {}
        for node in proto.graph.node:
            foreign = [full_type(x) for x in list(all_nodes([node]))[is_defined(node) :] if is_foreign(x)]
            if reasons := foreign or [cause[name] for name in names_read(node) if name in cause]:
                cause.update(dict.fromkeys(node.output, reasons[0]))
        self.blocked = {info.name: cause[info.name] for info in proto.graph.output if info.name in cause}
        self._wanted = {key: name for key, name in self._wanted.items() if name not in cause}
        if len(self.blocked) == len(proto.graph.output):
            raise CannotRun(f"every output depends on {unknown_ops(self.blocked)}", unsupported=True)
        return [node for node in upstream(proto.graph, self._wanted.values()) if is_foreign(node)]

    def _load(self) -> None:
        outline, names = self._outline, tuple(dict.fromkeys(self._wanted.values()))
        if outline.path is not None and not outline.is_edited:
            inputs = {info.name for info in outline.proto.graph.input}
            self._runtimes[names] = Runtime(outline.path, self._time_limit), inputs
            return
        try:
            self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mo-")))
            outline.move_weights_to(self._folder / "weights")
        except OSError as error:
            raise CannotRun(f"there is no room for a temporary copy: {error}", unsupported=True) from error
        if not self._defined:
            self._runtimes[names] = self._load_part(names, {})

    def _compute(self, wanted: Sequence[str], known: Values) -> Values:
        names = tuple(dict.fromkeys(name for name in wanted if not self._defined or name not in known))
        if not names:
            return known
        if names not in self._runtimes:
            self._runtimes[names] = self._load_part(names, known)
        runtime, inputs = self._runtimes[names]
        return known | runtime.run({name: value for name, value in known.items() if name in inputs})

    def _load_part(self, names: Sequence[str], known: Values) -> tuple[Runtime, set[str]]:
        """The part of the model that computes `names`, with what Python computed as further inputs."""
        part = onnx.ModelProto()
        part.CopyFrom(self._outline.proto)
        graph, whole = part.graph, self._outline.proto.graph
        set_nodes(graph, upstream(whole, names, given=known))
        declared = {info.name: info for info in whole.output}
        del graph.output[:]
        graph.output.extend(declared.get(name) or onnx.ValueInfoProto(name=name) for name in names)
        for name in (name for node in self._defined for name in node.output if name in known):
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, dtypes.from_numpy(known[name].dtype).code, None)
            )
        path = self._folder / f"part{len(self._runtimes)}.onnx"
        path.write_bytes(part.SerializeToString())
        return Runtime(path, self._time_limit), {info.name for info in graph.input}


def unknown_ops(blocked: dict[str, str]) -> str:
    kinds = ", ".join(sorted(set(blocked.values())))
    return f"{kinds}, which ONNX Runtime lacks and no extension evaluates or decomposes"


def _widen_exotic_ports(outline: Outline) -> dict[str, DType]:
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
        outline.is_edited = True
    return exotic
