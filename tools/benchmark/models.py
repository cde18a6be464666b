"""Models of any size, with seeded random weights: models KIND SIZE PATH."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shapes: TypeAlias = dict[str, list[int | str | None]]


class Draft:
    """A graph in the making."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int, deviation: float = 0.1) -> str:
        return self.constant(self.rng.standard_normal(shape, np.float32) * np.float32(deviation))

    def linear(self, x: str, inputs: int, outputs: int, output: str = "") -> str:
        product = self.op("MatMul", x, self.weight(inputs, outputs, deviation=inputs**-0.5))
        return self.op("Add", product, self.weight(outputs), output=output)

    def channels_last_conv(self, x: str, inputs: int, outputs: int, output: str = "") -> str:
        planes = self.op("Transpose", x, perm=[0, 3, 1, 2])
        planes = self.op(
            "Conv", planes, self.weight(outputs, inputs, 3, 3, deviation=(9 * inputs) ** -0.5), pads=[1] * 4
        )
        return self.op("Transpose", planes, perm=[0, 2, 3, 1], output=output)

    def residual_blocks(self, count: int, channels: int) -> str:
        """Ten nodes each, as a channels-last framework exports them. They lead from x0 to x1 and so on."""
        for n in range(count):
            y = self.channels_last_conv(f"x{n}", channels, channels)
            y = self.op("Add", self.op("Mul", y, self.weight(channels)), self.weight(channels, deviation=0.02))
            y = self.op("Tanh", self.op("Reshape", y, self.op("Shape", f"x{n}")), output=f"active{n}")
            self.op("Add", f"x{n}", self.op("Identity", y), output=f"x{n + 1}")
        return f"x{count}"

    def save(self, inputs: Shapes, outputs: Shapes, path: Path) -> None:
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
            for shapes in (inputs, outputs)
        ]
        graph = helper.make_graph(self.nodes, "benchmark", *ports, self.weights)
        onnx.save_model(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def nodes(count: int, path: Path) -> None:
    """Residual blocks and nothing else."""
    draft = Draft()
    y = draft.residual_blocks(count // 10, 4)
    draft.save({"x0": ["batch", 6, 10, 4]}, {y: ["batch", 6, 10, 4]}, path)


def cnn(count: int, path: Path, channels: int = 8) -> None:
    """A classifier of about this many nodes, with its batch of 1 built in. Beside it go samples.npy and head.onnx."""
    draft = Draft()
    draft.channels_last_conv("image", 3, channels, output="x0")
    pooled = draft.op("ReduceMean", draft.residual_blocks(max(1, count // 10), channels), axes=[1, 2], output="pooled")
    draft.linear(draft.op("Reshape", pooled, draft.constant([1, channels])), channels, 10, output="scores")
    draft.save({"image": [1, 16, 16, 3]}, {"scores": [1, 10]}, path)
    np.save(path.with_name("samples.npy"), draft.rng.standard_normal((16, 16, 16, 3), np.float32))
    head(1, path.with_name("head.onnx"))


def wide_cnn(count: int, path: Path) -> None:
    """With enough channels that its layers gain from being quantized."""
    cnn(count, path, channels=64)


def head(_: int, path: Path) -> None:
    """A small model that can follow `cnn`, or itself."""
    draft, x = Draft(), "features"
    for _layer in range(10):
        x = draft.op("Tanh", draft.linear(x, 10, 10))
    draft.save({"features": [1, 10]}, {x: [1, 10]}, path)


def frame(_: int, path: Path) -> None:
    """A small classifier: what grows is the frame that it is given."""
    cnn(30, path)


def encoder(layers: int, path: Path) -> None:
    """A transformer with dynamic axes, which splits its heads in five axes as timm does."""
    draft, x, size = Draft(), "hidden", 64
    op, constant = draft.op, draft.constant

    def normalized(value: str) -> str:
        return op("LayerNormalization", value, draft.weight(size, deviation=1), draft.weight(size))

    for _ in range(layers):
        leading = op("Slice", op("Shape", x), constant([0]), constant([2]))
        packed = op(
            "Reshape", draft.linear(normalized(x), size, 3 * size), op("Concat", leading, constant([3, 4, 16]), axis=0)
        )
        packed = op("Transpose", packed, perm=[2, 0, 3, 1, 4])
        query, key, value = (op("Gather", packed, constant(index)) for index in range(3))
        scores = op("Mul", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])), constant(np.float32(0.25)))
        heads = op("Transpose", op("MatMul", op("Softmax", scores), value), perm=[0, 2, 1, 3])
        x = op("Add", x, draft.linear(op("Reshape", heads, op("Shape", x)), size, size))
        wide = draft.linear(normalized(x), size, 2 * size)
        gate = op("Add", op("Erf", op("Div", wide, constant(np.float32(2**0.5)))), constant(np.float32(1)))
        x = op("Add", x, draft.linear(op("Mul", op("Mul", wide, gate), constant(np.float32(0.5))), 2 * size, size))
    draft.save({"hidden": ["batch", "tokens", size]}, {x: ["batch", "tokens", size]}, path)


def ports(count: int, path: Path) -> None:
    """This many caches, each an input that is extended by a row and returned."""
    draft, x = Draft(), "x"
    for n in range(count):
        present = draft.op("Concat", f"past{n}", draft.linear(x, 8, 8), axis=0, output=f"present{n}")
        x = draft.op("Tanh", draft.op("ReduceMean", present, axes=[0]))
    inputs: Shapes = {"x": [1, 8]} | {f"past{n}": [4, 8] for n in range(count)}
    draft.save(inputs, {x: [1, 8]} | {f"present{n}": [5, 8] for n in range(count)}, path)


def width(count: int, path: Path) -> None:
    """Inputs whose dims are all unrelated: a Sum of as many, and a chain of Concats that takes in one at a time."""
    draft, names = Draft(), [f"x{n}" for n in range(count)]
    y = draft.op("Sum", *names)
    for name in names:
        y = draft.op("Concat", y, name, axis=0)
    draft.save({name: [None, 4] for name in names}, {y: [None, 4]}, path)


def detector(anchors: int, path: Path) -> None:
    """A head that gives a box and 80 scores for each anchor."""
    draft = Draft()
    boxes, scores = (draft.op("Sigmoid", draft.op("MatMul", draft.weight(rows, 8), "features")) for rows in (4, 80))
    y = draft.op("Concat", draft.op("Mul", boxes, draft.constant(np.float32(640))), scores, axis=1)
    draft.save({"features": [1, 8, anchors]}, {y: [1, 84, anchors]}, path)


def dense(size: int, path: Path) -> None:
    """Dense layers of 1 MB each, in the model's own file."""
    draft, x = Draft(), "x"
    for _ in range(size):
        x = draft.op("Add", x, draft.op("Tanh", draft.op("MatMul", x, draft.weight(512, 512, deviation=0.005))))
    draft.save({"x": ["batch", 512]}, {x: ["batch", 512]}, path)


def megabytes(size: int, path: Path) -> None:
    """Dense layers of 16 MB each, in an external file."""
    draft, x, data = Draft(), "x", path.with_suffix(".data")
    with data.open("wb") as file:
        for n in range(size // 16):
            place = {"location": data.name, "offset": file.tell(), "length": 16 << 20}
            notes = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
            draft.weights.append(
                onnx.TensorProto(name=f"w{n}", dims=[2048, 2048], data_type=1, data_location=1, external_data=notes)
            )
            file.write(draft.rng.random((2048, 2048), np.float32).data)
            x = draft.op("Tanh", draft.op("MatMul", x, f"w{n}"))
    draft.save({"x": ["batch", 2048]}, {x: ["batch", 2048]}, path)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
