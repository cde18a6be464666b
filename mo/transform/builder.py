"""Making ops, and putting them in the place of others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from mo.errors import MoError, did_you_mean
from mo.graph import Data, Dim, DType, Graph, Op, Port, Shape, Tensor, dims, dtypes, schemas
from mo.graph.graph import constant
from mo.graph.nodes import merged_sources
from mo.ops.inference import infer_graph, infer_op
from mo.ops.operands import Unknown
from mo.transform import sizes
from mo.transform.patterns import Pattern

if TYPE_CHECKING:
    from mo.transform.context import Context


class Builder:
    """`build.Add(x, 1)` makes an op, infers it and returns its result.

    An operand may be a data node, None for one left out, or numbers, which take the type that the op ties them to.
    """

    __slots__ = ("context", "edited_in_place", "graph", "made", "name", "originals", "replaced", "sources")

    def __init__(self, context: Context, graph: Graph, name: str, sources: tuple[str, ...]) -> None:
        self.context = context
        self.graph = graph
        self.name = name  # the new ops' names start with it
        self.sources = sources  # the source model's nodes that they stand for
        self.made: dict[Op, None] = {}
        self.originals: dict[Op, Op] = {}  # for each op of `stand_in`, the one that it stands for
        self.replaced: list[Data] = []
        self.edited_in_place = False  # set by a rule that changed its op through `graph`, as one with bodies must be

    def __getattr__(self, op_type: str) -> Callable[..., Data]:
        if schemas.schema(op_type) is None:
            known = [native.name for native in onnx.defs.get_all_schemas()]
            raise AttributeError(f"ONNX has no op '{op_type}'.{did_you_mean(op_type, known)}")
        return functools.partial(self.op, op_type)

    def op(self, op_type: str, /, *operands: Any, **attributes: Any) -> Data:
        """An op of any type, such as "com.example::Custom", that has one result."""
        return self.op_with_outputs(op_type, 1, *operands, **attributes)[0]

    def op_with_outputs(self, op_type: str, count: int, /, *operands: Any, **attributes: Any) -> tuple[Data, ...]:
        schema = schemas.schema(op_type)
        inputs = [self._operand(schema, operands, index) for index in range(len(operands))]
        name = f"{self.name[:200]}/{op_type.rpartition('::')[2]}"
        op = self.graph.add_op(op_type, inputs, attributes, name=name, sources=self.sources, outputs=count)
        self.made[op] = None
        infer_op(op)
        return op.outputs

    def copy(self, op: Op, inputs: Sequence[Any] | None = None, /, **changes: Any) -> tuple[Data, ...]:
        """The results of an op like `op`, with other inputs or attributes. An attribute set to None is left out."""
        if op.bodies:
            raise TypeError(
                f"build.copy takes no op with bodies, such as this {op.type}. Rewrite the ops in its bodies."
            )
        operands = op.inputs if inputs is None else inputs
        return self.op_with_outputs(op.type, len(op.outputs), *operands, **(op.attrs | changes))

    def stand_in(self, op: Op, inputs: Sequence[Any]) -> Data:
        """A `copy` that keeps the name and the source nodes of `op`, so that flags which name it still find it."""
        (result,) = self.copy(op, inputs)
        assert result.producer is not None
        self.originals[result.producer] = op
        return result

    def constant(self, value: Any, dtype: dtypes.DTypeLike | None = None) -> Data:
        """With no `dtype`, an array keeps its own, and Python's numbers become int64 or float32."""
        if not isinstance(value, Tensor):
            array = np.asarray(value)
            if dtype is None and not isinstance(value, np.ndarray | np.generic) and array.dtype.kind in "fi":
                dtype = dtypes.FLOAT32 if array.dtype.kind == "f" and array.size else dtypes.INT64
            value = Tensor.of(array, None if dtype is None else dtypes.of(dtype))
        return constant(value, f"{self.name[:200]}/constant")

    def reshape(self, data: Data, shape: Sequence[Dim], near: Sequence[Data] = ()) -> Data:
        """`data` in `shape`, whose dims may be symbolic. `near` are more tensors whose shapes hold those dims."""
        if data.shape == (shape := tuple(shape)):
            return data
        if data.tensor is not None and (fixed := dims.static(shape)) is not None:
            return self.constant(data.tensor.reshaped(fixed))
        if (result := sizes.reshape_by_constants(self, data, shape)) is None:
            target = self.sizes(shape, [data, *near])
            result = self.Reshape(data, target, allowzero=1 if sizes.zero_would_copy(data.shape, shape) else None)
        result.shape = shape
        return result

    def sizes(self, values: Sequence[Dim], near: Sequence[Data] = ()) -> Data:
        """An int64 vector of dims, computed at run time from the shapes of `near` or of the model's inputs."""
        return sizes.DimMaterializer([*near, *self.graph.model.graph.inputs]).vector(self, tuple(values))

    def scalar(self, size: Dim, near: Sequence[Data] = ()) -> Data:
        """One dim as an int64 of rank 0."""
        if isinstance(size, int):
            return self.constant(size)
        return self.Squeeze(self.sizes([size], near), [0])

    def cast(self, data: Data, to: dtypes.DTypeLike) -> Data:
        """A Cast, unless `data` has that type already."""
        wanted = dtypes.of(to)
        if data.dtype is wanted:
            return data
        return self.Cast(data, to=wanted)

    def split(self, data: Data, sizes: Sequence[int], axis: int) -> tuple[Data, ...]:
        """The parts of these sizes along an axis."""
        return self.op_with_outputs("Split", len(sizes), data, list(sizes), axis=axis)

    def add_bias(self, data: Data, bias: Data | None) -> Data:
        """An Add, unless the optional `bias` is left out."""
        if bias is None:
            return data
        return self.Add(data, bias)

    def _operand(self, schema: schemas.Schema | None, operands: Sequence[Any], index: int) -> Data | None:
        value = operands[index]
        if value is None or isinstance(value, Data):
            return value
        if isinstance(value, Pattern | Op):
            raise MoError(f"an operand is a tensor or numbers, and not {value}\n  Write match[part], or op.output.")
        if schema is None or isinstance(value, Tensor):
            return self.constant(value)
        variable = schema.input_variable(index)
        tied = (
            x.dtype for at, x in enumerate(operands) if isinstance(x, Data) and schema.input_variable(at) == variable
        )
        return self.constant(value, next(filter(None, tied), None))

    def replace(self, old: Data, new: Data, changes_shape: bool = False) -> None:
        """Have the readers of `old` read `new`, except the ops made here. A rule may also just return `new`."""
        if new is old:
            return
        if not changes_shape:
            _check_same_type(old, new)
        if new.producer in self.made or (new.tensor is not None and not new.user_count):
            if old.producer is not None:  # an input keeps its name
                new.name = old.name or new.name
            if new.producer is not None and not changes_shape:
                new.producer.name = old.producer.name if old.producer else new.producer.name
                _inherit_type(old, new)
                if _is_opaque(new.producer):
                    new.port = Port(new.name, new.dtype, new.shape)  # which outlasts the next inference
        if changes_shape and _types_differ(old.dtype, old.shape, new):
            self.graph.model.new_outputs.update(end.name for end in self.graph.model.graph.outputs if end.data is old)
        self.graph.replace_uses(old, new, sparing=self.made)
        self.replaced.append(old)

    def replace_made(self, op: Op, parts: Sequence[Data | None], results: Sequence[Data | None]) -> list[Data | None]:
        """Put `parts` in the place of the results of an op that was made here. Return `results` with them in it."""
        new = {old: part for old, part in zip(op.outputs, parts, strict=False) if part is not None}
        for old, part in new.items():
            self.graph.replace_uses(old, part)
        return [data and new.get(data, data) for data in results]

    def finish(self) -> None:
        """Remove what is no longer read, and credit the new ops with the source nodes of the old."""
        removed = self.graph.remove_unused([*self.made, *(data.producer for data in self.replaced)])
        inherited = [name for op in removed if op not in self.made for name in op.sources]
        if inherited:
            sources = merged_sources([*self.sources, *inherited])
            for op in self.made:
                op.sources = sources
        for op, original in self.originals.items():
            op.name = original.name
            op.sources = original.sources

    def infer_changes(self) -> None:
        """After a replacement that may have changed a shape or type, find how far that reaches."""
        model = self.graph.model
        before = [(end, end.data.dtype, end.data.shape) for end in model.graph.outputs]
        infer_graph(model.graph)
        model.new_outputs.update(end.name for end, dtype, shape in before if _types_differ(dtype, shape, end.data))


