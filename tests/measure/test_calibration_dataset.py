import contextlib

import numpy as np
import pytest

from mo.measure import dataset as dataset_module
from mo.measure.dataset import CalibrationDataset
from mo.measure.graph_copy import GraphCopy
from mo.measure.sample import Sample
from tests.support import compiled


def numbered_samples(count):
    samples = [Sample(str(index), {"x": np.full(4, index, np.float32)}) for index in range(count)]
    reference = GraphCopy(compiled("g (float[4] x) => (y) { y = Neg(x) }").context)
    return CalibrationDataset.split(lambda: samples, reference)


@pytest.mark.parametrize(
    ("count", "calibration", "held_out"), [(1, {0}, {0}), (3, {0, 1}, {2}), (9, {0, 1, 2, 4, 5, 6, 8}, {3, 7})]
)
def test_every_fourth_sample_is_held_out(count, calibration, held_out):
    dataset = numbered_samples(count)
    assert dataset.held_out == held_out
    assert {int(sample.label) for sample, _ in dataset.runs(lambda feed: feed)} == calibration


def test_at_most_64_are_held_out_and_they_are_spread():
    held_out = numbered_samples(1000).held_out
    assert 32 < len(held_out) <= 64
    assert max(held_out) > 980


def test_reference_outputs_are_kept_as_far_as_they_fit(monkeypatch):
    monkeypatch.setattr(dataset_module, "_CACHE_BYTES", 32)  # two outputs
    dataset = numbered_samples(12)

    def outputs():
        with contextlib.closing(dataset):
            return [values["y"] for _, values in dataset.reference_runs(dataset.held_out, "testing")]

    first, second = outputs(), outputs()
    assert [a is b for a, b in zip(first, second, strict=True)] == [True, True, False]
    assert [value[0] for value in second] == [-3, -7, -11]


def test_a_repeat_is_neither_held_out_nor_calibrated_on():
    samples = [Sample("", {"x": np.full(4, index % 3)}) for index in range(24)]
    dataset = CalibrationDataset.split(lambda: samples, reference=None)
    assert (dataset.calibration, dataset.held_out) == ({0, 1}, {2})
    assert CalibrationDataset.all_held_out(lambda: samples, reference=None).held_out == {0, 1, 2}


def test_texts_that_only_start_alike_are_no_repeats():
    samples = [Sample("", {"x": np.array(text * step)}, is_continuation=step > 0) for text in (1, 2) for step in (0, 1)]
    dataset = CalibrationDataset.split(lambda: samples, reference=None)
    assert (dataset.calibration, dataset.held_out) == ({0, 1}, {2, 3})
