"""Evaluating one op on tensors: inferring its results first, so that nothing huge is ever allocated."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mo.errors import MoError, ShapeError
from mo.graph import ABSENT, Data, DType, Op, Tensor, dims, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.ops import onnx_inference
from mo.ops.families.generators import is_random
from mo.ops.inference import infer_op
from mo.ops.operands import MOST_NEW_ELEMENTS, Unknown, require, result_shape
from mo.ops.record import Trait, has_trait, record_of

Value: TypeAlias = "Tensor | tuple[Tensor, ...]"
"""A tensor, or a sequence of them."""

_HALVES = (dtypes.FLOAT16, dtypes.BFLOAT16)


def evaluate(op: Op, operands: Sequence[Value | None]) -> list[Value]:
    """The results of `op` on these operands instead of its own. Raises `Unknown` if they are best left to run time."""
    if (evaluator := record_of(op).evaluate) is None or is_random(op):
        raise Unknown
    bound = _bound(op, operands)
    if (has_trait(op, Trait.RESHAPE) or op.type == "Identity") and isinstance(x := operands[0], Tensor):
        require(math.prod(result_shape(bound)) == x.size and min(result_shape(bound), default=0) >= 0)
        return [x.reshaped(result_shape(bound))]
    is_extension = op.type in op.graph.model.definitions
    _require_affordable(bound, operands, is_extension)
    if all(data.dtype and 0 in (dims.static(data.shape) or ()) for data in bound.outputs):
        return [Tensor.of(np.empty(result_shape(bound, at)), data.dtype) for at, data in enumerate(bound.outputs)]
    unrounded = not has_trait(op, Trait.TYPE_BOUND) and bound.output.dtype in _HALVES
    as_stored = is_extension or has_trait(op, Trait.TYPE_BOUND)
    as_stored |= has_trait(op, Trait.MOVES_DATA) and not any(isinstance(x, Tensor) and x.unrounded for x in operands)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = evaluator(bound, *(_arrays(x, as_stored, unrounded) for x in operands))
            results = found if isinstance(found, list) or (is_extension and isinstance(found, tuple)) else [found]
            require(len(results) >= len(bound.outputs) and found is not None)
            return [_result(value, data) for value, data in zip(results, bound.outputs, strict=False)]
    except MemoryError as error:
        raise Unknown from error
    except (ShapeError, *onnx_inference.SYMPTOMS) as error:
        if is_extension or not (isinstance(error, ShapeError) or onnx_inference.refuses(bound)):
            raise
        raise Unknown from error


def _bound(op: Op, operands: Sequence[Value | None]) -> Op:
    """A copy of `op`, outside the graph, that reads `operands` and has been inferred from them."""
    bound = Op(op.type, op.name, op.graph, op.sources)
    bound.attrs, bound.schema = op.attrs, op.schema
    bound.inputs = tuple(
        constant(x) if isinstance(x, Tensor) else ABSENT if x is None else own
        for x, own in zip(operands, op.inputs, strict=True)
    )
    bound.outputs = tuple(Data(data.name, op.graph, bound) for data in op.outputs)
    try:
        infer_op(bound)
    except MoError as error:
        raise Unknown from error
    finally:
        op.graph.model.touched.pop(bound, None)
    return bound


def element_count(value: Value | None) -> int:
    return 0 if value is None else value.size if isinstance(value, Tensor) else sum(x.size + 1 for x in value)


def _require_affordable(bound: Op, operands: Sequence[Value | None], is_extension: bool) -> None:
    room = sum(map(element_count, set(operands))) + MOST_NEW_ELEMENTS
    for data in bound.outputs:
        if (shape := dims.static(data.shape)) is not None:
            require(min(shape, default=0) >= 0 and math.prod(size or 1 for size in shape) <= room)
        else:
            has_sequence = data.container is not None or any(isinstance(x, tuple) for x in operands)
            require(is_extension or has_sequence or has_trait(bound, Trait.SIZED_BY_VALUES))


def _arrays(value: Value | None, as_stored: bool, unrounded: bool) -> Any:
    if not isinstance(value, Tensor):
        return value and tuple(x.array for x in value)
    if value.dtype not in _HALVES or as_stored:
        return value.array
    return value.unrounded.array if unrounded and value.unrounded else value.array.astype(np.float32)


def _result(value: Any, data: Data) -> Value:
    if isinstance(value, tuple):
        element = data.container.sequence_type.elem_type.tensor_type.elem_type if data.container else 0
        return tuple(_tensor(array, dtypes.from_code(element) if element else None) for array in value)
    array = np.asarray(value, object if data.dtype is dtypes.STRING else None)
    if data.shape is not None:
        require(len(data.shape) == array.ndim)
        require(all(dims.equal(a, b) is not False for a, b in zip(data.shape, array.shape, strict=True)))
    return _tensor(array, data.dtype)


def _tensor(array: Array, dtype: DType | None) -> Tensor:
    if isinstance(whole := array.base, np.ndarray) and whole.nbytes > 2 * array.nbytes:
        array = array.copy()  # or a slice would keep a whole weight in memory
    tensor = Tensor.of(array, dtype)
    if dtype in _HALVES and array.dtype in (np.float32, np.float64) and (array.astype(dtype.numpy) != array).any():
        tensor.unrounded = Tensor.of(array, dtypes.FLOAT32)
    return tensor
