"""`--report`: the record as JSON or as a page."""

from __future__ import annotations

import json
from pathlib import Path

from mo.report.page import page
from mo.report.record import Run, record_of


def write_report(run: Run, path: Path) -> None:
    record = record_of(run)
    is_json = path.suffix.lower() == ".json"
    text = f"{json.dumps(record, indent=1)}\n" if is_json else page(record, run.context.model.graph)
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
