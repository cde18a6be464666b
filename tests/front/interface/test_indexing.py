import numpy as np
import pytest

import mo
from tests.support import assert_same, compiled, parse, run

X = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)
TANH = "g (float[{}] x) => (float[{}] y) {{ y = Tanh(x) }}"


def tanh(sizes="b,n,4"):
    return parse(TANH.format(sizes, sizes))


@pytest.mark.parametrize("sizes", ["2,5,4", "b,n,4"])
@pytest.mark.parametrize(
    ("text", "index"),
    [
        (":,-1:", np.s_[:, -1:]),
        ("1, 2", np.s_[1, 2]),
        ("0,...,-2,1", np.s_[0, ..., -2, 1]),
        ("...,1::2", np.s_[..., 1::2]),
        (":,3:0:-2,0", np.s_[:, 3:0:-2, 0]),
        ("::-1,-99:99", np.s_[::-1, -99:99]),
        (":", np.s_[:]),
    ],
)
def test_an_index_means_what_it_does_in_numpy(sizes, text, index):
    result = compiled(tanh(sizes), output=f"y[{text}]")
    assert [output.name for output in result.proto.graph.output] == ["y"]
    assert_same(run(result.proto, {"x": X}), [np.tanh(X)[index]])


def test_only_the_part_is_computed():
    assert compiled(tanh(), output="y[:,-1:]").op_types == ["Slice", "Tanh"]


def test_a_name_with_brackets_comes_first():
    model = parse('g (float[2,5,4] x) => (y, "y[0]") { y = Tanh(x) "y[0]" = Neg(x) }')
    assert_same(run(compiled(model, output="y[0]").proto, {"x": X}), [-X])
    assert_same(run(compiled(model, output="y[0][1]").proto, {"x": X}), [-X[1]])


@pytest.mark.parametrize(
    ("sizes", "flags"),
    [
        ("b,n,4", {"output": "y[:,6]"}),
        ("b,n,4", {"output": "y[-1,::-2]{f16}"}),
        ("1,5,4", {"output": "y[2]", "batch": 3}),
        ("2,5,4", {"output": "y[:,:2,-1]", "layout": "y(nwc->ncw)"}),
    ],
)
def test_the_part_is_verified(sizes, flags):
    assert mo.convert_model(tanh(sizes), **flags).verification.status == "verified"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("y[0,0,0,0]", "its index has 4 axes"),
        ("y[:,5]", "the index 5 is beyond axis 1"),
        ("y[:,3:3]", "takes nothing of axis 1"),
        ("y[::0]", "step cannot be 0"),
        ("y[...,...]", "only one"),
        ("y[None]", "'None' is not an integer"),
        ("y[1:2:3:4]", "not an integer"),
        ("z[0]", "no tensor or node 'z'"),
        ("x[0]", "also an input"),
    ],
)
def test_a_bad_index_is_refused(entry, message):
    with pytest.raises(mo.UsageError, match=message):
        compiled(tanh("2,5,4"), output=entry)
