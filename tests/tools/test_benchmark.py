import subprocess
import sys
from pathlib import Path

import pytest
from defusedxml import ElementTree

from mo.cli.arguments import parse_arguments
from tools.benchmark.features import FEATURES
from tools.benchmark.growth import command_line


def test_the_benchmark_counts_ops_and_draws_a_plot(tmp_path):
    command = [sys.executable, "-m", "tools.benchmark", "--nodes", "30", "--tools", "mo,ort"]
    printed = subprocess.check_output(
        [*command, "--plot", tmp_path / "p.svg"], cwd=Path(__file__).parents[2], text=True
    )
    assert "| All | 11 ops" in printed
    assert "failed" not in printed
    assert "11" in [each.text for each in ElementTree.parse(tmp_path / "p.svg").iter()]


def test_a_feature_is_timed_at_two_sizes_in_both_ways():
    command = [sys.executable, "-m", "tools.benchmark", "--features", "tensors", "--scale", "0.03"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    name, size, *cells = printed.splitlines()[-1].strip("| ").split(" | ")
    assert (name, size) == ("tensors", "9 nodes")
    assert [len([float(figure) for figure in cell.split(",")]) for cell in cells] == [2, 1, 2, 2, 1, 2]


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.name)
def test_the_command_takes_the_flags_of_each_feature(feature, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in feature.files.items():
        (tmp_path / name).write_text(text)
    command, _ = parse_arguments([feature.source, *command_line(feature.flags_at(3))])
    assert str(command.model) == feature.source
