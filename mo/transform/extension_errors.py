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

from mo.errors import MoError, did_you_mean
from mo.graph import Data, Op
from mo.ops.operands import Unknown
from mo.transform.builder import Builder


def guarded(function: Callable[..., Any], what: str, is_rule: bool = False) -> Callable[..., Any]:
    """`function`, failing with its file and line, and with the op that it was given."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = function(*arguments, **keywords)
            if is_rule and result is not None:
                _check_replacement(result, function)
            return result
        except (Unknown, MemoryError):
            raise
        except Exception as error:
            op = next((each for each in arguments if isinstance(each, Op)), None)
            code = getattr(inspect.unwrap(function), "__code__", None)
            kind = type(error) if isinstance(error, MoError) else MoError
            where = f" at {op}" if op else ""
            raise kind(f"{what} failed{where}: {located(error, code and code.co_filename)}") from error

    return call


def with_ops_checked(rule: Callable[[Any, Builder], Any]) -> Callable[[Any, Builder], Any]:
    """A user's rule, refused at once if it builds what ONNX does not define. Nothing later would name the rule."""

    @functools.wraps(rule)
    def call(matched: Any, build: Builder) -> Any:
        result = rule(matched, build)
        for op in build.made:
            _check_op(op)
        return result

    return call


def _check_op(op: Op) -> None:
    if (schema := op.schema) is None:
        if "::" not in op.type and op.type not in op.graph.model.definitions:
            raise MoError(
                f"it built '{op.type}', which ONNX lacks\n  Give your op a domain: \"com.example::{op.type}\"."
            )
        return
    for name in sorted(op.attrs.keys() - schema.attribute_types.keys()):
        is_input = any(name == formal.name for formal in schema.native.inputs)
        hint = " In the newest opset that is an input." if is_input else did_you_mean(name, schema.attribute_types)
        raise MoError(f"{op.type} has no attribute '{name}'.{hint}")
    for name in sorted(schema.required - op.attrs.keys()):
        raise MoError(f"{op.type} needs the attribute '{name}'")
    if not schema.min_inputs <= len(op.inputs) <= schema.max_inputs:
        formal = ", ".join(each.name for each in schema.native.inputs)
        raise MoError(f"{op.type} cannot have {len(op.inputs)} input(s): it takes {formal}")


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
