import pytest

from tests.support import compiled_and_compared


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_in_older_ops(mode, padding, align):
    call = f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align}>(x, grid)'
    model = f"g (float[N,2,5,W] x, float[N,4,3,2] grid) => (y) {{ y = {call} }}"
    assert "GridSample" not in compiled_and_compared(model, 20, opset=11).op_types


def test_it_stays_where_the_opset_has_it():
    model = "g (float[1,2,5,4] x, float[1,4,3,2] grid) => (y) { y = GridSample(x, grid) }"
    assert compiled_and_compared(model, 20, opset=16).op_types == ["GridSample"]
