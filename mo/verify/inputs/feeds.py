"""Values for the inputs: drawn at random to suit their roles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx

from mo.graph import DType, Graph, Shape, dims, dtypes
from mo.graph.tensor import Array
from mo.run import CannotRun, Values
from mo.verify.inputs.roles import Role, find_roles
from mo.verify.inputs.shapes import Limits, Shapes

_FEW = 16  # elements; an input this small is a setting, not a signal
_MOST_DRAWN, _MOST_COMPUTED = 2**27, 2**31  # elements in one tensor; more could exhaust the memory
_WORDS = ("1", "2", "the", "Cat", "sat down", "3")

Integers: TypeAlias = Literal["signed", "small", "counting", "one", "flattening", "binary", "zero"]
"""In the order to try them. "counting" suits axes, and "flattening" the target of a Reshape."""


@dataclass(frozen=True)
class Style:
    """A kind of random inputs."""

    low: float  # the range of floats
    high: float
    turn: int = 0  # picks among the values of switches, and seeds the rest
    integers: Integers = "signed"
    overrides: bool = False  # also feed the inputs that have defaults


class Feeds:
    def __init__(self, graph: Graph, limits: Limits) -> None:
        for data in (data for op in graph.ops for data in op.outputs):
            _require_room(f"'{data.name}'", [x for x in data.shape or () if isinstance(x, int)], _MOST_COMPUTED)
        self._roles, self._given = find_roles(graph), limits.values
        fed = [data for data in graph.inputs if not (data.port and data.port.default)]
        self.has_floats = any(x.dtype and x.dtype.is_float and not _is_setting(self._roles[x], x.shape) for x in fed)
        self.has_integers = any(data.dtype and data.dtype.is_integer for data in fed)

    def draw(self, shapes: Shapes, style: Style) -> Values:
        rng, feed = np.random.default_rng(style.turn), {}
        for data, role in self._roles.items():
            if data.container is not None:
                feed[data.name] = _container(data.container, style, rng)
            elif data.name in shapes:
                if data.dtype is None:
                    raise CannotRun(f"input '{data.name}' declares no type", unsupported=True)
                if corners := self._given.get(data.name):
                    feed[data.name] = np.array(corners[1 - style.turn % 2], data.dtype.numpy).reshape(shapes[data.name])
                else:
                    feed[data.name] = _tensor(data.dtype, shapes[data.name], role, style, rng)
            elif style.overrides and data.port and data.port.default:
                feed[data.name] = _near(data.port.default.array, role, rng)
        return feed


def _require_room(name: str, shape: Sequence[int], most: int) -> None:
    if math.prod(size or 1 for size in shape) > most:
        raise CannotRun(f"{name} would have over {most:,} elements; try --verify_inputs", unsupported=True)


def _is_setting(role: Role, shape: Shape | None) -> bool:
    sizes = dims.static(shape)
    return role.sets_sizes and sizes is not None and math.prod(sizes) <= _FEW


def _tensor(dtype: DType, shape: tuple[int, ...], role: Role, style: Style, rng: np.random.Generator) -> Array:
    _require_room("an input", shape, _MOST_DRAWN)
    size = math.prod(shape)
    landmarks = list(dict.fromkeys([1, 0] if dtype is dtypes.BOOL else role.landmarks))
    values: Any
    if dtype is dtypes.STRING:
        values = rng.choice(_WORDS, shape)
    elif size == 1 and landmarks and not role.is_index and (dtype is dtypes.BOOL or style.integers == "signed"):
        values = np.full(shape, landmarks[style.turn % len(landmarks)] if style.turn < 3 else rng.choice(landmarks))
    elif dtype is dtypes.BOOL or (role.is_mask and not role.is_index):
        values = _mask(shape, role, rng)
    elif dtype.is_integer or role.is_index:
        values = _integers(dtype, shape, role, style, rng)
    elif _is_setting(role, shape):
        values = rng.uniform(0.5, 1.5, shape) if style.integers == "signed" else np.ones(shape)
    else:
        values = rng.uniform(style.low, style.high, shape)
    return np.asarray(values).astype(dtype.numpy)


def _mask(shape: tuple[int, ...], role: Role, rng: np.random.Generator) -> Array:
    values = np.asarray(rng.random(shape) < 0.7)
    if values.ndim > 1 or (values.ndim and role.is_mask):
        values[..., :1] = True  # attention over nothing has no defined result
    return values


def _integers(dtype: DType, shape: tuple[int, ...], role: Role, style: Style, rng: np.random.Generator) -> Array:
    if style.integers in ("counting", "flattening"):
        places = np.arange(math.prod(shape)).reshape(shape)
        return places if style.integers == "counting" else np.where(places, 1, -1)
    low, high = {"signed": (1, 20), "small": (1, 3), "binary": (0, 1), "one": (1, 1), "zero": (0, 0)}[style.integers]
    if style.integers == "signed":
        if role.is_index:
            low, high = 0, int(role.table - 1) if math.isfinite(role.table) else 1
        elif role.sets_sizes:
            low, high = 2, 5
        elif dtype is dtypes.UINT8:
            high = 255
        elif dtype.kind == "int" and style.low < 0:  # never 0, since a division by it can kill the process
            return rng.integers(low, high, shape, endpoint=True) * rng.choice([-1, 1], shape)
    high = max(0, int(min(high, role.table - 1, 2 ** (dtype.bits - (dtype.kind == "int")) - 1)))
    return np.asarray(rng.integers(min(low, high), high, shape, endpoint=True))


def _near(default: Array, role: Role, rng: np.random.Generator) -> Array:
    """Another value that is likely to be valid where the default is: a variance stays positive, a shape the same."""
    if role.sets_sizes or role.is_index or default.dtype.kind not in "fib":
        return default
    if default.dtype.kind == "f":
        return np.asarray(default * rng.uniform(0.7, 1.3, default.shape) + 0.1 * (default == 0), default.dtype)
    return np.asarray(~default if default.dtype.kind == "b" else default + (default >= 0), default.dtype)


def _container(proto: onnx.TypeProto, style: Style, rng: np.random.Generator) -> Any:
    match proto.WhichOneof("value"):
        case "optional_type":
            return None if style.turn == 1 else _container(proto.optional_type.elem_type, style, rng)
        case "sequence_type":
            return [_container(proto.sequence_type.elem_type, style, rng) for _ in range(3 - style.turn % 2)]
        case "map_type":
            keys = _WORDS if proto.map_type.key_type == dtypes.STRING.code else range(4)
            return {key: float(rng.uniform(style.low, style.high)) for key in keys}
        case "tensor_type":
            tensor = proto.tensor_type
            shape = tuple(dim.dim_value or 3 for dim in tensor.shape.dim) if tensor.HasField("shape") else (2, 3)
            return _tensor(dtypes.from_code(tensor.elem_type), shape, Role(), style, rng)
    raise CannotRun(f"mo cannot make up an input that is a {proto.WhichOneof('value')}", unsupported=True)
