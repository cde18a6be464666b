"""Turning an exception in an extension into an error that says where it arose."""

from __future__ import annotations

import functools
import inspect
import os
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mo.errors import MoError
from mo.graph import Data, Op
from mo.ops.operands import Unknown


def guarded(function: Callable[..., Any], what: str, is_rule: bool = False) -> Callable[..., Any]:
    """`function`, failing with its file and line, and with the op that it was given."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = function(*arguments, **keywords)
            if is_rule and result is not None:
                _check_replacement(result, function)
            return result
        except Unknown:
            raise
        except Exception as error:
            op = next((each for each in arguments if isinstance(each, Op)), None)
            code = getattr(inspect.unwrap(function), "__code__", None)
            kind = type(error) if isinstance(error, MoError) else MoError
            where = f" at {op}" if op else ""
            raise kind(f"{what} failed{where}: {located(error, code and code.co_filename)}") from error

    return call


def _check_replacement(result: object, function: Callable[..., Any]) -> None:
    results = result if isinstance(result, list | tuple) else [result]
    if not all(each is None or isinstance(each, Data) for each in results):
        code = getattr(inspect.unwrap(function), "__code__", None)
        raise MoError(
            f"it returned {result!r:.80}, where a rule returns a tensor, a list of them, or None\n"
            "  An op's tensor is `op.output`, and numbers become one with `build.constant`."
            + (f"\n  {code.co_filename}:{code.co_firstlineno}" if code else "")
        )


def located(error: Exception, file: str | None = None) -> str:
    """The exception, and the last line on its way that is in `file`, or else in neither mo nor a library."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg}\n  {error.filename}:{error.lineno}: {(error.text or '').strip()}"
    text = str(error) if isinstance(error, MoError) else f"{type(error).__name__}: {error}"
    others = ("<", f"{Path(__file__).parents[1]}{os.sep}", *map(sysconfig.get_path, ("stdlib", "purelib")))
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename == file or not each.filename.startswith(others)]
    return f"{text}\n  {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else text
