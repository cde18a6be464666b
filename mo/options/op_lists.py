"""The op types of --avoid_ops and --supported_ops, each spelled as the IR does: "Conv", or "domain::Name"."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mo.errors import did_you_mean
from mo.options.flag import names
from mo.options.text_files import text_lines

_QUALIFIED = re.compile(r"(?P<domain>[\w.]+?)::?(?P<name>\w+)")
_COMMENTS = re.compile(r"<!--.*?-->|#[^\n]*", re.DOTALL)
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_MARKUP = re.compile(r"^\s*[-+] |(?<=\])\([^)\n]*\)", re.MULTILINE)  # a bullet, or the address of a link
_WORD = re.compile(r"""[^\s,;"'`*\[\]]+""")
_VERDICT_HEADING = re.compile(r"(?!not )([\w-]+ )?support(ed)?( status| (on|by) .*)?\??|status", re.IGNORECASE)
_DENIED_SECTION = re.compile(  # a heading, with more than comments under it
    r"^#+ *(un|not (yet )?)supported( op\w*| layers)?:? *\n\s*[^#\s]", re.IGNORECASE | re.MULTILINE
)
_CROSS = "[\u00d7\u2715-\u2718\u274c\u274e]"
_DENIAL = re.compile(rf"(no?|false|unsupported|not (yet )?(supported|implemented)|{_CROSS})\W*(\(.*)?", re.IGNORECASE)


class SupportedOps(NamedTuple):
    types: frozenset[str]
    file: Path | None = None  # None for a list of ops

    def __str__(self) -> str:
        return self.file.name if self.file else ",".join(sorted(self.types))


def op_types(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_op_type(word) for entry in names(value) for word in entry.split()))


def supported_ops(value: Any) -> SupportedOps:
    """The path of a file, or the op types themselves."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and not _lists_ops(value)):
        found = SupportedOps(frozenset(_read(Path(value))), Path(value))
    else:
        found = SupportedOps(frozenset(op_types(value)))
    if not found.types:
        raise ValueError("it lists no ops")
    return found


def _lists_ops(text: str) -> bool:
    has_op = any(word.lower() in _standard_types() for word in re.split(r"[\s,:]+", text))
    return has_op and not os.path.exists(text)  # noqa: PTH110 - Path.exists raises for a long list


def _read(path: Path) -> Iterator[str]:
    text = "\n".join(text_lines(path))
    if section := _DENIED_SECTION.search(text):
        number = text.count("\n", 0, section.start()) + 1
        raise ValueError(
            f"line {number} heads ops that are not supported\n  Delete that part, or start its lines with #."
        )
    without_comments = _COMMENTS.sub(lambda comment: "\n" * comment[0].count("\n"), _MARKUP.sub("", text))
    lines = [line.strip() for line in without_comments.split("\n")]
    verdict_column = None
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), start=1):
        if _TABLE_RULE.fullmatch(following):
            verdict_column = _verdict_column(_cells(line))
            continue
        if _TABLE_RULE.fullmatch(line) or _is_denied(_cells(line), verdict_column):
            continue
        try:
            yield from (_op_type(word, may_be_newer=True) for word in _WORD.findall(_cells(line)[0]))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}\n  List one op a line, and start a comment with #.") from None


def _cells(line: str) -> list[str]:
    """Of a row of a Markdown table, without emphasis. Any other line is one cell."""
    return [cell.strip(" \t*_`") for cell in line.removeprefix("|").split("|")]


def _verdict_column(headings: list[str]) -> int | None:
    """The shortest heading wins, as "Supported" over "INT8 support"."""
    columns = [at for at, text in enumerate(headings) if at and _VERDICT_HEADING.fullmatch(text)]
    return min(columns, key=lambda at: len(headings[at]), default=None)


def _is_denied(cells: list[str], verdict_column: int | None) -> bool:
    """By the column that is headed "Supported", where a blank is no yes, or else by the notes in the second."""
    if verdict_column is None:
        return len(cells) > 1 and bool(_DENIAL.fullmatch(cells[1]))
    if verdict_column >= len(cells):
        return False
    return not cells[verdict_column].strip("-\u2013\u2014") or bool(_DENIAL.fullmatch(cells[verdict_column]))


def _op_type(word: str, may_be_newer: bool = False) -> str:
    """Spelling is lenient for a standard op, since ONNX Runtime's own tables have "Argmax" and "ai.onnx.ReduceSum".

    A table `may_be_newer` than the installed onnx, so an op that it puts in the standard domain is taken on trust.
    """
    standard = _standard_types()
    if qualified := _QUALIFIED.fullmatch(re.sub(r"^ai\.onnx\.(?=\w+$)", "ai.onnx:", word)):
        if qualified["domain"] not in ("ai.onnx", "onnx"):  # PyTorch writes onnx::Conv
            return f"{qualified['domain']}::{qualified['name']}"
        word = qualified["name"]
        if may_be_newer:
            return standard.get(word.lower(), word)
    if word.lower() not in standard:
        raise ValueError(
            f"ONNX has no op '{word}'.{did_you_mean(word, standard.values())} "
            "An op of another domain is written with it, as in com.microsoft:FusedConv."
        )
    return standard[word.lower()]


@functools.cache
def _standard_types() -> dict[str, str]:
    import onnx  # not for --help and --version

    return {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
