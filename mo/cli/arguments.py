"""The command's parser: the flags, with the model and what else the command can do."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from mo.cli.terminal import print_lines
from mo.errors import UsageError
from mo.options.parser import FlagParser
from mo.version import __version__

_DESCRIPTION = "Compile an ONNX model into a leaner ONNX model or a TensorRT engine, and check the result."
_EPILOG = """\
Flags take _ or -, and a switch also takes =True or =False.

examples:
  mo model.onnx --inspect        see what it holds, and which flags to try
  mo model.onnx                  write model.opt.onnx
  mo model.onnx -o model.engine  build a TensorRT engine
  mo model.onnx @recipe.txt      read flags from a file
  mo a.onnx --compare b.onnx     check one model against another

exit status: 0 done, 1 the model cannot be read or compiled, 2 wrong flags,
             3 the result differs from the source"""


class _Parser(FlagParser):
    def __init__(self) -> None:
        super().__init__(
            prog="mo",
            usage="mo MODEL [flags] [@RECIPE]",
            description=_DESCRIPTION,
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.commands.update(["-h", "--help", "--version", "--list_transforms", "--inspect"])
        named = self.add_argument(
            "--input_model", "-m", "-w", action="append", default=[], metavar="MODEL", help="the same, as a flag"
        )
        self.flags_with_values.update(named.option_strings)
        self.add_argument("--version", action="version", version=f"mo {__version__}")
        self.add_argument("--list_transforms", action="store_true", help="print the transforms in order, and stop")
        self.add_argument("--inspect", action="store_true", help="describe MODEL and what to try, and write nothing")
        self.add_argument("--tensors", metavar="PATTERN", help="with --inspect, list these tensors and their shapes")
        self.add_argument(
            "--new_extension", metavar="NAME", help="write a folder with an extension and its test, and stop"
        )
        self.add_argument(
            "--compare", metavar="OTHER", help="compile nothing, and check that OTHER computes what MODEL does"
        )
        self.flags_with_values.update(["--tensors", "--new_extension", "--compare"])

    def _print_message(self, message: str, file: Any = None) -> None:
        """For --help and --version. The parser's own hides a failure to write."""
        print_lines(message.splitlines())


def parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The parsed arguments, with the model's path as `model`, and the flags to pass to `convert_model`."""
    command, flags = _Parser().parse(words)
    models = [*command.models, *command.input_model]
    if len(models) > 1:
        raise UsageError(
            f"mo compiles one model, but got {' and '.join(map(repr, models))}\n"
            "  Name the output with -o, a model to join with --append, and a recipe as @FILE.\n"
            "  Put quotes around a value that has spaces, also in a recipe."
        )
    command.model = models[0] if models else None
    return command, flags
