"""What a rule needs and flags could provide: an op of a newer opset, dims that are equal, dims that are not empty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mo.graph import Data, Dim, dims, schemas
from mo.ops.operands import Unknown, shape
from mo.transform.capabilities import Capabilities


@dataclass
class Requirements:
    """Collects all that is missing at one match, where raising `Unknown` would stop at the first.

    The rule goes on as if each requirement were met, so that it still meets the obstacles that no flag removes, and
    calls `check` before it changes the graph. Use it as a context manager, so that `--explain` loses no reason.
    """

    target: Capabilities
    opset: int | None = None  # the lowest that would do, if the target's is too low
    equal_dims: list[tuple[Dim, Dim]] = field(default_factory=list)
    nonempty_dims: list[Dim] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # the first of each kind

    def require_op(self, op_type: str) -> None:
        target = self.target
        if target.has(op_type):
            return
        if target.opset is None or not target.allows(op_type):
            raise Unknown(f"the target has no {op_type}")
        newer = range(target.opset + 1, schemas.NEWEST_OPSET + 1)
        self.opset = next(opset for opset in newer if schemas.exists(op_type, opset))
        self.reasons["opset"] = f"opset {target.opset} has no {op_type}; give --opset {self.opset}"

    def require_equal(self, what: str, first: Sequence[Dim], second: Sequence[Dim]) -> None:
        """`what` names the two shapes. It raises `Unknown` at once if they cannot be equal."""
        if tuple(first) == tuple(second):
            return
        reason = f"{what} are {list(first)} and {list(second)}, which are not known to be the same"
        pairs = [(a, b) for a, b in zip(first, second, strict=False) if a != b]
        if len(first) != len(second) or any(dims.equal(a, b) is False for a, b in pairs):
            raise Unknown(reason)
        self.equal_dims += pairs
        self.reasons.setdefault("equal", f"{reason}; --dims declares dims of one name equal")

    def require_nonempty(self, why: str, tensors: Sequence[Data]) -> None:
        sizes = [size for data in tensors for size in shape(data) if not dims.at_least(size, 1)]
        if sizes:
            self.nonempty_dims += sizes
            self.reasons.setdefault("nonempty", f"{why}; ranges from 1, in --dims or --input, rule those out")

    def require_single_token_steps(self, why: str) -> None:
        self.reasons["steps"] = f"{why}; --single_token_steps rules that out, and so does a batch of 1 in --dims"

    def check(self) -> None:
        if self.reasons:
            raise UnmetRequirements(self)

    def __enter__(self) -> Requirements:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Another obstacle may only follow from dims that differ, so its reason is given together with theirs."""
        if isinstance(error, Unknown) and not isinstance(error, UnmetRequirements):
            if error.args and "equal" in self.reasons:
                raise Unknown(f"{error}. Also, {self.reasons['equal']}") from error
            if not error.args and self.reasons:
                raise Unknown(self.describe()) from error

    def describe(self) -> str:
        return ". Also, ".join(self.reasons.values())


class UnmetRequirements(Unknown):
    """Nothing but these requirements kept the rule from firing."""

    def __init__(self, requirements: Requirements) -> None:
        super().__init__(requirements.describe())
        self.requirements = requirements
