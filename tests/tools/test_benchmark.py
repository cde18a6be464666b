import subprocess
import sys
from pathlib import Path

from defusedxml import ElementTree


def test_the_benchmark_counts_ops_and_draws_a_plot(tmp_path):
    command = [sys.executable, "-m", "tools.benchmark", "--nodes", "30", "--tools", "mo,ort"]
    printed = subprocess.check_output(
        [*command, "--plot", tmp_path / "p.svg"], cwd=Path(__file__).parents[2], text=True
    )
    assert "| All | 11 ops" in printed
    assert "failed" not in printed
    assert "11" in [each.text for each in ElementTree.parse(tmp_path / "p.svg").iter()]
