"""A second model with the same ops, to edit while the first stays as it is."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from mo.graph.graph import Graph
from mo.graph.model import Model
from mo.graph.nodes import Data


def copied(model: Model) -> tuple[Model, dict[Any, Any]]:
    """The copy, and the twin in it of each op and data node. They share their tensors, and what is known of dims."""
    twin, twins = Model(), dict[Any, Any]()
    twin.opsets, twin.read_at, twin.facts = dict(model.opsets), dict(model.read_at), copy.copy(model.facts)
    twin.header, twin.files, twin.definitions = model.header, model.files, model.definitions
    twin.source_nodes, twin.facts.conclusions = model.source_nodes, {}
    twin.new_outputs, twin.lost_outputs = model.new_outputs.copy(), list(model.lost_outputs)
    twin.renamed_outputs = dict(model.renamed_outputs)
    twin.single_token_steps = list(model.single_token_steps)
    _fill(twin.graph, model.graph, twins)
    twin.touched.clear()
    return twin, twins


def copy_body(body: Graph, twins: dict[Any, Any]) -> Graph:
    """For another op of the same model. `twins` has what stands for each outer value that it reads."""
    return _fill(Graph(body.model), body, twins)


def _fill(new: Graph, old: Graph, twins: dict[Any, Any]) -> Graph:
    def twin_of(data: Data) -> Data | None:
        if data and data not in twins:  # a constant
            twins[data] = replace(data, _users={})
        return twins.get(data)

    new.header = old.header
    twins.update((data, replace(data, graph=new, _users={})) for data in old.inputs)
    new.inputs = [twins[data] for data in old.inputs]
    for op in old.ops:
        attrs = {k: _fill(Graph(new.model), x, twins) if isinstance(x, Graph) else x for k, x in op.attrs.items()}
        made = twins[op] = new.add_op(op.type, list(map(twin_of, op.inputs)), attrs, name=op.name, sources=op.sources)
        made.schema, made.extras = op.schema, op.extras
        made.outputs = tuple(replace(data, graph=new, producer=made, _users={}) for data in op.outputs)
        twins.update(zip(op.outputs, made.outputs, strict=True))
    for end in old.outputs:
        twins[end] = new.add_output(twin_of(end.data) or end.data, end.port)
    return new
