"""Write one op as one node of a target opset. An op that needs more than that is lowered first, by rules."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx

from mo.graph import Data, Op, Tensor, dims, dtypes, schemas
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.history.changes import IMPLIED, LEGACY, MOVES, NEGATIVE_AXES_SINCE, NEW_CHOICES, OLDEST_OPSET, RENAMED_MODES
from mo.ops.history.node import Node
from mo.ops.table import OpTable

_spell: OpTable[Callable[[Op, Node, int], None]] = OpTable("spell")
"""What the tables of `changes` cannot say. An entry edits the node, or raises `Inexpressible`."""

_MIXED_TYPES = ("If", "Loop", "Scan", "SequenceMap")  # one type variable stands for operands of any types


class Inexpressible(Exception):
    """No single node of the opset means the same. The message completes "... because"."""


def spell(op: Op, opset: int) -> Node:
    node = Node.of(op)
    if op.type.startswith(LEGACY):
        return _legacy(op, node, opset)
    if special := _spell.built_in.get(op.type):
        special(op, node, opset)
    if "::" in node.type:
        if node.type.startswith(f"{schemas.INTERNAL}::"):
            raise Inexpressible("ONNX has no such op")
        return node
    target = schemas.schema(node.type, opset)
    if target is None:
        if op.schema is None:
            return node  # a runtime's own op in ONNX's domain
        raise Inexpressible(f"it has no {node.type}")
    if opset < OLDEST_OPSET and target.since != getattr(schemas.schema(node.type, OLDEST_OPSET), "since", 0):
        raise Inexpressible(f"its {node.type} is of an older form than mo writes")
    _apply_tables(node, opset)
    if opset < NEGATIVE_AXES_SINCE:
        _count_axes_from_front(node)
    _fit_attributes(op, node, target)
    _check_operands(node, target)
    return node


def is_expressible(op: Op, opset: int) -> bool:
    try:
        spell(op, opset)
    except Inexpressible:
        return False
    return True


def lowest_opset_to_copy(data: Data) -> int:
    """From which opset on Identity takes this value."""
    for opset in range(1, schemas.NEWEST_OPSET + 1):
        identity = schemas.schema("Identity", opset)
        if identity and _type_name(data) in (None, *identity.allowed[identity.inputs[0]]):
            return opset
    return 1  # no Identity takes a map, so there is nothing better to write


def _source_opset(op: Op) -> int:
    return op.graph.model.opsets.get("", 0)


def _legacy(op: Op, node: Node, opset: int) -> Node:
    since, node.type = node.type.removeprefix(LEGACY).split("::")
    target = schemas.schema(node.type, opset)
    if target is None or target.since != int(since) or (target.native.deprecated and opset != _source_opset(op)):
        raise Inexpressible(f"this form of {node.type} has no exact counterpart outside opset {since}")
    return node


def _known(data: Data) -> Array | None:
    """The value of a constant, or of a tensor whose elements inference has found."""
    if data.tensor is None and data.symbolic is not None and dims.static(tuple(data.symbolic.flat)) is not None:
        return np.array(data.symbolic.tolist())
    return data.value


def _apply_tables(node: Node, opset: int) -> None:
    for move in MOVES.get(node.type, ()):
        if opset < move.since and (data := node.input(move.index)) is not None:
            if (value := _known(data)) is None:
                raise Inexpressible(f"its {move.attribute} must be constant there")
            if data.dtype is dtypes.FLOAT64 and not np.array_equal(value, value.astype(np.float32), equal_nan=True):
                raise Inexpressible(f"its {move.attribute} has only 32 bits there")
            node.set_input(move.index, None)
            if move.in_vector or move.dtype is None:
                node.attrs[move.attribute] = value.item()
            elif value.size:
                is_list = value.ndim or move.attribute == "axes"
                node.attrs[move.attribute] = tuple(value.reshape(-1).tolist()) if is_list else value.item()
                node.attrs.pop("noop_with_empty_axes", None)
    since, implied = IMPLIED.get(node.type, (0, {}))
    if opset < since:
        for name, fixed in implied.items():
            if node.attrs.pop(name, None) != fixed:
                raise Inexpressible(f"its {name} is always {fixed} there")
    since, renamed = RENAMED_MODES.get(node.type, (0, {}))
    if opset < since and "mode" in node.attrs:
        node.attrs["mode"] = {new: old for old, new in renamed.items()}.get(node.attrs["mode"], node.attrs["mode"])
    since, name, choices = NEW_CHOICES.get(node.type, (0, "", ()))
    if opset < since and node.attrs.get(name) in choices:
        raise Inexpressible(f"its {name} cannot be '{node.attrs[name]}' there")


def _count_axes_from_front(node: Node) -> None:
    """Where the rank is unknown, a negative axis came from the source, and runtimes take it."""
    counted = node.outputs[0] if node.type in ("Unsqueeze", "OneHot") else node.input(0)
    if counted is None or not (rank := counted.rank):
        return
    if isinstance(axis := node.attrs.get("axis"), int) and axis < 0:
        node.attrs["axis"] = axis + rank
    if isinstance(axes := node.attrs.get("axes"), tuple):
        node.attrs["axes"] = tuple(axis % rank for axis in axes)


def _fit_attributes(op: Op, node: Node, target: schemas.Schema) -> None:
    for name in [name for name in node.attrs if name not in target.attribute_types]:
        if op.schema is not None and name not in op.schema.attribute_types and op.type == node.type:
            continue  # no opset has it, so it is for a runtime that knows it
        value = node.attrs.pop(name)
        is_default = op.schema is not None and value == op.schema.defaults.get(name)
        if not is_default and not (name == "dilations" and set(value) == {1}):
            raise Inexpressible(f"its {node.type} has no {name}")


def _check_operands(node: Node, target: schemas.Schema) -> None:
    while node.inputs and node.inputs[-1] is None:
        node.inputs.pop()
    if not target.min_inputs <= len(node.inputs) <= target.max_inputs:
        raise Inexpressible(f"its {node.type} does not take {len(node.inputs)} inputs")
    if len(node.outputs) > target.native.max_output:
        raise Inexpressible(f"its {node.type} does not have {len(node.outputs)} outputs")
    bound: dict[str, str] = {}
    for operands, variable_at in ((node.inputs, target.input_variable), (node.outputs, target.output_variable)):
        for index, data in enumerate(operands):
            if data is None or (name := _type_name(data)) is None:
                continue
            variable = variable_at(index)
            if name not in target.allowed[variable]:
                raise Inexpressible(f"its {node.type} does not take {data.dtype or name}")
            if bound.setdefault(variable, name) != name and node.type not in _MIXED_TYPES:
                raise Inexpressible(f"its {node.type} cannot mix {bound[variable]} and {name}")


def _type_name(data: Data) -> str | None:
    """The type as schemas write it, such as "seq(tensor(float))", if it is known."""

    def named(proto: onnx.TypeProto) -> str | None:
        kind = proto.WhichOneof("value")
        if kind in ("sequence_type", "optional_type"):
            inner = named(getattr(proto, kind).elem_type)
            return inner and f"{'seq' if kind == 'sequence_type' else 'optional'}({inner})"
        return f"tensor({dtypes.from_code(code)})" if (code := proto.tensor_type.elem_type) else None

    if data.container is not None:
        return named(data.container)
    return f"tensor({data.dtype})" if data.dtype else None


@_spell("mo::FlattenedSoftmax")
def _flattened_softmax(op: Op, node: Node, opset: int) -> None:
    if opset < 13:
        node.type = node.attrs.pop("function")


@_spell(*families.SOFTMAXES)
def _softmax(op: Op, node: Node, opset: int) -> None:
    if opset < 13:
        axis, x = op["axis"], op.inputs[0].shape
        if axis != -1 and (x is None or any(size != 1 for size in x[axis:][1:])):
            raise Inexpressible("it can only work on the last axes there")
        node.attrs["axis"] = axis % len(x) if x else axis


@_spell("Resize")
def _resize(op: Op, node: Node, opset: int) -> None:
    if opset >= 13:
        return
    if opset >= 11:
        for index in (1, 2):
            node.set_input(index, node.input(index) or constant(Tensor.of([], dtypes.FLOAT32)))
        return
    scales = op.input(2) or _whole_scales(op)
    is_asymmetric = op["coordinate_transformation_mode"] == "asymmetric"
    if scales is None or not is_asymmetric or op["mode"] == "cubic" or op.get("axes") or op["antialias"]:
        raise Inexpressible("it can only scale asymmetrically there")
    factors = scales.value
    shrinks = opset == 10 if factors is None else factors.min() < 1
    grows = factors is None or factors.max() > 1
    if shrinks and opset < 10:
        raise Inexpressible("it can only enlarge there")
    rounding = op["nearest_mode"]
    if op["mode"] == "nearest" and ((shrinks and rounding != "ceil") or (grows and rounding != "floor")):
        raise Inexpressible("it rounds in another way there")
    node.type = "Resize" if opset == 10 else "Upsample"
    node.inputs, node.attrs = [op.inputs[0], scales], {"mode": op["mode"]}


def _whole_scales(resize: Op) -> Data | None:
    before, after = resize.inputs[0].shape, resize.output.shape
    if before is None or after is None:
        return None
    factors = [dims.exact_divide(new, old) for old, new in zip(before, after, strict=True)]
    return constant(Tensor.of(factors, dtypes.FLOAT32)) if all(isinstance(each, int) for each in factors) else None


@_spell("GroupNormalization")
def _group_normalization(op: Op, node: Node, opset: int) -> None:
    """The form with a scale for each group is deprecated, so it is written only where it was read."""
    if not 18 <= opset < 21:
        return
    for index in (1, 2):
        value = op.inputs[index].value
        is_as_read = opset == _source_opset(op) and op.type in op.graph.model.source_types
        if not is_as_read or value is None or ((table := value.reshape(op["num_groups"], -1)) != table[:, :1]).any():
            raise Inexpressible("its GroupNormalization is deprecated")
        node.set_input(index, constant(Tensor.of(table[:, 0]), op.inputs[index].name))


@_spell("Reshape")
def _reshape(op: Op, node: Node, opset: int) -> None:
    if opset < 14 and op["allowzero"] and (target := op.inputs[1].ints or op.output.shape) is not None:
        source = op.inputs[0].shape or ()
        if all(
            size == -1 or dims.at_least(size, 1) or source[at : at + 1] == (size,) for at, size in enumerate(target)
        ):
            del node.attrs["allowzero"]


@_spell("Split")
def _split(op: Op, node: Node, opset: int) -> None:
    if opset < 18 and node.attrs.pop("num_outputs", None):
        sizes = [data.shape[op["axis"]] if data.shape else None for data in op.outputs]
        is_even = len(set(sizes)) == 1 and sizes[0] is not None
        if not is_even and all(isinstance(size, int) for size in sizes):
            node.set_input(1, constant(Tensor.of(np.array(sizes, np.int64))))
        elif not is_even and _source_opset(op) >= 18:
            raise Inexpressible("its Split cannot make a shorter last part")


@_spell("ScatterElements")
def _scatter_elements(op: Op, node: Node, opset: int) -> None:
    if opset < 11:
        node.type = "Scatter"


@_spell("DFT")
def _dft(op: Op, node: Node, opset: int) -> None:
    if opset < 20 and node.input(2) is None:
        node.attrs["axis"] = -2


@_spell("Gemm")
def _gemm(op: Op, node: Node, opset: int) -> None:
    a = op.inputs[0]
    if opset < 29 and a.rank != 2 and (a.rank or _source_opset(op) >= 29):
        raise Inexpressible("its Gemm takes only matrices")
    if opset < 11 and node.input(2) is None and a.dtype:
        node.set_input(2, constant(Tensor.of([0], a.dtype)))


@_spell("Slice")
def _slice(op: Op, node: Node, opset: int) -> None:
    if opset < 10 and (steps := node.input(4)) is not None and steps.uniform_value == 1:
        node.set_input(4, None)


@_spell("Dropout")
def _dropout(op: Op, node: Node, opset: int) -> None:
    if opset < 12 and not families.is_random(op):
        node.inputs[1:] = [ratio] if (ratio := node.input(1)) and ratio.is_constant else []
        node.attrs.pop("seed", None)
    if opset < 10 and not any(mask.user_count for mask in op.outputs[1:]):
        del node.outputs[1:]


@_spell("Cast", "CastLike")
def _cast(op: Op, node: Node, opset: int) -> None:
    if opset < 24 and (to := op.output.dtype) and not (to.is_float and to.bits <= 8):
        node.attrs.pop("saturate", None)
        node.attrs.pop("round_mode", None)


@_spell("QuantizeLinear", "DequantizeLinear")
def _quantization(op: Op, node: Node, opset: int) -> None:
    scale, result = op.inputs[1], op.output.dtype
    if opset < 13 and _source_opset(op) >= 13:
        if scale.shape not in ((), (1,)):
            raise Inexpressible(f"its {op.type} has one scale for the whole tensor")
        node.attrs.pop("axis", None)
    if op.type == "DequantizeLinear":
        if opset < 23 and result is scale.dtype:
            node.attrs.pop("output_dtype", None)
        return
    if opset < 19 and result and result.is_integer:
        node.attrs.pop("saturate", None)
    if opset < 21 and result and node.attrs.pop("output_dtype", None) and not op.input(2):
        if (sizes := dims.static(scale.shape)) is None:
            raise Inexpressible("its QuantizeLinear has no output_dtype")
        node.set_input(2, constant(Tensor.of(np.zeros(sizes), result)))


@_spell("Mod")
def _mod(op: Op, node: Node, opset: int) -> None:
    if opset < 28 <= _source_opset(op) and not op["fmod"] and (kind := op.output.dtype) and kind.is_float:
        raise Inexpressible("its Mod of floats can only truncate")


@_spell("GridSample")
def _grid_sample(op: Op, node: Node, opset: int) -> None:
    if opset < 20 <= _source_opset(op) and 4 not in (op.inputs[0].rank, op.inputs[1].rank):
        raise Inexpressible("its GridSample takes only images")


@_spell("Max", "Min", "Sum", "Mean")
def _variadic(op: Op, node: Node, opset: int) -> None:
    shapes = {data.shape for data in op.inputs}
    if opset < 8 and len({dims.static(shape) for shape in shapes} - {None}) > 1:
        raise Inexpressible(f"its {op.type} does not broadcast")
