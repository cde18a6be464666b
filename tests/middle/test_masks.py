import numpy as np
import pytest

from tests.support import compiled_and_compared


def assignment(values, signature="float[N,6] x, float[N,6] z", mask="mask = Less(x, zero)", scatter="ScatterND"):
    return f"""g ({signature}) => (y) <float zero = {{0}}, float k = {{0.1}}, int64[1] last = {{1}}> {{
        {mask}  found = NonZero(mask)  places = Transpose(found)  own = GatherND(x, places)
        {values}  y = {scatter}(x, places, new)
    }}"""


@pytest.mark.parametrize(
    "values",
    [
        "new = Add(own, k)",
        "other = GatherND(z, places) e = Exp(other) new = Add(e, own)",
        "n = Shape(own) new = Expand(k, n)",
    ],
)
def test_assigning_through_a_mask_is_a_where(values):
    result = compiled_and_compared(assignment(values), trust_dim_names=True)
    assert result.op_types[-1] == "Where" and "NonZero" not in result.op_types


def test_a_mask_of_rows():
    mask = "sums = ReduceSum<keepdims=0>(x, last) mask = Less(sums, zero)"
    assert "NonZero" not in compiled_and_compared(assignment("new = Neg(own)", "float[N,6] x", mask)).op_types


@pytest.mark.parametrize(
    "changes", [{"values": "new = Softmax(own)"}, {"values": "new = Neg(own)", "scatter": 'ScatterND<reduction="add">'}]
)
def test_what_is_not_element_by_element_stays(changes):
    assert "ScatterND" in compiled_and_compared(assignment(**changes)).op_types


def test_a_division_that_the_mask_guards_stays():
    model = assignment("new = Div(own, own)", "int64[N,6] x", "mask = Cast<to=9>(x)")
    assert "ScatterND" in compiled_and_compared(model, feeds=[{"x": np.arange(12).reshape(2, 6)}]).op_types
