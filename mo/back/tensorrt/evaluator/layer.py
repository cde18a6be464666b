"""A network's layers and tensors as plain objects, and the registry of the kernels that evaluate them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array, round_to, widen, working_type


class CannotEvaluate(Exception):
    """The network has no result that the CPU can reproduce. The message says which layer, and why."""


@dataclass(eq=False, slots=True)
class NetworkTensor:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # as TensorRT declares it, with -1 for a dim that only the run decides
    producer: NetworkLayer | None = None
    is_output: bool = False
    uses: list[Use] = field(default_factory=list)
    loops: set[NetworkLoop] = field(default_factory=set)  # those in whose every iteration it has a new value

    def fits(self, shape: tuple[int, ...]) -> bool:
        if len(shape) != len(self.shape):
            return False
        return all(declared in (-1, size) for declared, size in zip(self.shape, shape, strict=True))

    def accept(self, result: Array) -> Array:
        """Check a layer's result against what TensorRT declares for this tensor, and round it to its type."""
        result = np.asarray(result)
        computed = np.dtype(np.float32) if result.dtype == np.float64 else result.dtype
        if computed != working_type(self.dtype) or not self.fits(result.shape):
            raise CannotEvaluate(
                f"it evaluates to {computed}{list(result.shape)}, but TensorRT declares {self.dtype}{list(self.shape)}"
            )
        return round_to(result, self.dtype)


@dataclass(eq=False, slots=True)
class NetworkLayer:
    name: str
    kind: str  # the name of its `LayerType`
    api: Any  # TensorRT's own object, which has the attributes
    inputs: list[NetworkTensor | None] = field(default_factory=list)
    outputs: list[NetworkTensor] = field(default_factory=list)
    loop: NetworkLoop | None = None  # for the boundary layers of a loop
    opaque_weights: Array | None = None

    def __str__(self) -> str:
        return f"{self.kind.lower().replace('_', ' ')} layer '{self.name}'"

    def input(self, index: int) -> NetworkTensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise CannotEvaluate(f"its input {index} is not set")
        return tensor

    def dims(self, attribute: str, override: Array | None = None) -> list[int]:
        """The integers of the tensor input that overrides an attribute, or else the attribute's own."""
        dims = self.optional_dims(attribute, override)
        if dims is None:
            raise CannotEvaluate(f"its {attribute} is not set")
        return dims

    def optional_dims(self, attribute: str, override: Array | None = None) -> list[int] | None:
        if override is not None:
            return override.reshape(-1).tolist()
        try:
            dims = getattr(self.api, attribute, None)
            return None if dims is None else list(dims)
        except (RuntimeError, ValueError):  # some attributes raise while they are not set
            return None

    def weights(self, attribute: str) -> Array:
        """The flat weights in an attribute, which are empty when they are not set."""
        weights = getattr(self.api, attribute)
        if isinstance(weights, np.ndarray):
            return widen(as_stored(weights))
        if weights is None or weights.size == 0:
            return np.empty(0, np.float32)
        raise CannotEvaluate(f"TensorRT does not hand back {weights.dtype.name} weights")


@dataclass(eq=False, slots=True)
class NetworkLoop:
    boundary: list[NetworkLayer] = field(default_factory=list)
    assertions: list[NetworkLayer] = field(default_factory=list)  # those to check in every iteration

    def layers(self, kind: str) -> list[NetworkLayer]:
        return [layer for layer in self.boundary if layer.kind == kind]


Use = tuple[NetworkLayer, int]  # a layer, and the index of one of its inputs

# A kernel takes the layer and then its inputs by position, None for one that is not set. It never changes them.
Kernel = Callable[..., Array | tuple[Array, ...]]
K = TypeVar("K", bound=Kernel)

KERNELS: dict[str, Kernel] = {}
API_CLASSES: dict[str, str] = {}


def kernel(kind: str, api_class: str) -> Callable[[K], K]:
    """Register the kernel for a `LayerType`, with the class that has its attributes. Names suit every edition."""

    def register(function: K) -> K:
        KERNELS[kind] = function
        API_CLASSES[kind] = api_class
        return function

    return register


def as_stored(vector: Array) -> Array:
    """Under NumPy 2, the bindings up to 10.15 give a vector a stride of 0, which repeats its first element."""
    return np.lib.stride_tricks.as_strided(vector, strides=(vector.itemsize,)) if vector.strides == (0,) else vector


def axes_in(mask: int, rank: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if mask >> axis & 1)


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector shaped to broadcast along one axis of a tensor."""
    return vector.reshape([vector.size if other == axis % rank else 1 for other in range(rank)])
