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

_QUALIFIED = re.compile(r"(?P<domain>[\w.]+?)::?(?P<name>\w+)")
_COMMENTS = re.compile(r"<!--.*?-->|#[^\n]*", re.DOTALL)
_TABLE_RULE = re.compile(r"\|[\s|:-]*-[\s|:-]*")
_DENIAL = re.compile(r"no?|false|unsupported|not supported", re.IGNORECASE)


class SupportedOps(NamedTuple):
    types: frozenset[str]
    file: Path | None = None  # None for a list from Python

    def __str__(self) -> str:
        return self.file.name if self.file else ",".join(sorted(self.types))


def op_types(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_op_type(word) for entry in names(value) for word in entry.split()))


def supported_ops(value: Any) -> SupportedOps:
    """The path of a file or, from Python, a list of op types."""
    if isinstance(value, str | os.PathLike):
        found = SupportedOps(frozenset(_read(Path(value))), Path(value))
    else:
        found = SupportedOps(frozenset(op_types(value)))
    if not found.types:
        raise ValueError("it lists no ops")
    return found


def _read(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}\n  Give a file that has one op a line.") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text\n  Save it as UTF-8.") from None
    without_comments = _COMMENTS.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    lines = [line.strip() for line in without_comments.split("\n")]
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), start=1):
        if _TABLE_RULE.fullmatch(line) or _TABLE_RULE.fullmatch(following):  # a table's heading
            continue
        try:
            yield from map(_op_type, _words(line))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}\n  List one op a line, and start a comment with #.") from None


def _words(line: str) -> list[str]:
    """A row of a Markdown table has its op in the first cell, and may say in the second that it is not supported."""
    if line.startswith("|"):
        line, _, notes = line[1:].partition("|")
        if _DENIAL.fullmatch(notes.partition("|")[0].strip()):
            return []
    return re.findall(r"[^\s,;\"'`]+", line)


def _op_type(word: str) -> str:
    """Spelling is lenient for a standard op, since ONNX Runtime's own tables have "Argmax" and "ai.onnx.ReduceSum"."""
    standard = _standard_types()
    if qualified := _QUALIFIED.fullmatch(re.sub(r"^ai\.onnx\.(?=\w+$)", "ai.onnx:", word)):
        if qualified["domain"] != "ai.onnx":
            return f"{qualified['domain']}::{qualified['name']}"
        return standard.get(qualified["name"].lower(), qualified["name"])  # it may be newer than the installed onnx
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
