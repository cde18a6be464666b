from pathlib import Path

import pytest

from mo.errors import UsageError
from mo.options import Options


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("opt_shape", "a:0[1,3], b[2 4]", (("a:0", (1, 3)), ("b", (2, 4)))),
        ("opt_shape", {"a": [1, 3]}, (("a", (1, 3)),)),
        ("minShapes", "'a:0':1x3,b:scalar", (("a:0", (1, 3)), ("b", ()))),
        ("shape_values", "s[3,-1..8,1..2..4]", (("s", ((3, -1, 1), (3, 8, 2), (3, 8, 4))),)),
        ("shape_values", {"s": [3, (1, 8)]}, (("s", ((3, 1), (3, 8), (3, 8))),)),
        ("workspace", 512, 512 << 20),
        ("workspace", "1.5GiB", 3 << 29),
        ("compute_capability", "8.6,sm_89,120", ("86", "89", "120")),
        ("plugins", ["a.so,b.so", Path("c.so")], (Path("a.so"), Path("b.so"), Path("c.so"))),
    ],
)
def test_grammars(name, given, expected):
    assert getattr(Options.parse(backend="tensorrt", **{name: given}), name) == expected


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("opt_shape", "[1,3]"),
        ("opt_shape", "x[1..8]"),
        ("maxShapes", "1x3"),
        ("shape_values", "s[8..1]"),
        ("workspace", "much"),
        ("optimization_level", 6),
        ("compute_capability", "ampere"),
    ],
)
def test_mistakes(name, given):
    with pytest.raises(UsageError, match=f"--{name}"):
        Options.parse(backend="tensorrt", **{name: given})
