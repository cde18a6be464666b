"""The builder's helpers, as an extension uses them."""

import numpy as np
import pytest

import mo
from mo.graph import Data
from mo.testing import compiled_and_compared

MODEL = "g (float[N,4] x) => (y) { y = Softsign(x) }"


def rewritten(function):
    """The op types that `function` makes in place of the model's one op. The numbers must stay."""
    made = []

    @mo.rule("Softsign")
    def rewrite(op, build):
        x = op.inputs[0]
        same = function(build, x)
        made.extend(each.type for each in build.made)
        return build.Div(same, build.Add(build.Abs(x), 1))

    assert compiled_and_compared(MODEL, extensions=rewrite).fired("rewrite") == 1
    return made


def test_cast_makes_an_op_only_for_another_type():
    assert rewritten(lambda build, x: build.cast(x, np.float32)) == []
    assert rewritten(lambda build, x: build.cast(build.cast(x, np.float64), mo.known_dtype(x))) == ["Cast", "Cast"]


def test_add_bias_makes_an_op_only_for_a_bias():
    assert rewritten(lambda build, x: build.add_bias(x, None)) == []
    assert rewritten(lambda build, x: build.add_bias(build.Sub(x, 1), build.constant(1.0))) == ["Sub", "Add"]


def test_split_gives_the_parts_in_order():
    assert rewritten(lambda build, x: build.Concat(*build.split(x, [1, 3], axis=1), axis=1)) == ["Split", "Concat"]


@pytest.mark.parametrize(("axis", "reads_shape"), [(0, True), (1, False)])
def test_scalar_reads_only_an_open_dim_at_run_time(axis, reads_shape):
    def gather_all(build, x):
        return build.Gather(x, build.Range(0, build.scalar(x.shape[axis]), 1), axis=axis)

    assert ("Shape" in rewritten(gather_all)) == reads_shape


def test_an_unknown_type_declines():
    with pytest.raises(mo.Unknown):
        mo.known_dtype(Data("x", None))
