import math

import numpy as np
import pytest

from mo.measure.error_stats import ErrorStats


def noise(*pairs):
    found = ErrorStats()
    for got, wanted in pairs:
        found.add(np.float32(got), np.float32(wanted))
    return found.noise


@pytest.mark.parametrize("mask", [-np.inf, -3.4e38, -1e9, np.nan])
def test_a_mask_that_is_kept_is_neither_signal_nor_error(mask):
    assert noise(([mask, 3, 4.5], [mask, 3, 4])) == pytest.approx(0.01)
    assert noise(([mask, mask], [mask, mask]), ([3, 4.5], [3, 4])) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("got", "mask", "wanted"),
    [
        (np.nan, -np.inf, math.inf),
        (np.nan, -1e9, math.inf),
        (np.inf, -np.inf, math.inf),
        (0, -np.inf, math.inf),
        (0, np.nan, math.inf),
        (0, -1e9, 1),
        (-1.01e9, -1e9, 1e-4),
    ],
)
def test_a_mask_that_is_lost_is_an_error(got, mask, wanted):
    assert noise(([got, mask, 3, 4], [mask, mask, 3, 4])) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("size", [3e6, 1e9, 1e25])
def test_huge_values_that_do_not_stand_apart_are_signal(size):
    got, wanted = [0, 3 * size, 4.5 * size, -np.inf], [0, 3 * size, 4 * size, -np.inf]
    assert noise((got, wanted)) == pytest.approx(0.01, rel=1e-3)
