"""Compile random graphs under random flags, and list each one that verification rejects, or that crashes.

    python -m tools.false_alarms 0 2000         # the seeds from 0 up to 2000
    python -m tools.false_alarms 17 18 --show   # one case, with its graph and the whole error

No transform is planted, so each rejection is either a false alarm or a wrong rewrite. A case depends on its seed alone.
For TensorRT, the network is evaluated on the CPU, and no engine is built.
"""

from __future__ import annotations

import argparse
import logging
import sys
import traceback
from collections import Counter
from random import Random
from typing import Any

import numpy as np
import onnx

import mo
from mo.errors import MismatchError, MoError
from tests.random_graphs import Grower, random_graph, show
from tests.support import run

FAILURES = ("rejected", "crashed")


def _quantize(grower: Any, x: str) -> Any:
    scale = np.array(grower.random.choice([0.05, 0.125, 0.0371]), np.float32)
    zero_point = grower.random.choice([np.array(0, np.int8), np.array(128, np.uint8)])
    return grower.node("DequantizeLinear", grower.node("QuantizeLinear", x, scale, zero_point), scale, zero_point)


def _jump(grower: Any, x: str) -> Any:
    op_type = grower.random.choice(["Round", "Floor", "Sign", "Greater"])
    if op_type == "Greater":
        return grower.node("Where", grower.node("Greater", x, grower.floats()), x, grower.twin(x))
    return grower.node(op_type, x)


def _select(grower: Any, x: str) -> Any:
    axis = grower.axis(x)
    return grower.node("GatherElements", grower.twin(x), grower.node("ArgMax", x, axis=axis), axis=axis)


def _normalize(grower: Any, x: str) -> Any:
    shape = grower.shapes[x]
    if len(shape) < 3 or grower.random.random() < 0.5:
        return grower.node("LayerNormalization", x, grower.floats(shape[-1]))
    return grower.node("InstanceNormalization", x, grower.floats(shape[1]), grower.floats(shape[1]))


def _resample(grower: Any, x: str) -> Any:
    if len(grower.shapes[x]) != 4:
        return _normalize(grower, x)
    if grower.random.random() < 0.5:
        return grower.node("GlobalAveragePool", x)
    mode = grower.random.choice(["nearest", "linear"])
    return grower.node("Resize", x, "", np.array([1, 1, 2, 2], np.float32), mode=mode)


# These add what rounding can tip or drift: discontinuous ops, and sums over many values.
_STEPS = (*Grower.STEPS, _quantize, _quantize, _jump, _select, _normalize, _resample)


def _random_flags(random: Random, model: onnx.ModelProto) -> dict[str, Any]:
    dims = model.graph.input[0].type.tensor_type.shape.dim
    sizes = [dim.dim_value for dim in dims]  # 0 for a dynamic one
    flags: dict[str, Any] = {}
    if random.random() < 0.4:
        flags["backend"] = "tensorrt"
    elif random.random() < 0.3:
        flags["opset"] = random.choice([17, 19, 21, 23])
    if random.random() < 0.3:
        flags |= random.choice([{"precision": "fp16"}, {"precision": "bf16"}, {"compress_to_fp16": True}])
    if random.random() < 0.15:
        flags["standard_ops"] = True
    if sizes[0] <= 1 and random.random() < 0.4:
        flags["batch"] = random.choice(["3", "1..4"])
    # An engine needs a range for each dynamic dim.
    named = [dim.dim_param for dim in dims[1 if "batch" in flags else 0 :] if dim.dim_param]
    if named and ("backend" in flags or random.random() < 0.2):
        flags["dims"] = ",".join(f"{name}=1..{random.choice([4, 6, 40])}" for name in named)
    if len(sizes) == 4 and random.random() < 0.3:
        flags["layout"] = random.choice(["x(nchw->nhwc)", "x(nchw)"])
        if sizes[1] and random.random() < 0.6:
            flags["mean_values"] = f"x{[round(random.uniform(-1, 1), 2) for _ in range(sizes[1])]}"
        if sizes[1] == 3 and random.random() < 0.5:
            flags["reverse_input_channels"] = True
    if random.random() < 0.1:
        flags["scale"] = random.choice([2, 255])
    return flags


def random_case(seed: int) -> tuple[onnx.ModelProto, dict[str, Any]]:
    random = Random(seed)
    model, _ = random_graph(random, run, choices=_STEPS)  # type: ignore[no-untyped-call]
    return model, _random_flags(random, model)


def ending_of(model: onnx.ModelProto, flags: dict[str, Any]) -> tuple[str, str]:
    """Verification's status, "refused", or one of `FAILURES`, and what was said."""
    try:
        verification = mo.convert_model(model, **flags).verification
    except MismatchError as error:
        return "rejected", str(error)
    except MoError as error:
        return "refused", str(error)
    except Exception:
        return "crashed", traceback.format_exc(limit=-2)
    return verification.status, "\n".join(verification.notes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--show", action="store_true", help="print every case, with its graph")
    arguments = parser.parse_args()
    logging.disable()
    endings: Counter[str] = Counter()
    for seed in range(arguments.start, arguments.stop):
        model, flags = random_case(seed)
        ending, message = ending_of(model, flags)
        endings[ending] += 1
        if arguments.show:
            print(show(model))  # type: ignore[no-untyped-call]
        if arguments.show or ending in FAILURES:
            print(f"seed {seed}, {flags}: {ending}: {message}", flush=True)
    print(dict(endings))
    return any(ending in endings for ending in FAILURES)


if __name__ == "__main__":
    sys.exit(main())
