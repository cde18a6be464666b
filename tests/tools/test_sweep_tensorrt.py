import os
from dataclasses import replace

import pytest

from tools import sweep_tensorrt
from tools.node_cases import node_cases
from tools.sweep_tensorrt import Verdict, judge, sweep
from tools.tensorrt_ops_page import page


@pytest.fixture(scope="module")
def sample():
    """Neighbours in the order of names are variants of one op, so a stride reaches most ops."""
    return list(sweep(sorted(node_cases(), key=lambda case: case.name)[::7]))


def test_no_case_of_the_sample_is_wrong_or_crashes(sample):
    assert [(x.case.name, x.detail) for x in sample if x.verdict in (Verdict.WRONG, Verdict.CRASHED)] == []


def test_four_fifths_of_the_sample_build(sample):
    assert sum(outcome.verdict.is_built for outcome in sample) >= 0.8 * len(sample)


def test_the_page_says_how_each_op_is_supported(sample):
    text = page(sample)
    for row in ("| Conv | converted |", "| DFT | lowered |", "| StringSplit | not supported |"):
        assert row in text


@pytest.mark.parametrize("name", ["test_abs", "test_dft_inverse", "test_max_float64"])
def test_a_wrong_number_is_not_excused(name):
    (case,) = node_cases(f"^{name}$")
    expected = {output: value + 1 for output, value in case.expected.items()}
    assert judge(replace(case, expected=expected), build=False)[0] is Verdict.WRONG


def test_the_sweep_goes_on_after_its_worker_dies(monkeypatch):
    monkeypatch.setattr(
        sweep_tensorrt, "judge", lambda case, build: os._exit(1) if case.name == "test_abs" else judge(case, False)
    )
    verdicts = {outcome.case.name: outcome.verdict for outcome in sweep(list(node_cases("^test_(abs|neg|relu)$")))}
    assert verdicts == {"test_abs": Verdict.CRASHED, "test_neg": Verdict.RIGHT, "test_relu": Verdict.RIGHT}
