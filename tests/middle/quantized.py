"""Quantized models as text. `name = Pair_s(x)` is short for a Q/DQ pair with the scale `s` and the zero point `z`."""

import re

import numpy as np

from mo.testing import parse

PAIR = ["QuantizeLinear", "DequantizeLinear"]


def codes(*shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(-60, 60, shape).astype(dtype)


def quantized(signature, body, zero=np.int8(-7), opset=17, **constants):  # noqa: B008
    body = re.sub(r"(\w+) = Pair_(\w+)\((\w+)\)", r"\1_q = Q_\2(\3) \1 = DQ_\2(\1_q)", body)
    body = re.sub(r"\bDQ_(\w+)\((\w+)\)", r"DequantizeLinear(\2, \1, z)", body)
    body = re.sub(r"\bQ_(\w+)\((\w+)\)", r"QuantizeLinear(\2, \1, z)", body)
    constants = {"s": np.float32(0.0213), "t": np.float32(0.0371), "z": zero} | constants
    used = {name: np.asarray(value) for name, value in constants.items() if re.search(rf"\b{name}\b", body)}
    return parse(f"g {signature} {{ {body} }}", opset, used)
