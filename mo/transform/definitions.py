"""Ops that extensions bring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from mo.errors import MoError
from mo.graph import Dim, Op
from mo.graph.dtypes import DTypeLike
from mo.graph.schemas import INTERNAL

if TYPE_CHECKING:
    from mo.transform.builder import Builder
    from mo.transform.transforms import Replacement

_Shape: TypeAlias = "tuple[Dim | None, ...]"


@dataclass(frozen=True, eq=False)
class OpDefinition:
    """What the compiler should know of an op that ONNX lacks. Assign one to a name in an extension, and it is found.

        scaled_tanh = mo.OpDefinition(
            "com.example::ScaledTanh",
            shape=lambda op: op.inputs[0].shape,
            evaluate=lambda op, x: op["gain"] * np.tanh(x),
            decompose=lambda op, build: build.Mul(build.Tanh(op.inputs[0]), op["gain"]),
            axes="elementwise",
        )

    A rule makes the op with `build.op("com.example::ScaledTanh", x, gain=2.0)`. Where an op has several results, each
    function returns a list. Any of them may raise `mo.Unknown` for a case that it does not cover.

    Attributes:
        type: "domain::Name".
        shape: The result's shape as a tuple of dims. None stands for a dim, or a whole shape, that cannot be told.
        dtype: The result's type, such as `np.int64`. By default it is the first input's.
        evaluate: The result as an array, given the op and an array for each input. It serves to fold constants.
        decompose: A rule that writes the op in standard ones, for a target that lacks it.
        tensorrt: Given the op and `net`, adds its layers and returns their ITensor. `net.network` is the network,
            `net.trt` the TensorRT module, and `net.tensor(op.inputs[0])` an input's ITensor.
        axes: What lets the op run in another layout: "elementwise" if it treats all axes alike and its inputs
            broadcast, or the names of the attributes that hold axes if, those aside, it does. By default it stays put.
    """

    type: str
    _: KW_ONLY
    shape: Callable[[Op], _Shape | list[_Shape | None] | None]
    dtype: Callable[[Op], DTypeLike | list[DTypeLike | None] | None] | None = None
    evaluate: Callable[..., Any] | None = None
    decompose: Callable[[Op, Builder], Replacement] | None = None
    tensorrt: Callable[..., Any] | None = None
    axes: Literal["elementwise"] | Sequence[str] | None = None

    def __post_init__(self) -> None:
        domain, _, name = self.type.rpartition("::")
        if domain in ("", "ai.onnx", INTERNAL) or not name:
            raise MoError(f"the op '{self.type}' needs a domain of your own, as in 'com.example::{name or 'Name'}'")
        if isinstance(self.axes, str) and self.axes != "elementwise":
            raise MoError(f"the axes of '{self.type}' are 'elementwise' or a list of attributes, as in ['{self.axes}']")
