"""A scope of the IR, the main graph or a body, and the edit API through which every change goes."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import onnx

from mo.errors import MoError
from mo.graph import schemas
from mo.graph.attributes import normalized
from mo.graph.nodes import ABSENT, Data, Op, Output, Port
from mo.graph.tensor import LARGE, Tensor

if TYPE_CHECKING:
    import networkx as nx

    from mo.graph.model import Model

_FEW_USERS = 8  # past this, an edit does not queue a value's other readers, which would take quadratic time


def constant(tensor: Tensor, name: str = "constant") -> Data:
    """A data node with a value. It belongs to no scope, and is part of the model for as long as an op reads it."""
    return Data(name, None, dtype=tensor.dtype, shape=tensor.shape, tensor=tensor)


class Graph:
    """An op in a body reads outer values directly, so a capture is a use like any other."""

    def __init__(self, model: Model, parent: Graph | None = None) -> None:
        self.model, self.parent = model, parent
        self.owner: Op | None = None  # the If, Loop or Scan whose body this is
        self.inputs: list[Data] = []
        self.outputs: list[Output] = []
        self.header = onnx.GraphProto()  # name, doc string and metadata
        self._ops: dict[Op, None] = {}
        self._sorted: tuple[int, list[Op]] = (-1, [])

    # Reading

    @property
    def ops(self) -> list[Op]:
        """This scope's ops, each after those that it depends on. The list is yours: edits do not change it."""
        if self._sorted[0] != self.model.edits:
            self._sorted = self.model.edits, self._in_order()
        return list(self._sorted[1])

    def walk(self) -> Iterator[Op]:
        """The ops here and in every body, in order, bodies before their owner. It skips ops removed meanwhile."""
        for op in self.ops:
            for body in op.bodies:
                yield from body.walk()
            if op.is_alive:
                yield op

    def scopes(self) -> Iterator[Graph]:
        yield self
        for op in list(self._ops):
            for body in op.bodies:
                yield from body.scopes()

    def captures(self) -> list[Data]:
        """The outer values, constants aside, that this body reads."""
        inner = dict.fromkeys(self.scopes())
        readers = (op for scope in inner for op in (*scope._ops, *scope.outputs))
        return list(dict.fromkeys(x for op in readers for x in op.inputs if x.graph and x.graph not in inner))

    def nodes(self) -> list[Op | Data]:
        """The inputs, ops, results and outputs here, and the constants and outer values that they read."""
        nodes: list[Op | Data] = [*self.inputs]
        for op in (*self.ops, *self.outputs):
            nodes += (*op.reads, op, *op.outputs)
        return list(dict.fromkeys(nodes))

    def readers(self, data: Data) -> Iterator[Op]:
        """The ops here that have `data` in their `reads`, so a capture counts for the body's owner. One may repeat."""
        is_capturable = data.graph is not None and self.sees(data)
        for op in data._users:
            while is_capturable and op.graph is not self and op.graph.owner is not None:
                op = op.graph.owner
            if op.graph is self:
                yield op

    @functools.cached_property
    def networkx(self) -> nx.DiGraph[Op | Data]:
        """The `nodes`, with edges the way values flow. It is read-only, and follows every edit."""
        from mo.graph.view import view_of  # which imports this module

        return view_of(self)

    def sees(self, data: Data) -> bool:
        scope: Graph | None = self
        while scope is not None and scope is not data.graph:
            scope = scope.parent
        return scope is data.graph

    def _in_order(self) -> list[Op]:
        def needs(op: Op) -> list[Op]:
            return [x.producer for x in op.reads if x.graph is self and x.producer and x.producer not in done]

        done: dict[Op, None] = {}
        for start in self._ops:
            if start in done:
                continue
            if not needs(start):
                done[start] = None
                continue
            path = {start: needs(start)[::-1]}
            while path:
                op = next(reversed(path))
                if not path[op]:
                    done[path.popitem()[0]] = None
                elif (earlier := path[op].pop()) in path:
                    cycle = list(path)[list(path).index(earlier) :]
                    raise MoError(f"the graph has a cycle: {' needs '.join(map(str, [*cycle[:8], earlier]))}")
                elif earlier not in done:
                    path[earlier] = needs(earlier)[::-1]
        return list(done)

    # Adding

    def add_input(self, port: Port) -> Data:
        data = Data(port.name, self)
        self.declare_input(data, port)
        self.inputs.append(data)
        return data

    def declare_input(self, data: Data, port: Port) -> None:
        """Give an input another name, type or shape. The graph must be inferred again."""
        data.name, data.port, data.dtype, data.shape = port.name, port, port.dtype, port.shape
        if port.proto is not None and port.proto.type.WhichOneof("value") not in (None, "tensor_type"):
            data.container = port.proto.type
        self.model.edits += 1

    def add_output(self, data: Data, port: Port) -> Output:
        output = Output(port, self)
        self.outputs.append(output)
        self.set_inputs(output, [data])
        return output

    def add_op(
        self,
        op_type: str,
        inputs: Sequence[Data | None] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str,
        sources: tuple[str, ...],
        outputs: int | Sequence[str] = 1,
    ) -> Op:
        """`outputs` is their count or their names. The results have no types or shapes until the op is inferred."""
        op = Op(op_type, name, self, sources)
        domain, _, bare_type = op_type.rpartition("::")
        opset = self.model.opsets.get(domain, 1) if domain else schemas.NEWEST_OPSET
        op.schema = schemas.schema(bare_type, opset, domain)
        if isinstance(outputs, int):
            outputs = [f"{name}:{index}" for index in range(outputs)]
        op.outputs = tuple(Data(output, self, op) for output in outputs)
        self._ops[op] = None
        self.model.op_types.add(op_type)
        self.set_inputs(op, inputs)
        for key, value in (attrs or {}).items():
            self.set_attribute(op, key, value)
        return op

    def add_result(self, op: Op, name: str) -> Data:
        """One more, for an op that may have any number."""
        op.outputs += (Data(name, self, op),)
        self._touch(op)
        return op.outputs[-1]

    # Changing

    def set_inputs(self, op: Op, inputs: Sequence[Data | None]) -> None:
        """What loses its last reader stays in the graph until `remove_unused` takes it."""
        new = [ABSENT if data is None else data for data in inputs]
        while new and new[-1] is ABSENT and op.schema:
            new.pop()
        for data in new:
            if op not in data._users and data is not ABSENT:
                data._users[op] = None
                self.model.use_count += 1
        kept = set(new)
        for data in op.inputs:
            if data not in kept and op in data._users:
                self._unlink(data, op)
        op.inputs = tuple(new)
        self._touch(op)

    def set_input(self, op: Op, index: int, data: Data | None) -> None:
        inputs: list[Data | None] = [*op.inputs, *[None] * (index + 1 - len(op.inputs))]
        inputs[index] = data
        self.set_inputs(op, inputs)

    def set_attribute(self, op: Op, name: str, value: Any) -> None:
        """None removes the attribute."""
        if value is None:
            op.attrs.pop(name, None)
        else:
            op.attrs[name] = normalized(value)
        if isinstance(value, Graph):
            value.owner, value.parent = op, op.graph
            op.bodies = tuple(body for body in op.attrs.values() if isinstance(body, Graph))
        self._touch(op)

    def replace_uses(self, old: Data, new: Data, sparing: Container[Op] = ()) -> None:
        for user in old.users:
            if user not in sparing:
                self.set_inputs(user, [new if data is old else data for data in user.inputs])

    def set_outputs(self, outputs: Mapping[str, Data]) -> None:
        """Give the model these outputs, in this order, and remove what only the old ones needed.

        One that is new, or has another tensor than before, is taken to differ from the source on purpose. A new name
        for the tensor of an output that goes is only that.
        """
        if self.parent is not None or not outputs or not all(isinstance(x, Data) and x for x in outputs.values()):
            raise MoError("set_outputs is for the main graph, and takes a dict from names to tensors, with one or more")
        for data in self.inputs:
            if outputs.get(data.name, data) is not data:
                raise MoError(f"an output cannot be named '{data.name}', as an input is")
        old = list(self.outputs)
        ports = {(end.name, end.data): end.port for end in old}
        leaving = {end.data: end for end in old if end.name not in outputs}
        old_names = {end.name for end in old}
        for name, data in outputs.items():
            if name not in old_names and (end := leaving.pop(data, None)):
                ports[name, data] = replace(end.port, name=name)
                old_names.discard(end.name)
                self.model.note_renamed_output(end.name, name)
            self.add_output(data, ports.get((name, data)) or Port(name))
        for end in old:
            self.remove_output(end)
        self.model.new_outputs.update(name for name, data in outputs.items() if (name, data) not in ports)
        self.model.lost_outputs += [end.name for end in old if end.name in old_names and end.name not in outputs]

    def adopt(self, op: Op) -> None:
        """Move an op here from another scope."""
        del op.graph._ops[op]
        self._ops[op], op.graph = None, self
        for data in op.outputs:
            data.graph = self
        for body in op.bodies:
            body.parent = self
        self._touch(op)

    # Removing

    def remove_unused(self, candidates: Iterable[Op | None]) -> list[Op]:
        """Remove those ops whose results nobody reads, then what only they needed. Return all that went."""
        removed: list[Op] = []
        pending = [op for op in candidates if op is not None]
        while pending:
            op = pending.pop()
            if not op.is_alive or not op.outputs or op.outputs[0]._users or any(data._users for data in op.outputs):
                continue
            gone = [op]
            for body in op.bodies:
                gone += [inner for scope in body.scopes() for inner in (*scope._ops, *scope.outputs)]
            pending += [data.producer for each in gone for data in each.inputs if data.producer is not None]
            self._detach(gone)
            removed.append(op)
        return removed

    def remove_input(self, data: Data) -> None:
        assert not data._users, f"{data} is still read"
        self.inputs.remove(data)
        self.model.edits += 1

    def remove_result(self, data: Data) -> None:
        """Take one unread result from an op that may have any number."""
        op = data.producer
        assert op is not None and not data._users, f"{data} is still read"
        op.outputs = tuple(other for other in op.outputs if other is not data)
        self._touch(op)

    def remove_output(self, output: Output) -> None:
        producer = output.data.producer
        self.outputs.remove(output)
        self._detach([output])
        self.remove_unused([producer])

    def _detach(self, ops: list[Op]) -> None:
        for op in ops:
            for data in op.inputs:
                if op in data._users:
                    self._unlink(data, op)
        for op in ops:
            op.graph._ops.pop(op, None)
            op.is_alive = False
        self.model.edits += 1

    def _unlink(self, data: Data, op: Op) -> None:
        del data._users[op]
        self.model.use_count -= 1
        # Rules that want a value to themselves may now apply to its other readers.
        if len(data._users) <= _FEW_USERS and (data.tensor is None or data.tensor.nbytes > LARGE):
            for user in data._users:
                self.model.touched.setdefault(user, False)

    def _touch(self, op: Op) -> None:
        self.model.touched[op] = True
        self.model.edits += 1

    def __str__(self) -> str:
        from mo.graph.printer import listing

        return "\n".join(listing(self, "graph", {}))
