"""`--dump_after`: the graph part of the way through a compile."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from mo.back.companions import check_companion, refuse_foreign_companion
from mo.back.snapshot.writer import write_snapshot
from mo.back.staging import refuse_unwritable, staged
from mo.export.writer import write_onnx
from mo.transform import Context, Transform

log = logging.getLogger("mo")


class Dumps:
    """They are written at once, and stay if the compile then fails, which is when they are most wanted."""

    def __init__(self, output: Path, names: Sequence[str]) -> None:
        self._output = output
        self._changes_at_dump: dict[str, int] = {}
        for name in names:
            refuse_unwritable(self._path(name), "-o")
            refuse_foreign_companion(self._path(name))

    def after_step(self, step: Sequence[Transform], context: Context) -> None:
        """A clean-up rule belongs to no step, so it is dumped after each one in which it changed something."""
        for name in context.options.dump_after:
            changes = context.tallies[name].changes if name in context.tallies else 0
            if changes > self._changes_at_dump.get(name, 0) or any(each.name == name for each in step):
                self._changes_at_dump[name] = changes
                self._write(name, context)

    def finish(self, context: Context) -> None:
        for name in context.options.dump_after:
            if name not in self._changes_at_dump:
                context.warn(f"'{name}' changed nothing, so its dump shows the finished graph")
                self._write(name, context)

    def _path(self, name: str) -> Path:
        plain = re.sub(r"[^\w.-]", "_", name)
        return self._output.with_name(f"{self._output.stem}.after.{plain}.xml")

    def _write(self, name: str, context: Context) -> None:
        snapshot, model = self._path(name), context.model
        view = snapshot.with_suffix(".onnx")
        log.info("writing %s", snapshot)
        with staged(snapshot, model.files) as new_snapshot, staged(view, model.files) as new_view:
            write_snapshot(model, new_snapshot)
            check_companion(new_snapshot, snapshot, model.files, context.warn)
            write_onnx(model, context.options.opset, new_view, for_viewing=True)
            check_companion(new_view, view, model.files, context.warn)
