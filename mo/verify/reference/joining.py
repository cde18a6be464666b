"""--append, on the models' protos. Where their opsets differ, onnx's own version converter brings them to one."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import onnx
import onnx.inliner
import onnx.version_converter

from mo.graph.names import UniqueNames
from mo.graph.nesting import all_graphs, all_nodes
from mo.graph.storage import SourceFile, Span
from mo.measure.runtime import CannotRun
from mo.measure.weightless import WeightlessProto, is_standard, rename_tensors, tensor_names
from mo.transform.context import Junction

_ALIGNMENT = 64
CONVERT_FIRST = "Compile the model of the older opset with --opset {} first, which is checked, and join that result."


def write_joined(files: Sequence[Path], junctions: Sequence[Junction], path: Path) -> None:
    """`files` are the source and the appended models. The weights of all go into one file beside `path`."""
    models = [WeightlessProto.of(file) for file in files]
    with path.with_suffix(".data").open("wb") as data_file:
        for model in models:
            _move_weights(model, data_file)
    opset = max(model.opset for model in models)
    whole, *heads = (_at_opset(model, opset) for model in models)
    feeds = _give_final_names(whole.graph, [head.graph for head in heads], junctions)
    taken_tensors, taken_nodes = tensor_names(whole.graph), {node.name for node in whole.graph.node}
    for head, junction, fed in zip(heads, junctions, feeds, strict=True):
        _fix_sizes(whole.graph, junction)
        _separate_other_names(whole.graph, head.graph, taken_tensors, taken_nodes)
        _append(whole, head, fed)
    path.write_bytes(whole.SerializeToString())


def _move_weights(model: WeightlessProto, data_file: IO[bytes]) -> None:
    model.point_at_weights()
    for tensor in model.tensors():
        if model.weights_folder is None or tensor.data_location != tensor.EXTERNAL:
            continue
        place = {entry.key: entry for entry in tensor.external_data}
        file = SourceFile(model.weights_folder / place["location"].value)
        span = Span(file, int(place["offset"].value), int(place["length"].value))
        data_file.write(bytes(-data_file.tell() % _ALIGNMENT))
        place["location"].value, place["offset"].value = Path(data_file.name).name, str(data_file.tell())
        data_file.writelines(span.chunks())


def _at_opset(model: WeightlessProto, opset: int) -> onnx.ModelProto:
    """Without local functions, whose names may clash too, and without inputs that are only weights."""
    proto, own = model.proto, model.opset
    try:
        if proto.functions:
            proto = onnx.inliner.inline_local_functions(proto, convert_version=True)
        if own and any(_has_changed(node, own, opset) for node in all_nodes(proto.graph.node)):
            proto = onnx.version_converter.convert_version(proto, opset)
    except Exception as error:  # onnx raises many kinds from its C++
        reason = str(error).strip().rpartition("\n")[2].rpartition("failed: ")[2]
        raise CannotRun(
            f"onnx cannot bring a model from opset {own} to {opset} ({reason}). {CONVERT_FIRST.format(opset)}",
            unsupported=True,
        ) from None
    if model.proto.ir_version < 4:
        weights = {tensor.name for tensor in proto.graph.initializer}
        _keep_only(proto.graph.input, [info for info in proto.graph.input if info.name not in weights])
    proto.ir_version = max(proto.ir_version, 4)
    return proto


def _has_changed(node: onnx.NodeProto, own: int, opset: int) -> bool:
    if not is_standard(node) or not onnx.defs.has(node.op_type, opset):
        return False
    return onnx.defs.get_schema(node.op_type, opset).since_version > own


def _give_final_names(
    first: onnx.GraphProto, heads: Sequence[onnx.GraphProto], junctions: Sequence[Junction]
) -> list[dict[str, str]]:
    """From the last model back, so that each is renamed once. For each head, what feeds its inputs, in those names."""
    later: dict[str, str] = {}  # what the joins that follow make of a name
    feeds = []
    for head, junction in zip(reversed(heads), reversed(junctions), strict=True):
        own = _rename(head, junction.own_names, later)
        later |= {old: later.get(new, new) for old, new in junction.earlier_names.items()}
        feeds.append({own.get(name, name): later.get(port, port) for name, port in junction.connections.items()})
    _rename(first, {}, later)
    return feeds[::-1]


def _rename(graph: onnx.GraphProto, now: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    nodes = list(all_nodes(graph.node))
    at_join = {name: now.get(name, name) for name in (*tensor_names(graph), *(node.name for node in nodes))}
    names = {old: later.get(new, new) for old, new in at_join.items() if new != old or new in later}
    rename_tensors(graph, names)
    for node in nodes:
        node.name = names.get(node.name, node.name)
    return names


def _fix_sizes(graph: onnx.GraphProto, junction: Junction) -> None:
    for info in graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if (info.name, axis) in junction.fixed_sizes:
                dim.dim_value = junction.fixed_sizes[info.name, axis]


def _append(whole: onnx.ModelProto, head: onnx.ModelProto, feeds: Mapping[str, str]) -> None:
    graph, added = whole.graph, head.graph
    _forget_dim_names(added)
    _keep_only(graph.output, [info for info in graph.output if info.name not in feeds.values()])
    _keep_only(added.input, [info for info in added.input if info.name not in feeds])
    _keep_only(added.initializer, [tensor for tensor in added.initializer if tensor.name not in feeds])
    _keep_only(added.value_info, [info for info in added.value_info if info.name not in feeds])
    passed_on = [info.name for info in added.output if info.name in feeds]
    graph.node.extend(onnx.helper.make_node("Identity", [feeds[name]], [name]) for name in dict.fromkeys(passed_on))
    rename_tensors(added, {name: port for name, port in feeds.items() if name not in passed_on})
    for field in ("node", "input", "output", "initializer", "sparse_initializer", "value_info"):
        getattr(graph, field).extend(getattr(added, field))

    versions: dict[str, int] = {}
    for entry in (*whole.opset_import, *head.opset_import):
        domain = "" if entry.domain == "ai.onnx" else entry.domain
        versions[domain] = max(entry.version, versions.get(domain, 0))
    _keep_only(whole.opset_import, [onnx.helper.make_opsetid(*entry) for entry in ({"": 13} | versions).items()])
    whole.ir_version = max(whole.ir_version, head.ir_version)


def _separate_other_names(
    graph: onnx.GraphProto, added: onnx.GraphProto, taken_tensors: set[str], taken_nodes: set[str]
) -> None:
    """The compiler saw no clash with what it dropped or inlined while reading, or what onnx's converter named.

    The two sets have the names of `graph`, and gain those of `added`.
    """
    own = tensor_names(added)
    ports = {info.name for info in (*added.input, *added.output)}
    unique = UniqueNames([*taken_tensors, *own])
    clashes = {name: unique.claim(f"{name}/apart") for name in sorted(own & taken_tensors)}
    if displaced := {name: new for name, new in clashes.items() if name in ports}:
        rename_tensors(graph, displaced)
    rename_tensors(added, {name: new for name, new in clashes.items() if name not in ports})
    for node in added.node:
        if node.name in taken_nodes:
            node.name = ""
    taken_tensors.update(own, clashes.values())
    taken_nodes.update(node.name for node in added.node)


def _forget_dim_names(graph: onnx.GraphProto) -> None:
    """The runtime takes dims of one name to be equal, and would share buffers between the models by that."""
    for scope in all_graphs(graph):
        for info in (*scope.value_info, *scope.output):
            for dim in info.type.tensor_type.shape.dim:
                dim.ClearField("dim_param")


def _keep_only(field: Any, entries: Sequence[Any]) -> None:
    copies = copy.deepcopy(entries)
    del field[:]
    field.extend(copies)
