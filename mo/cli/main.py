"""The `mo` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from mo.api import convert_model
from mo.errors import MoError
from mo.options import Options
from mo.options.flag import switch


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mo")
    parser.add_argument("model", nargs="?")
    parser.add_argument("--input_model")
    for name, flag in Options.flags().items():
        settings = {"nargs": "?", "const": True} if flag.parse is switch else {}
        action = "append" if flag.repeats else "store"
        parser.add_argument(f"--{name}", *flag.aliases, help=flag.help, action=action, **settings)  # type: ignore[arg-type]
    flags = vars(parser.parse_args(arguments))
    source, named = flags.pop("model"), flags.pop("input_model")
    try:
        convert_model(source or named, **flags | {"output_dir": flags["output_dir"] or "."})
    except MoError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    return 0
