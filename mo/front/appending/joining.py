"""Moving the ops of an appended model, the head, into the model before it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mo.errors import MoError, UsageError
from mo.front.appending.naming import NameIndex
from mo.front.interface.ports import forget_output_sizes
from mo.graph import Data, Dim, Graph, Model, Op, dims, schemas
from mo.ops.inference import infer_op
from mo.options.appending import Appended
from mo.options.recording import RANGES_KEY
from mo.transform.context import Junction


def join(model: Model, names: NameIndex, head: Model, appended: Appended, connections: dict[str, str]) -> Junction:
    """`head` is used up. The outputs that feed it stop being outputs, and its own follow the others."""
    graph = model.graph
    ports = {data.name: data for data in graph.inputs} | {end.name: end.data for end in graph.outputs}
    feeds = {data: ports[connections[data.name]] for data in head.graph.inputs if data.name in connections}
    used = [end for end in graph.outputs if end.name in connections.values()]
    opsets = {each.opsets[""] for each in (model, head) if "" in each.opsets}
    junction = Junction(appended, connections, max(opsets) if len(opsets) > 1 else None)
    _fix_sizes(graph, feeds, junction)
    names.take_in(head, junction)
    _merge_opsets(model, head, appended)
    _merge_records(model, head, junction)
    moved = list(head.graph.walk())
    _move_ops(model, head, feeds)
    for end in used:
        graph.remove_output(end)
    _infer_again(list(graph.walk()) if junction.fixed_sizes else moved)
    return junction


def _infer_again(ops: list[Op]) -> None:
    for op in ops:
        for data in op.outputs:
            data.dtype = data.shape = data.symbolic = None
        infer_op(op, lenient=True)


def _fix_sizes(graph: Graph, feeds: Mapping[Data, Data], junction: Junction) -> None:
    """Where the head takes only one size, so does the whole: its ops may rely on that."""
    needs: dict[tuple[Dim, int], tuple[Data, int]] = {}
    for taker, given in feeds.items():
        for axis, (size, needed) in enumerate(zip(given.shape or (), taker.shape or (), strict=False)):
            if isinstance(needed, int) and not isinstance(size, int):
                needs.setdefault((size, needed), (taker, axis))
    origins = {size: _origins(graph, size) for size, _ in needs}
    for (size, needed), (taker, axis) in needs.items():
        start = f"{junction.appended.label} takes only {needed} on axis {axis} of '{taker.name}'"
        if not origins[size]:
            fed = dims.show(feeds[taker].shape)
            junction.size_warnings.append(f"{start}, but is fed {fed}: the result is right only where those agree")
        for data, at in origins[size]:
            assert data.port is not None and data.shape is not None
            if (data.name, at) not in junction.fixed_sizes:
                graph.declare_input(data, replace(data.port, shape=(*data.shape[:at], needed, *data.shape[at + 1 :])))
                junction.fixed_sizes[data.name, at] = needed
                junction.size_warnings.append(f"{start}, so axis {at} of input '{data.name}' is now fixed at that")
            elif data.shape[at] != needed:
                raise UsageError(
                    f"--append: {start}, but another of its inputs fixes that size at {data.shape[at]}\n"
                    "  First compile one of the two models to suit the other, with --input."
                )


def _origins(graph: Graph, size: Dim) -> list[tuple[Data, int]]:
    """The inputs' axes that have this size, or whose dims of one name broadcast to it, as ids and their mask do."""
    sizes = {size}
    if dims.as_symbol(dims.merged_by_name(size)):
        sizes.update(map(dims.from_atom, dims.symbols(size)))
    return [(data, at) for data in graph.inputs for at, own in enumerate(data.shape or ()) if own in sizes]


def _merge_opsets(model: Model, head: Model, appended: Appended) -> None:
    """The newer of each. Standard ops were lifted as they were read, and any other must mean the same in both."""
    merged = model.opsets | {domain: max(own, model.opsets.get(domain, 0)) for domain, own in head.opsets.items()}
    for part in (model, head):
        if all(version == merged[domain] for domain, version in part.opsets.items() if domain):
            continue
        for op in part.graph.walk():
            if not op.domain or part.opsets.get(op.domain) in (None, merged.get(op.domain)):
                continue
            newer = schemas.schema(op.type.rpartition("::")[2], merged[op.domain], op.domain)
            if op.schema is None or newer is None or newer.since != op.schema.since:
                raise MoError(
                    f"{appended.label} imports version {head.opsets[op.domain]} of '{op.domain}' and the model before "
                    f"it version {model.opsets[op.domain]}, in which {op} may differ\n  Export both with one version."
                )
    model.opsets = merged
    model.read_at |= {op_type: max(own, model.read_at.get(op_type, 0)) for op_type, own in head.read_at.items()}


def _merge_records(model: Model, head: Model, junction: Junction) -> None:
    """The head's metadata, such as its labels, is kept unless the key is taken. What mo recorded of it is not."""
    model.header.ir_version = max(model.header.ir_version, head.header.ir_version)
    taken = {entry.key for entry in model.header.metadata_props}
    for entry in head.header.metadata_props:
        if entry.key == RANGES_KEY:
            junction.warnings.append(f"{junction.appended.label} is right only for these sizes: {entry.value}")
        elif entry.key not in taken and not str(entry.key).startswith("mo."):
            model.header.metadata_props.append(entry)
    model.files = [*model.files, *head.files]
    model.named_constants |= head.named_constants
    model.source_nodes += head.source_nodes
    model.source_tensors |= head.source_tensors


def _move_ops(model: Model, head: Model, feeds: Mapping[Data, Data]) -> None:
    graph = model.graph
    forget_output_sizes(head.graph, names_too=True)  # the names of its dims may mean others here
    ops = head.graph.ops
    for scope in list(head.graph.scopes()):
        scope.model = model
    model.op_types |= head.op_types
    model.use_count += head.use_count
    model.touched |= head.touched
    for op in ops:
        graph.adopt(op)
    for data in head.graph.inputs:
        if data in feeds:
            graph.replace_uses(data, feeds[data])
        else:
            data.graph = graph
            graph.inputs.append(data)
    for end in head.graph.outputs:
        end.graph = graph
        graph.outputs.append(end)
