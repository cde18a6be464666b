"""Coverage obligations: the places in a model that ordinary inputs leave untried, and how each is tried.

A sliding window of 2048 does nothing at 12 tokens, and random ids read few rows of a table. Each such place is an
obligation. It is met in the cheapest of three ways:

1. The result has the very same ops and constants there, so there is nothing to run.
2. The piece of both models that holds it is run alone, at the sizes or values that it needs, and agrees.
3. Both models are judged whole. A piece that differs always leads here, so a piece alone never makes a fault.

One that cannot be met leaves the result partly verified.

    proto_index.py   what a model's tensors depend on, its constants, and signatures that tell equal nodes
    obligations.py   finds the obligations in a model
    piece.py         cuts the piece around a node out of both models, and runs it
    sizes.py         meets those that need large sizes: limits on a length, and the ends of declared ranges
    values.py        meets those that need particular values: tables, trees, keys, NaN tests, caps and edge cases
    ml_inputs.py     the values that exercise the ops of ai.onnx.ml
    runner.py        what those two share
"""

from mo.measure.inputs import SamplesOnDemand
from mo.verify.config import VerifyConfig
from mo.verify.coverage.runner import Runner
from mo.verify.coverage.sizes import cover_sizes
from mo.verify.coverage.values import cover_values
from mo.verify.evidence import Evidence
from mo.verify.judge import Judge

__all__ = ["meet_obligations"]


def meet_obligations(judge: Judge, evidence: Evidence, samples: SamplesOnDemand, config: VerifyConfig) -> None:
    """Add to `evidence`. It raises Fault, or ResultCannotRun, as the judge does."""
    runner = Runner(judge, evidence, samples, config)
    cover_values(runner)
    cover_sizes(runner)
