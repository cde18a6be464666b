import numpy as np
import pytest

from mo.back.onnx import kernel_costs
from mo.transform.capabilities import ConversionCost, KernelCost
from tools.fit_quantization_costs import CONSTANTS, Network, Timed, as_source, fit, time_forms


def test_the_fit_recovers_the_constants_and_prints_the_whole_table():
    random = np.random.default_rng(0)
    seconds = random.uniform(1, 2, len(CONSTANTS))
    amounts = random.uniform(0, 1, (200, len(CONSTANTS)))
    found, errors = fit([Timed(list(row), row @ seconds + 3) for row in amounts])
    assert list(found.values()) == pytest.approx(seconds)
    assert np.abs(errors).max() < 1e-9
    table = {"KernelCost": KernelCost, "ConversionCost": ConversionCost}
    exec(as_source(found), table)
    assert table["KERNELS"].keys() == kernel_costs.KERNELS.keys()
    assert table["KERNELS"]["float MatMul"].multiplication == 1


def test_each_form_of_a_matmul_is_timed_with_its_own_terms():
    timings = time_forms(Network(1, 8, 128).dense(64), rounds=1)
    assert len({tuple(each.amounts) for each in timings}) == len(timings) == 6
    assert timings[0].amounts[0] == 8 * 128 * 64
