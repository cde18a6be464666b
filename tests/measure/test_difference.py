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


@pytest.mark.parametrize(("values", "median"), [([9, 1, 0, 3], 3), ([9, 1, 0, 3, 5], 4), ([7, 0], 7)])
def test_a_zero_may_be_off_by_the_tolerance_times_the_median_of_the_other_values(values, median):
    expected = np.array(values, np.float32)
    wrong = [
        compare_values(np.where(expected, expected, np.float32(x * median)), expected, 0.01).wrong
        for x in (0.0099, 0.0101)
    ]
    assert wrong == [0, 1]
