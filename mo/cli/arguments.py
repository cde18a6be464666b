"""The command's parser, made from the fields of `Options`."""

from __future__ import annotations

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from mo.cli.terminal import print_lines
from mo.errors import UsageError
from mo.options import Options
from mo.options.flag import switch
from mo.version import __version__

_DESCRIPTION = "Compile an ONNX model into a leaner ONNX model or a TensorRT engine, and check the result."
_EPILOG = """\
Flags take _ or -, and a switch also takes =True or =False.

examples:
  mo model.onnx --inspect        see what it holds, and which flags to try
  mo model.onnx                  write model.opt.onnx
  mo model.onnx -o model.engine  build a TensorRT engine
  mo a.onnx --compare b.onnx     check one model against another

exit status: 0 done, 1 the model cannot be read or compiled, 2 wrong flags,
             3 the result differs from the source"""

_NEEDLESS = "It is not needed: leave it out."
_FLAGS_OF_OTHER_TOOLS = {
    "data_type": "Use --compress_to_fp16 for the weights, or --precision for the arithmetic.",
    "fp16": "Use --precision fp16.",
    "bf16": "Use --precision bf16.",
    "onnx": "Give the model as the first argument.",
    "saveEngine": "Use -o NAME.engine.",
    "output_model": "Use -o.",
    "overwrite_input_shape": 'Use --input "name[1,3,224,224]".',
    **dict.fromkeys(
        ("framework", "share_weights", "stream_output", "use_legacy_frontend", "use_new_frontend"), _NEEDLESS
    ),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(
            prog="mo",
            usage="mo MODEL [flags]",
            description=_DESCRIPTION,
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # or each new flag would break someone's script
        )
        self.flags_with_values: set[str] = set()
        self.switches: set[str] = set()
        self.commands = {"-h", "--help", "--version", "--list_transforms", "--inspect"}
        self._add_commands()
        self._add_options()

    def _add_commands(self) -> None:
        self.add_argument("models", nargs="*", metavar="MODEL", help="the model to compile")
        named = self.add_argument(
            "--input_model", "-m", "-w", action="append", default=[], metavar="MODEL", help="the same, as a flag"
        )
        self.flags_with_values.update(named.option_strings)
        self.add_argument("--version", action="version", version=f"mo {__version__}")
        self.add_argument("--list_transforms", action="store_true", help="print the transforms in order, and stop")
        self.add_argument("--inspect", action="store_true", help="describe MODEL and what to try, and write nothing")
        self.add_argument(
            "--new_extension", metavar="NAME", help="write a folder with an extension and its test, and stop"
        )
        self.add_argument(
            "--compare", metavar="OTHER", help="compile nothing, and check that OTHER computes what MODEL does"
        )
        self.flags_with_values.update(["--new_extension", "--compare"])

    def _add_options(self) -> None:
        flags = Options.flags()
        groups = {title: self.add_argument_group(title) for title in dict.fromkeys(x.group for x in flags.values())}
        for name, flag in flags.items():
            spellings, text = (f"--{name}", *flag.aliases), flag.help.replace("%", "%%")
            if flag.parse is switch:
                self.switches.update(spellings)
                groups[flag.group].add_argument(*spellings, action="store_const", const=True, help=text)
                self.add_argument(*map(_with_value, spellings), dest=name, help=argparse.SUPPRESS)
            else:
                self.flags_with_values.update(spellings)
                action = "append" if flag.repeats else "store"
                groups[flag.group].add_argument(*spellings, action=action, metavar=flag.metavar, help=text)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n  See mo --help.")

    def _print_message(self, message: str, file: Any = None) -> None:
        """For --help and --version. The parser's own hides a failure to write."""
        print_lines(message.splitlines())

    def normalized(self, words: Sequence[str]) -> list[str]:
        """Each flag in its one spelling and joined to its value, since argparse misreads values such as -1,3."""
        pending = list(reversed(words))
        result: list[str] = []
        known = self.flags_with_values | self.switches | self.commands
        while pending:
            word = pending.pop()
            if word == "--":
                return [*result, word, *reversed(pending)]
            if not word.startswith("-"):
                result.append(word)
                continue
            name, has_value, value = _split(word)
            following = pending[-1] if pending else None
            if name not in known:
                raise UsageError(f"there is no flag '{word.partition('=')[0]}'.{_suggestion(name, known)}")
            if name in self.flags_with_values and not has_value:
                if following is None or following.startswith("--") or following in known:
                    self.error(f"{name} needs a value")
                has_value, value = True, pending.pop()
            elif name in self.switches and not has_value and str(following).lower() in ("true", "false"):
                has_value, value = True, pending.pop()
            name = _with_value(name) if has_value and name in self.switches else name
            result.append(f"{name}={value}" if has_value else name)
        return result


def _with_value(switch_name: str) -> str:
    """The name of a hidden flag that takes a switch's value, so that the switch never swallows the model's path."""
    return f"--{switch_name.lstrip('-')}:value"


def _split(word: str) -> tuple[str, bool, str]:
    name, equals, value = word.partition("=")
    return name[:2] + name[2:].replace("-", "_"), bool(equals), value


def _suggestion(name: str, known: set[str]) -> str:
    bare, flags = name.lstrip("-"), sorted(other[2:] for other in known if other.startswith("--"))
    if bare in _FLAGS_OF_OTHER_TOOLS:
        return f" {_FLAGS_OF_OTHER_TOOLS[bare]}"
    nearest = [other for other in flags if other.startswith(bare)] or difflib.get_close_matches(bare, flags, n=2)
    if not bare or not nearest:
        return " See mo --help."
    return f" Did you mean {' or '.join(repr(f'--{other}') for other in nearest[:3])}?"


def parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The parsed arguments, with the model's path as `model`, and the flags to pass to `convert_model`."""
    parser = _Parser()
    command = parser.parse_intermixed_args(parser.normalized(words))
    models = [*command.models, *command.input_model]
    if len(models) > 1:
        raise UsageError(
            f"mo compiles one model, but got {' and '.join(map(repr, models))}\n  Name the output with -o."
        )
    command.model = models[0] if models else None
    flags = {}
    for name in Options.flags():
        value = getattr(command, name)
        if isinstance(value, list) and name != "profile":  # a repeated flag is one list, but each profile stands alone
            value = ",".join(value)
        if value is not None:
            flags[name] = value
    return command, flags
