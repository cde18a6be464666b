import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mo.errors import UsageError
from mo.options import Options
from mo.options.inputs import InputSpec, Value
from mo.options.layouts import LayoutSpec
from mo.options.shapes import Range


def parsed(flag, value):
    return getattr(Options.parse(**{flag: value}), flag)


@pytest.mark.parametrize(
    "typed",
    [
        "(1, 3, 96, 128)",
        "[1 3 96 128]",
        "1x3x96x128",
        "1,3,96,128",
        "1 x 3 x 96 x 128",
        [1, 3, 96, 128],
        np.array([1, 3, 96, 128]),
    ],
)
def test_one_shape_has_many_spellings(typed):
    assert parsed("input_shape", typed) == ((1, 3, 96, 128),)


def test_open_sizes_and_several_shapes():
    wanted = ((Range(), Range(), Range(1, 8), Range(0, 9), Range(2), 4), ())
    assert parsed("input_shape", "[?,-1,1..8,..9,2..,4..4],()") == wanted
    assert parsed("input_shape", [[None, -1, (1, 8), (None, 9), "2..", 4], []]) == wanted


def test_input_entries():
    a, b, c = parsed("input", "a/b:0[1 2]{u8}, my rate->16000, c[2]{f32}->[1.5, 2e3]")
    assert (a.name, a.shape, a.dtype, a.value) == ("a/b:0", (1, 2), "uint8", None)
    assert b == InputSpec("my rate", value=Value((16000,), ()))
    assert c.value == Value((1.5, 2000.0), (2,))


def test_brackets_may_belong_to_the_name():
    (spec,) = parsed("input", "x[0]")
    assert (spec.among({"x"}).name, spec.among({"x[0]"}).name, spec.among({"x[0]"}).shape) == ("x", "x[0]", None)
    assert parsed("input", "x[a][2]")[0].name == parsed("input", "x[a]")[0].name == "x[a]"


def test_python_values():
    assert parsed("input", {"a,b": [1, None]}) == (InputSpec("a,b", (1, Range())),)
    assert parsed("input", [("a", [2], np.uint8), "b"]) == (InputSpec("a", (2,), "uint8"), InputSpec("b"))
    assert parsed("output", ["a,b"]) == ("a,b",)
    assert parsed("layout", {"a": ("NHWC", "NCHW")}) == parsed("layout", "a(nhwc->nchw)")
    assert parsed("mean_values", {"a": np.array([1, 2])}) == parsed("mean_values", "a[1,2]")
    assert parsed("freeze_placeholder_with_value", {"a": [1, 2]}) == parsed("freeze_placeholder_with_value", "a->[1 2]")


def test_unnamed_means_keep_their_order():
    assert [each.values for each in parsed("mean_values", "[9,8,1e-1],(1)")] == [(9, 8, 0.1), (1,)]


@pytest.mark.parametrize(
    ("typed", "rank", "order"),
    [
        ("NHWC->nchw", 4, (0, 3, 1, 2)),
        ("[n,c,h,w]->[n,h,w,c]", 4, (0, 2, 3, 1)),
        ("n...c->nc...", 5, (0, 4, 1, 2, 3)),
        ("??c->c??", 3, (2, 0, 1)),
        ("nhwc", 4, (0, 1, 2, 3)),
    ],
)
def test_layouts(typed, rank, order):
    assert parsed("layout", typed)[0].permutation(rank) == order


def test_a_layout_names_a_tensor_with_odd_letters():
    assert parsed("layout", "f(x) :0(nc)") == (LayoutSpec("f(x) :0", ("n", "c")),)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"input_shape": "[1,a]"}, "'a' is not a size"),
        ({"input_shape": "[8..2]"}, "is empty"),
        ({"input": "x[1,2"}, "brackets"),
        ({"input": "x{f33}"}, "Did you mean 'f32'"),
        ({"input": "x,x"}, "twice"),
        ({"input": "x->one"}, "not a number"),
        ({"batch": 0}, "positive"),
        ({"scale": 0}, "other than zero"),
        ({"scale_values": "[1,0,1]"}, "other than zero"),
        ({"mean_values": "a[1],[2]"}, "every entry"),
        ({"mean_values": "[nan]"}, "finite"),
        ({"layout": "nhhc"}, "twice"),
        ({"layout": "[n,c]->[n*c]"}, "merge"),
        ({"source_layout": "nc->cn"}, "--layout"),
        ({"freeze_placeholder_with_value": "x"}, "name->value"),
        ({"batch": 2, "input_shape": "[2]"}, "exclude"),
        ({"scale": 2, "scale_values": "[2]"}, "exclude"),
        ({"layout": "nc", "target_layout": "cn"}, "exclude"),
    ],
)
def test_wrong_flags_say_what_was_expected(flags, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        Options.parse(**flags)


_PIECES = [
    *"[](){},? x:-*",
    "->",
    "..",
    "...",
    "1",
    "0",
    "-1",
    "1e999",
    "9" * 30,
    "nhwc",
    "u8",
    "True",
    "\N{SUPERSCRIPT TWO}",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=9).map("".join))
def test_any_text_is_parsed_or_refused(text):
    for flag in ("input", "output", "input_shape", "batch", "layout", "mean_values", "scale"):
        with contextlib.suppress(UsageError):
            assert parsed(flag, text) == parsed(flag, text)
