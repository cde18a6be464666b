"""`mo --new_extension NAME`: a working extension and its test, to start from."""

from __future__ import annotations

import keyword
import os
from pathlib import Path

from mo.driver.planning import plan_for
from mo.errors import MoError, UsageError
from mo.options import Options
from mo.options.command_line import quoted

_RESERVED = ("mo", "ops", "tensor", "x", "setup", "conftest", "tests")  # by the template, and by the loader
_EXTENSION = '''\
"""An extension for mo. `python -m pydoc mo.patterns` tells what a pattern can say."""

import mo
from mo.patterns import ops, tensor

x = tensor("x")


@mo.rule(x / (1 + ops.Abs(x)))
def NAME(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """x / (1 + |x|) is Softsign."""
    return build.Softsign(match[x])
'''

_TEST = '''\
from pathlib import Path

from mo.testing import compiled_and_compared

HERE = Path(__file__).parent
MODEL = """g (float[N,3] x) => (y) <float offset = {%s}> {
    size = Abs(x)
    bound = Add(size, offset)
    y = Div(x, bound)
}"""


def test_it_is_replaced():
    assert compiled_and_compared(MODEL % 1, extensions=HERE).op_types == ["Softsign"]


def test_a_look_alike_is_left():
    assert compiled_and_compared(MODEL % 2, extensions=HERE).op_types == ["Abs", "Add", "Div"]
'''


def new_extension(place: str) -> list[str]:
    """Write the folder, and return what to tell the user."""
    folder = Path(place)
    name = folder.name.replace("-", "_")
    taken = {*_RESERVED, *(each.name for each in plan_for(Options()).transforms)}
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(
            f"--new_extension: '{folder.name}' cannot name a Python function\n  Try one like fuse_softsign."
        )
    if name in taken or name.startswith("test_") or name.endswith("_test"):
        raise UsageError(f"--new_extension: '{name}' already means something to mo or to pytest\n  Choose another.")
    if os.path.lexists(folder):
        raise UsageError(f"--new_extension: '{folder}' exists already\n  Choose another name.")
    files = {folder / f"{name}.py": _EXTENSION.replace("NAME", name), folder / f"test_{name}.py": _TEST}
    try:
        folder.mkdir(parents=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise MoError(f"'{folder}' cannot be written: {error.strerror}") from None
    return [
        *(f"wrote {path}" for path in files),
        f"Test it:  pytest {quoted(str(folder))}",
        f"Use it:   mo model.onnx --extensions {quoted(str(folder))}",
    ]
