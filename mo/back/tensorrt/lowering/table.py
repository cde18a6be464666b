"""The table of lowerings. One is consulted only for an op that TensorRT cannot take as it stands."""

from __future__ import annotations

from collections.abc import Callable

from mo.graph import Op
from mo.ops.table import OpTable
from mo.transform import Builder
from mo.transform.transforms import Replacement

lowering_of: OpTable[Callable[[Op, Builder], Replacement]] = OpTable("lower_for_tensorrt")
