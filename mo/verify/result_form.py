"""The forms in which a result can be run. A target offers its own, the most faithful first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mo.measure.any_target import AnyTargetExecutable
from mo.measure.executable import Executable
from mo.measure.inputs import InputRanges
from mo.transform import Context
from mo.verify.tolerances import FP32, Precision


@dataclass(frozen=True)
class ResultForm:
    """An executable, and what it shows if it agrees with the source."""

    name: str  # as in "the engine"
    executable: Executable
    how_run: str = "run on ONNX Runtime"
    caveat: str = ""  # what agreement does not show
    doubts: tuple[str, ...] = ()  # why it may be wrong on other inputs, which leaves it only partly verified
    must_run: bool = False  # it is the very thing that the user gets, so a refusal is a fault
    is_stand_in: bool = False  # it is a step short of the result, which is then only partly verified
    input_ranges: InputRanges = field(default_factory=InputRanges)
    precision: Precision = FP32  # of its arithmetic, where that is coarser than the graph's types
    profile: int | None = None  # the one that it stands for, if an engine has several
    made_from: ResultForm | None = None  # the form before one that is no ONNX, which is checked too if it can be run

    @property
    def description(self) -> str:
        """It completes "... agrees with the source"."""
        return f"{self.name}, {self.how_run},"

    @property
    def lineage(self) -> list[ResultForm]:
        """This form and those that it was made from, such as an engine, its network and the graph."""
        if self.made_from is None:
            return [self]
        return [self, *self.made_from.lineage]


def by_profile(forms: Sequence[ResultForm]) -> list[list[ResultForm]]:
    """The forms of each of an engine's profiles. Any other result has one list."""
    profiles = sorted({form.profile for form in forms if form.profile is not None})
    return [[form for form in forms if form.profile in (index, None)] for index in profiles] or [list(forms)]


def optimized_graph(context: Context) -> ResultForm:
    return ResultForm("the optimized graph", AnyTargetExecutable(context))
