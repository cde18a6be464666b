"""What a target is. Each has a folder beside this file.

To add one, subclass `Target` with a `name`, `has` and `write`, and enter it in `targets.TARGETS` and its file ending in
`mo.options.backends.BACKEND_BY_ENDING`. A pass that returns `legalize(op, build)` decomposes the ops that it lacks.
`tests/back/test_new_target.py` has a whole example.
"""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import onnx

from mo.errors import MoError
from mo.export.input_ranges import with_renamed_inputs
from mo.export.writer import to_model_proto
from mo.front.interface.renaming import rename_ports
from mo.graph import Model
from mo.graph.copying import copied
from mo.options import Options
from mo.transform import Context, Transform
from mo.transform.capabilities import Capabilities

if TYPE_CHECKING:  # what runs a model is imported only once one is run, since start-up is most of a small compile
    from mo.measure.executable import Executable
    from mo.verify.result_form import ResultForm


class Target(Capabilities):
    """What a compile is for. Transforms see only its `Capabilities`; the driver has it write and run the result.

    One is made for each compile, and is that compile's `context.target`.
    """

    name: ClassVar[str]  # as --backend spells it
    # They join the pipeline at the end of their phases, or just ahead of the built-in transform that `before` names.
    passes: ClassVar[Sequence[Transform]] = ()
    writes_onnx: ClassVar[bool] = False

    def __init__(self, model: Model, options: Options) -> None:
        """The model is as it was read. A target keeps what it needs of the two."""

    @classmethod
    def require_packages(cls) -> None:
        """Say what to install, before any long work."""

    @classmethod
    def opset_to_quantize_at(cls, model: Model, options: Options) -> int | None:
        """The opset that --quantize needs, if that is newer than the one which would be written."""
        return None

    @classmethod
    def must_widen_to_quantize(cls, model: Model, options: Options) -> bool:
        """Whether the model has layers of 16-bit floats that --quantize can take only in float32."""
        return False

    def require_legal_ops(self, model: Model) -> None:
        """Refuse an op that the passes have left and that the target cannot take."""
        for op in model.graph.walk():
            if obstacle := self.obstacle(op):
                raise MoError(f"{op} cannot be written for {self.name}, because {obstacle.cause}\n  {obstacle.remedy}")

    def prepare(self, context: Context) -> None:
        """Refuse now what `write` would, for a result that is not written at once."""
        self.require_legal_ops(context.model)

    @abc.abstractmethod
    def write(self, context: Context, path: Path, may_fork: bool = False) -> None:
        """Write the result, and any companion files beside it. Start with `require_legal_ops`, unless a pass checks.

        With `may_fork` the process is mo's own, so native code may run in a child process.
        """

    def as_written(self, context: Context) -> Context:
        """The context to give `write` and `to_proto`: under --rename, its model is a copy with the new names."""
        names = context.interface.new_names
        if not names:
            return context
        model, _ = copied(context.model)
        rename_ports(model.graph, names)
        model.header = with_renamed_inputs(model.header, names)
        return replace(context, model=model)

    def forms_to_verify(self, context: Context, file: Path | None) -> list[ResultForm]:
        """The `result_forms` of what is written, behind the names that the IR and the source have."""
        written = self.as_written(context)
        forms = self.result_forms(written, file)
        if written is context:
            return forms
        return [replace(x, executable=_under_old_names(x.executable, context.interface.new_names)) for x in forms]

    def to_proto(self, context: Context) -> onnx.ModelProto:
        return to_model_proto(context.model, context.options.opset)

    def result_forms(self, context: Context, file: Path | None) -> list[ResultForm]:
        """The ways to run the result for verification, the most faithful first. `file` is what `write` wrote.

        A target that cannot run its own files has the graph checked in their place, and is only partly verified.
        """
        from mo.verify.result_form import optimized_graph

        caveat = f"what is written for {self.name} was not run"
        return [replace(optimized_graph(context), is_stand_in=True, caveat=caveat)]


def _under_old_names(executable: Executable, new_names: Mapping[str, str]) -> Executable:
    from mo.measure.onnx_executables import OnnxExecutable, RenamedExecutable

    assert isinstance(executable, OnnxExecutable), "a target that runs other forms overrides as_written"
    return RenamedExecutable(executable, new_names)


def target_of(context: Context) -> Target:
    assert isinstance(context.target, Target)
    return context.target
