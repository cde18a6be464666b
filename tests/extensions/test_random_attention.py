"""Blocks of random steps, on sizes that are often equal or 1, so that no check of a shape passes by luck."""

import random

import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

LOWEST = float(np.finfo(np.float32).min)


def random_block(seed):
    rng, numbers, weights = random.Random(seed), np.random.default_rng(seed), {}
    batch, heads, queries, keys = rng.choice([1, 2]), rng.choice([1, 2, 4]), rng.choice([1, 2, 3]), rng.choice([2, 3])
    leads = [[batch, heads], [batch, heads], [batch * heads], [heads, batch], [1, batch * heads]]
    leads += [[batch, 2, heads // 2]] * (heads > 1)
    lead, matrix = rng.choice(leads), [queries, keys]
    inputs = []

    def fed(kind, sizes):
        inputs.append(f"{kind}{sizes} x{len(inputs)}")
        return f"x{len(inputs) - 1}"

    def some_of(sizes):
        return [size if rng.random() < 0.7 else 1 for size in sizes]

    def swapped(name):
        return f"Transpose({name}, perm={[*range(len(lead)), len(lead) + 1, len(lead)]})"

    def condition():
        if rng.random() < 0.7:
            return fed("bool", some_of(lead + matrix))
        weights[name := f"c{len(weights)}"] = np.tri(*matrix, k=rng.choice([0, 0, 1, -1]), dtype=bool)
        return name

    shared = some_of(lead)
    q, tokens = fed("float", [*lead, queries, 2]), fed("float", [*shared, keys, 2])
    weights |= {name: numbers.normal(size=(2, 2)).astype(np.float32) for name in "ab"}
    first, scores = lead, f"{q} @ {swapped(f'{tokens} @ a')}"
    for step in rng.choices(["scale", "cap", "add", "times", "select", "hide", "view", "swap"], k=rng.randint(0, 4)):
        fill = rng.choice([LOWEST, -1e9, "-1e999", -20])
        if step == "view":
            lead = rng.choice(leads)
            scores = f"Reshape({scores}, {lead + matrix})"
        elif step == "swap":
            scores, matrix = swapped(scores), matrix[::-1]
        elif step in ("add", "times"):
            scores = f"({scores}) {'+' if step == 'add' else '*'} {fed('float', some_of(lead + matrix))}"
        elif step == "select":
            scores = f"Where({condition()}, {scores}, {fill})"
        elif step == "hide":
            scores = f"({scores}) + Where({condition()}, 0, {fill})"
        else:
            scores = f"({scores}) * 0.7" if step == "scale" else f"Tanh({scores}) * 3"
    is_flipped = matrix != [queries, keys] or (queries == keys and rng.random() < 0.3)
    formula = f"p = Softmax({scores}, axis={-2 if is_flipped and rng.random() < 0.8 else -1})"
    shares = rng.choice(["p", "Where(IsNaN(p), 0, p)"])
    shares = f"Reshape({swapped(shares) if is_flipped else shares}, {[*first, queries, keys]})"
    return spelled(", ".join(inputs), f"{formula}; y = {shares} @ ({tokens} @ b)", 23, **weights)


@pytest.mark.parametrize("start", range(0, 90, 30))
def test_what_is_fused_is_right(start):
    results = [compiled_and_compared(random_block(seed)) for seed in range(start, start + 30)]
    assert sum(result.fired("fuse_attention") for result in results) >= 10
