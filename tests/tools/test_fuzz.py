"""The quick, seeded run. `python -m tools.fuzz KIND --only NUMBER` repeats a case."""

from collections import Counter

import pytest

from tools import fuzz


@pytest.mark.parametrize("kind", fuzz.KINDS)
def test_each_mutated_input_ends_in_a_result_or_a_refusal(kind, tmp_path):
    endings = Counter()
    for number in range(60):
        try:
            endings[fuzz.run_case(kind, number, tmp_path, verify=number % 3 == 0)] += 1
        except Exception as error:
            fuzz.add_note(error, f"python -m tools.fuzz {kind} --only {number}")
            raise
    assert 0 < endings["refused"] < endings.total()


def test_the_long_run_reports_what_it_counted(capsys):
    assert not fuzz.search(["flags"], 0, 0.2, fuzz.seeds.models(), verify=False)
    assert "cases" in capsys.readouterr().out
