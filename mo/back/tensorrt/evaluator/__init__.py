"""Read a TensorRT network back and evaluate it on the CPU. This checks the network as defined, not TensorRT's kernels.

`reader` turns the network into the plain objects of `layer`, `engine` decides what runs when, and `layers/` holds the
arithmetic, which follows NVIDIA's documentation. `tools/calibrate_evaluator.py` checks it on the parser's networks.
"""

from mo.back.tensorrt.evaluator.engine import evaluate_definition, evaluate_network, read_network
from mo.back.tensorrt.evaluator.layer import CannotEvaluate
from mo.back.tensorrt.evaluator.reader import NetworkDefinition

__all__ = ["CannotEvaluate", "NetworkDefinition", "evaluate_definition", "evaluate_network", "read_network"]
