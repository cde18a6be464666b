"""Write docs/transforms.md from the code: python tools/document_transforms.py"""

from __future__ import annotations

from pathlib import Path

from mo.cli.listing import transforms_in_order
from mo.options import Options

INTRODUCTION = """\
# Transforms

`python tools/document_transforms.py` writes this page from the code. `mo --list_transforms` prints the same list, with
your extensions in their places.

`--disable NAME` skips a transform, and `--enable NAME` runs one that is off. `MO_DISABLED_TRANSFORMS` and
`MO_ENABLED_TRANSFORMS` take the same names, with commas between them. Disabling wins.
"""
SECTIONS = {
    "front": "These see the graph as it was read.",
    "middle": "Rules that are neighbours here run together, until none of them applies.",
    "back": "These lower the graph to what the target has.",
    "clean-up": "These follow each step that changes the graph.",
}


def page() -> str:
    rows, lines = transforms_in_order(Options()), [INTRODUCTION]
    for section, about in SECTIONS.items():
        table = [
            f"| `{each.name}`{f' ({remark})' if remark else ''} | {each.summary.replace('|', '&#124;')} |"
            for phase, each, remark in rows
            if phase == section
        ]
        if table:
            lines += [f"## {section.capitalize()}", "", about, "", "| Name | What it does |", "|---|---|", *table, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "transforms.md").write_text(page(), encoding="utf-8")
