import pytest

from tests.back.tensorrt.lowering.checks import assert_refused, lowered


@pytest.mark.parametrize("length", [5, 8, 12])
@pytest.mark.parametrize(("parts", "attributes"), [(1, "onesided=1"), (2, "inverse=0"), (2, "inverse=1")])
def test_a_signal_is_cut_or_padded_to_the_length(parts, attributes, length):
    model = f"""g (float[N,8,3,{parts}] x) => (y) <int64 n = {{{length}}}, int64 axis = {{1}}> {{
        y = DFT<{attributes}>(x, n, axis)
    }}"""
    assert "MatMul" in lowered(model).op_types


def test_frames_of_a_signal_of_any_length():
    lowered("g (float[2,N,1] x) => (y) <int64 step = {2}> { y = STFT(x, step, window) }", {"window": (4,)})


def test_a_transform_of_unknown_length_is_refused():
    assert_refused("g (float[1,N,1] x) => (y) { y = DFT(x) }", "DFT")
