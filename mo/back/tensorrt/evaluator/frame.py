"""Where values live during a run: one frame for the network, and one for each loop iteration in progress."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeVar

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, NetworkLoop, NetworkTensor, Use

T = TypeVar("T")

# A computation that pauses at each layer whose result it lacks. The engine runs that layer in the frame given and then
# resumes it, so the depth of the network never becomes the depth of Python's stack.
Steps = Generator[tuple["ValueScope", NetworkLayer], None, T]


@dataclass(eq=False, slots=True)
class ValueScope:
    parent: ValueScope | None = None
    loop: NetworkLoop | None = None
    iteration: int = 0
    trip_count: int | None = None
    borrowed: set[Use] = field(default_factory=set)  # uses of outer values, which last until the loop ends
    shapes_only: bool = False  # in a loop that ran no iteration, whose empty outputs still need a shape
    values: dict[NetworkTensor, Array] = field(default_factory=dict)
    unserved: dict[NetworkTensor, set[Use]] = field(default_factory=dict)

    def home(self, tensor: NetworkTensor) -> ValueScope:
        """The frame of the innermost loop that changes `tensor`, so that nothing invariant is computed twice."""
        frame = self
        while frame.parent is not None and frame.loop not in tensor.loops:
            frame = frame.parent
        return frame

    def store(self, tensor: NetworkTensor, value: Array) -> None:
        if tensor.uses or tensor.is_output:
            self.values[tensor] = value
            self.unserved[tensor] = set(tensor.uses)

    def read(self, layer: NetworkLayer, index: int) -> Steps[Array]:
        """The value of one of a layer's inputs."""
        tensor = layer.input(index)
        home = self.home(tensor)
        if home.parent is None and tensor.loops:
            raise CannotEvaluate(f"'{tensor.name}' leaves its loop other than by a loop output")
        if tensor not in home.values:
            assert tensor.producer is not None
            yield home, tensor.producer
        value = home.values[tensor]
        self.release((layer, index))
        return value

    def release(self, use: Use) -> None:
        """Note that a use is over, and free the value after its last."""
        tensor = use[0].input(use[1])
        if tensor not in self.unserved:
            self.borrowed.add(use)
            return
        self.unserved[tensor].discard(use)
        if not self.unserved[tensor] and not tensor.is_output:
            self.values.pop(tensor, None)
