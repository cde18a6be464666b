"""A recipe: a text file of flags, as they are typed. docs/editing.md defines the format."""

from __future__ import annotations

import os
import re
from pathlib import Path

from mo.errors import UsageError
from mo.options.text_files import text_lines

_TYPOGRAPHY = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'')  # word processors curl quotes
_LONG_DASH = re.compile("^[\u2013\u2014]-?")  # and make one of these of two hyphens
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_TOKEN = re.compile(
    r"""(?P<comment> \#.* | [\\^`]\s*$ )  # or the mark with which a shell continues a line
    | (?P<word> (?: "[^"]*" | '[^']*' | (?![\\^`]\s*$) [^\s"'] )+ )
    | (?P<open_quote> ["'] )""",
    re.VERBOSE,
)


def recipe_words(path: Path) -> list[str]:
    """The words, as a shell would pass them. A backslash escapes nothing, since Windows paths have them."""
    try:
        lines = text_lines(path)
    except ValueError as error:
        raise UsageError(str(error)) from None
    words = []
    for number, line in enumerate(lines, 1):
        for token in _TOKEN.finditer(line.translate(_TYPOGRAPHY)):
            if token["open_quote"]:
                raise UsageError(f"line {number} opens a quote, {token[0]}, and does not close it")
            if token["word"]:
                word = _LONG_DASH.sub("--", token["word"])
                word = os.path.expanduser(word)  # noqa: PTH111 - a word need not be a path, and Path would respell it
                words.append(_QUOTED.sub(r"\1\2", word))
    return words
