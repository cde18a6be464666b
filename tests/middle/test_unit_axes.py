import pytest

from tests.support import compiled_and_compared


def squeezing(sizes, reader):
    return f"""g (float[{sizes}] x, float[N,4,3] z) => (y) <int64[1] flat = {{-1}}, int64[2] rows = {{0, -1}}> {{
        s = Squeeze(x) a = Sin(s) y = {reader} }}"""


@pytest.mark.parametrize(("sizes", "reader"), [("N,1,4,3", "Add(a, z)"), ("4,1,N", "Reshape(a, flat)")])
def test_a_squeeze_gets_axes_where_its_readers_cannot_tell(sizes, reader):
    assert compiled_and_compared(squeezing(sizes, reader), sizes=(1, 2)).fired("name_squeezed_axes") == 1


@pytest.mark.parametrize(("sizes", "reader"), [("N,1,4,3", "Neg(a)"), ("N,1,4,3", "Reshape(a, rows)")])
def test_a_squeeze_whose_result_shows_its_rank_stays(sizes, reader):
    assert compiled_and_compared(squeezing(sizes, reader), sizes=(1, 2)).fired("name_squeezed_axes") == 0


def test_a_squeeze_of_an_inner_open_axis_stays():
    model = "g (float[4,N,1,3] x, float[4,4,3] z) => (y) { s = Squeeze(x) y = Add(s, z) }"
    assert compiled_and_compared(model, sizes=(1, 4)).fired("name_squeezed_axes") == 0


@pytest.mark.parametrize(
    ("sizes", "body", "fires"),
    [
        ("N,4,1,1", "p = MatMul(s, w) a = Add(p, b) t = Softmax(a) y = Reshape(t, rows)", True),
        ("N,4,1,1", "p = MatMul(s, w) y = Tanh(p)", False),
        ("N,4,1,1", "p = MatMul(s, w) t = Softmax<axis=0>(p) y = Reshape(t, rows)", False),
        ("4,1,N", "t = Softmax(s) y = Reshape(t, rows)", False),
    ],
)
def test_a_squeeze_gets_axes_ahead_of_a_head_that_is_reshaped(sizes, body, fires):
    model = f"""g (float[{sizes}] x, float[4,2] w, float[2] b) => (y) <int64[2] rows = {{-1, 2}}> {{
        s = Squeeze(x) {body} }}"""
    assert compiled_and_compared(model, sizes=(1, 2)).fired("name_squeezed_axes") == fires