def known_dtype(data: Data) -> DType:
    """The element type of a tensor. If that is not known it raises `Unknown`, and so the rule declines."""
    if data.dtype is None:
        raise Unknown
    return data.dtype


def _is_opaque(op: Op) -> bool:
    return op.schema is None and op.domain != schemas.INTERNAL and op.type not in op.graph.model.definitions


def _types_differ(dtype: DType | None, shape: Shape | None, new: Data) -> bool:
    if dtype is not None and new.dtype is not None and dtype is not new.dtype:
        return True
    if shape == new.shape or shape is None or new.shape is None:
        return False
    return len(shape) != new.rank or any(dims.equal(a, b) is False for a, b in zip(shape, new.shape, strict=True))


def _check_same_type(old: Data, new: Data) -> None:
    if _types_differ(old.dtype, old.shape, new):
        raise MoError(
            f"the replacement for {old} is a {new.dtype}{dims.show(new.shape)}\n"
            "  If that is meant, give the rule changes_shape=True."
        )


def _inherit_type(old: Data, new: Data) -> None:
    """They are the same tensor, so what was known of the old one holds. Keeping its dims spares its readers a visit."""
    new.dtype, new.container = new.dtype or old.dtype, new.container or old.container
    if new.shape is None:
        new.shape = old.shape
    elif old.shape is not None:
        new.shape = tuple(b if isinstance(b, int) else a for a, b in zip(old.shape, new.shape, strict=True))
    if new.symbolic is None:
        new.symbolic = old.symbolic
