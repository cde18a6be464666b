"""Teach mo an op that neither ONNX nor TensorRT has, and build an engine from a model that holds it.

    mo model.onnx --extensions new_op_to_engine.py -o model.engine

`python new_op_to_engine.py` does that to a small model of its own, in the working folder. It needs TensorRT.
"""

from typing import Any

import numpy as np

import mo


def convert(op: mo.Op, net: Any) -> Any:
    squashed = net.activation("TANH", net.binary("DIV", op.inputs[0], op["limit"]))
    return net.binary("PROD", squashed, op["limit"])


soft_cap = mo.OpDefinition(
    "com.example::SoftCap",
    shape=lambda op: op.inputs[0].shape,
    # Verification runs the source's node by this, and so checks the converter against it.
    evaluate=lambda op, x: op["limit"] * np.tanh(x / op["limit"]),
    tensorrt=convert,
    axes="elementwise",
)


if __name__ == "__main__":
    from mo.testing import parse

    text = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
    g (float[N,16] x) => (float[N,4] y) {
        logits = MatMul(x, weights)
        y = com.example.SoftCap<limit = 5.0>(logits)
    }"""
    model = parse(text, weights={"weights": [16, 4]})
    result = mo.convert_model(model, extensions=soft_cap, input="x[1..8,16]", output_dir="soft_cap.engine")
    print("wrote soft_cap.engine", result.verification, *result.verification.notes, sep="\n")
