"""From the words of a command line or a recipe to the flags of `convert_model`. It is made from `Options`."""

from __future__ import annotations

import argparse
import difflib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from mo.errors import UsageError
from mo.options.flag import switch
from mo.options.options import Options
from mo.options.recipes import recipe_words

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


class FlagParser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # or each new flag would break someone's script
        self.flags_with_values: set[str] = set()
        self.switches: set[str] = set()
        self.commands: set[str] = set()
        self._is_in_recipe = False
        self.add_argument("models", nargs="*", metavar="MODEL", help="the model to compile")
        self._add_options()

    def parse(self, words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The parsed arguments, and of those the flags to pass to `convert_model`."""
        arguments = self.parse_intermixed_args(self._normalized(words))
        flags = {}
        for name, flag in Options.flags().items():
            value = getattr(arguments, name)
            if value is not None:
                flags[name] = ",".join(value) if flag.repeats and not flag.stands_alone else value
        return arguments, flags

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

    def _normalized(self, words: Sequence[str]) -> list[str]:
        """Each flag in its one spelling and joined to its value, since argparse misreads values such as -1,3."""
        pending = list(reversed(words))
        result: list[str] = []
        known = self.flags_with_values | self.switches | self.commands
        while pending:
            word = pending.pop()
            if word == "--":
                return [*result, word, *reversed(pending)]
            if not word.startswith("-"):
                result += self._from_recipe(word[1:]) if word.startswith("@") else [word]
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

    def _from_recipe(self, path: str) -> list[str]:
        if not path:
            self.error("@ needs the name of a recipe, with no space between")
        if self._is_in_recipe:
            raise UsageError(f"a recipe cannot read another, '{path}'\n  Give both on the command line.")
        self._is_in_recipe = True
        try:
            return self._normalized(recipe_words(Path(path).expanduser()))
        except UsageError as error:
            raise UsageError(f"in the recipe '{path}': {error}") from None
        finally:
            self._is_in_recipe = False


def read_recipe(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The flags in a recipe file, for `convert_model(model, **flags)`."""
    arguments, flags = FlagParser(add_help=False).parse([f"@{os.fspath(path)}"])
    if arguments.models:
        raise UsageError(
            f"in the recipe '{path}': '{arguments.models[0]}' is no flag\n"
            "  Put quotes around a value that has spaces, and give the model to convert_model."
        )
    return flags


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
