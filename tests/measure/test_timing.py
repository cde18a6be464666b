"""Comparing two models' times, with scripted times in place of a clock."""

import itertools
import json
import random

import pytest

from mo.measure.executable import Executable
from mo.measure.runtime.profile import seconds_by_kernel
from mo.measure.timing import Workload, comparisons


class Machine:
    """Its speed drifts far more than the models differ, and now and then a run is interrupted."""

    def __init__(self, seed, jitter):
        self.random, self.jitter, self.slowdown = random.Random(seed), jitter, 1.0

    def seconds(self, true_seconds):
        self.slowdown *= 1.004
        interruption = 5 if self.jitter and self.random.random() < 0.05 else 1
        return true_seconds * self.slowdown * interruption * self.random.lognormvariate(0, self.jitter)


class Scripted(Executable):
    def __init__(self, machine, true_seconds):
        self.machine, self.true_seconds, self.loads, self.runs = machine, true_seconds, 0, 0

    def load(self):
        self.loads += 1

    def run(self, feed, outputs=None):
        return {}

    def time(self, feed, runs):
        self.runs += runs
        return [self.machine.seconds(self.true_seconds) for _ in range(runs)]


def compared(ratio, seed=0, jitter=0.05, loads=3):
    machine = Machine(seed, jitter)
    models = Scripted(machine, 0.005), Scripted(machine, 0.005 * ratio)
    *_, found = itertools.islice(comparisons(*(Workload(model, [{}]) for model in models)), loads)
    return found, models[0]


def test_a_small_gain_shows_through_drift_and_interruptions():
    found, baseline = compared(0.95)
    assert found.is_faster
    assert found.ratio == pytest.approx(0.95, abs=0.015)
    assert baseline.loads == 3


def test_equal_models_seldom_differ_by_more_than_the_noise():
    outcomes = [compared(1, seed, loads=2)[0] for seed in range(40)]
    assert sum(found.is_faster or found.is_slower for found in outcomes) <= 4


def test_a_clear_difference_takes_fewer_runs_than_a_close_one():
    (clear, baseline_of_clear), (close, baseline_of_close) = compared(3, loads=1), compared(1, loads=1)
    assert clear.is_clear
    assert not close.is_clear
    assert baseline_of_clear.runs < baseline_of_close.runs / 4


def test_a_profile_counts_each_node_by_its_median_and_a_loop_by_its_body():
    def events(name, op_type, *durations):
        return [
            {"cat": "Node", "name": f"{name}_kernel_time", "dur": x, "args": {"op_name": op_type}} for x in durations
        ]

    trace = [
        {"cat": "Session", "name": "model_run", "dur": 9999},
        *events("a_nchwc", "Conv", 900, 10, 10),
        *events("loop", "Loop", 50, 50, 50),
        *events("inner", "Add", *[2] * 12),
    ]
    assert seconds_by_kernel(json.dumps(trace), runs=3) == pytest.approx({"Conv (NCHWc)": 10e-6, "Add": 8e-6})
