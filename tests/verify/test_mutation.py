"""Faults planted in random graphs are never verified, and the graphs without them are never rejected."""

import contextlib
import random

import numpy as np
import pytest

import mo
from mo.graph import dtypes
from tests.random_graphs import random_graph, show
from tests.support import compiled, run

FAULTS = {
    "scaled": lambda build, x: build.Mul(x, 1.05),
    "shifted": lambda build, x: build.Add(x, 0.1),
    "negated": lambda build, x: build.Neg(x),
    "floored": lambda build, x: build.Max(x, -1.0),
    "capped": lambda build, x: build.Min(x, 1.5),
    "rounded": lambda build, x: build.Round(x),
    "reversed": lambda build, x: build.Slice(x, [-1], [-(2**62)], [-1], [-1]) if x.rank else build.Abs(x),
}
LEAST_HARM = {"fp32": 0.005, "fp16": 0.1}


def planted(kind, place):
    @mo.graph_transform()
    def planted_fault(graph, context):
        ops = [op for op in graph.walk() if len(op.outputs) == 1 and op.output.dtype is dtypes.FLOAT32]
        for op in ops[int(place * len(ops)) :][:1]:
            build = context.builder(op)
            build.replace(op.output, FAULTS[kind](build, build.copy(op)[0]))
            build.finish()

    return planted_fault


def harm(source, result, feed):
    """The largest relative error of an output, found without the verifier."""
    pairs = [(a.astype(float), b.astype(float)) for a, b in zip(run(source, feed), run(result, feed), strict=True)]
    errors = (np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-3) if a.shape == b.shape else 1 for a, b in pairs)
    return max((error for error in errors if np.isfinite(error)), default=0)


def statuses(seed, precision):
    """That of the sound graph, and that of the faulty one, or None if the fault does no harm."""
    rng = random.Random(seed)
    model, feeds = random_graph(rng, run)
    print(show(model))
    fault = planted(rng.choice(list(FAULTS)), rng.random())
    sound = mo.convert_model(model, precision=precision).verification.status
    if harm(model, compiled(model, extensions=[fault]).proto, feeds[0]) < LEAST_HARM[precision]:
        return sound, None
    with contextlib.suppress(mo.MismatchError):
        return sound, mo.convert_model(model, precision=precision, extensions=[fault]).verification.status
    return sound, "caught"


@pytest.mark.parametrize(("precision", "seeds"), [("fp32", range(40)), ("fp16", range(40, 60))])
def test_no_planted_fault_is_verified(precision, seeds):
    found = {seed: statuses(seed, precision) for seed in seeds}
    assert [seed for seed, (_, faulty) in found.items() if faulty == "verified"] == []
    assert sum(faulty == "caught" for _, faulty in found.values()) >= len(seeds) / 3
    assert sum(sound == "verified" for sound, _ in found.values()) >= len(seeds) / 2
