import numpy as np
import pytest

from mo.measure.difference import compare_values


@pytest.mark.parametrize(("row", "error", "wrong"), [(0, 0.3, 0), (0, 30, 1), (9, 0.3, 1)])
def test_a_row_of_far_larger_values_has_its_own_scale_and_lends_it_to_no_other(row, error, wrong):
    expected = np.full((40, 30), 0.5, np.float32)  # as a detector's scores, under a row of coordinates
    expected[0, 1:] = 300
    actual = expected.copy()
    actual[row, 0] += error
    assert compare_values(actual, expected, 1e-2, by_slices=True).wrong == wrong
