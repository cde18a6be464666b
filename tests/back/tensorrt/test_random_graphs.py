import random

import numpy as np
import pytest

from tests.back.tensorrt.engines import built_and_compared
from tests.random_graphs import random_graph
from tests.support import run


def is_accepted(model, feed):
    try:
        return all(value.size for value in feed.values()) and all(np.isfinite(y).all() for y in run(model, feed))
    except Exception:
        return False


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_gives_the_same_numbers_at_every_size(seed):
    model, feeds = random_graph(random.Random(seed), run)
    built_and_compared(model, feeds=[feed for feed in feeds if is_accepted(model, feed)], build=False, tolerance=1e-3)
