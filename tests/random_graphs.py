"""Random small graphs of the ops that the rules touch.

A graph is grown on one concrete input shape, and then declared with some dims dynamic. At other sizes it may fail, and
wherever it does not, the compiled graph must agree with it.
"""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18


class Grower:
    def __init__(self, random):
        self.random, self.nodes, self.weights, self.shapes = random, [], [], {}
        self.rng = np.random.default_rng(random.randrange(2**32))

    def node(self, op_type, *operands, outputs=1, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
                self.weights.append(numpy_helper.from_array(array, operand := f"w{len(self.weights)}"))
            names.append(operand)
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def floats(self, *shape):
        if self.random.random() < 0.2:
            return np.full(shape, self.random.choice([0, 1, 1, -1]), np.float32)
        return np.asarray(self.rng.uniform(0.5, 1.5, shape) * self.rng.choice([-1, 1], shape), np.float32)

    def size(self, x, axis):
        """One dim as a vector, read in one of the ways that exporters have."""
        match self.random.randrange(4):
            case 0:
                return self.node("Unsqueeze", self.node("Gather", self.node("Shape", x), axis), [0])
            case 1:
                narrow = self.node("Slice", self.node("Cast", self.node("Shape", x), to=6), [axis], [axis + 1])
                return self.node("Cast", narrow, to=7)
            case 2:
                return self.node("Shape", x, start=axis, end=axis + 1)
        return [self.shapes[x][axis]]

    def axis(self, x):
        return self.random.randrange(len(self.shapes[x]))

    def twin(self, x):
        return self.random.choice([name for name, shape in self.shapes.items() if shape == self.shapes[x]])

    # Each step below takes a float tensor of rank 1 or more, and returns others.

    def unary(self, x):
        return self.node(self.random.choice(["Relu", "Neg", "Abs", "Tanh", "Identity", "Sigmoid"]), x)

    def clamp(self, x):
        return self.node(self.random.choice(["Min", "Max"]), x, self.floats())

    def affine(self, x):
        shape = [size if self.random.random() < 0.3 else 1 for size in self.shapes[x][self.axis(x) :]]
        operands = [x, self.floats(*self.random.choice([shape, shape, [], [1, *shape]]))]
        op_type = self.random.choice(["Add", "Sub", "Mul", "Div"])
        if op_type == "Div":
            return self.node(op_type, x, operands[1] + np.float32(3))
        return self.node(op_type, *operands[:: self.random.choice([1, -1])])

    def binary(self, x):
        other = self.twin(x)
        if self.random.random() < 0.4:
            other = self.node("ReduceMax", other, [self.axis(x)])
            other = self.node("Expand", other, self.node("Shape", x)) if self.random.random() < 0.5 else other
        return self.node(self.random.choice(["Add", "Sub", "Mul", "Max"]), x, other)

    def where(self, x):
        condition = self.node("Not", self.node("Less", x, x if self.random.random() < 0.3 else self.floats() + 50))
        return self.node("Where", condition, self.twin(x), self.floats())

    def cast(self, x):
        return self.node("Cast", self.node("Cast", x, to=11), to=1)

    def transpose(self, x):
        rank = len(self.shapes[x])
        return self.node("Transpose", x, perm=self.random.sample(range(rank), rank))

    def reshape(self, x):
        shape, axis = self.shapes[x], self.axis(x)
        sizes = [
            self.random.choice([[0], self.size(x, at)]) if at < axis else self.size(x, at) for at in range(len(shape))
        ]
        if shape[axis] % 2 == 0:
            sizes[axis : axis + 1] = [self.node("Div", sizes[axis], [2]), [2]]
        elif axis + 1 < len(shape):
            sizes[axis : axis + 2] = [self.node("Mul", sizes[axis], sizes[axis + 1])]
        if self.random.random() < 0.4:
            sizes[self.random.randrange(len(sizes))] = [-1]
        return self.node("Reshape", x, self.node("Concat", *sizes, axis=0))

    def squeeze(self, x):
        ones = [axis for axis, size in enumerate(self.shapes[x]) if size == 1]
        if ones and len(self.shapes[x]) > 1:
            return self.node("Squeeze", x, [self.random.choice(ones)])
        return self.random.choice(
            [self.node("Unsqueeze", x, [self.axis(x)]), self.node("Flatten", x, axis=self.axis(x))]
        )

    def slice(self, x):
        axis, pick = self.axis(x), self.random.choice
        if self.random.random() < 0.2:
            return self.node("Slice", x, [pick([-1, 2])], [pick([-99, 0])], [axis], [pick([-1, -2])])
        end = pick([[2], [-1], [2**63 - 1], self.node("Sub", self.size(x, axis), [pick([0, 1])])])
        return self.node("Slice", x, [pick([0, 0, 1, -2])], end, [axis], [pick([1, 1, 2])])

    def halves(self, x):
        axis = self.axis(x)
        if self.random.random() < 0.5:
            return self.node("Split", x, outputs=2, axis=axis, num_outputs=2)
        return [self.node("Slice", x, [0], [1], [axis]), self.node("Slice", x, [1], [99], [axis])]

    def gather(self, x):
        return self.node("Gather", x, self.random.choice([0, -1, [0], [-1, 0]]), axis=self.axis(x))

    def concat(self, x):
        return self.node("Concat", *self.random.sample([x, self.twin(x)], 2), axis=self.axis(x))

    def pad(self, x):
        rank, spared = len(self.shapes[x]), self.random.choice([0, 2, 2])
        pads = [self.random.choice([0, 1]) if axis % rank >= spared else 0 for axis in range(2 * rank)]
        return self.node("Pad", x, pads, *[self.floats()] * self.random.choice([0, 0, 1]))

    def reduce(self, x):
        op_type = self.random.choice(["ReduceSum", "ReduceMax", "ReduceMean"])
        return self.node(op_type, x, [self.axis(x)], keepdims=self.random.choice([0, 1]))

    def softmax(self, x):
        return self.node("Softmax", x, axis=self.axis(x))

    def dense(self, x):
        return self.node("MatMul", x, self.floats(self.shapes[x][-1], self.random.choice([1, 2, 3])))

    def window(self, x):
        shape, pick = self.shapes[x], self.random.choice
        if len(shape) not in (3, 4):
            return self.dense(x)
        kernel = [pick([1, min(size, 3)]) for size in shape[2:]]
        settings = {"kernel_shape": kernel, "strides": [pick([1, 2]) for _ in kernel]}
        settings["pads"] = [pick([0, 0, size // 2]) for size in kernel * 2]
        op_type = pick(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
        if "Pool" in op_type:
            return self.node(op_type, x, **settings)
        channels = [2, shape[1]][:: 1 if op_type == "Conv" else -1]
        return self.node(op_type, x, self.floats(*channels, *kernel), *[self.floats(2)] * pick([0, 1]), **settings)

    def batch_norm(self, x):
        if len(self.shapes[x]) < 2:
            return self.affine(x)
        gamma, beta, mean, variance = (self.floats(self.shapes[x][1]) for _ in range(4))
        return self.node("BatchNormalization", x, gamma, beta, mean, np.abs(variance) + 1)

    STEPS = (
        *(unary, clamp, affine, affine, affine, binary, where, cast, transpose, transpose, reshape, reshape, squeeze),
        *(slice, halves, gather, concat, pad, reduce, softmax, dense, window, window, batch_norm),
    )

    def model(self, inputs, outputs):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info(name, 1, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, 1, None) for name in outputs],
            self.weights,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def random_graph(random, run, steps=8, choices=Grower.STEPS):
    """A model and its feeds. `run(model, feed)` tells each new tensor's shape."""
    grower = Grower(random)
    shape = [random.choice([1, 2, 3, 4]) for _ in range(random.choice([2, 3, 4, 4]))]
    inputs = dict.fromkeys(["x", "z"][: random.choice([1, 1, 2])], shape)
    grower.shapes.update(inputs)

    def feed(shapes):
        return {name: grower.rng.uniform(-2, 2, each).astype(np.float32) for name, each in shapes.items()}

    for _ in range(steps):
        names, size = list(grower.shapes), len(grower.nodes)
        results = random.choice(choices)(grower, names[-1] if random.random() < 0.8 else random.choice(names))
        results = [results] if isinstance(results, str) else results
        try:
            found = [list(value.shape) for value in run(grower.model(inputs, results), feed(inputs))]
        except Exception:
            found = [[0]]
        if all(0 < len(each) < 6 and 0 < math.prod(each) < 2000 for each in found):
            grower.shapes.update(zip(results, found, strict=True))
        else:
            del grower.nodes[size:]
    *inner, last = grower.shapes
    outputs = [last, *(name for name in inner if random.random() < 0.1)]
    dynamic = [random.random() < 0.5 for _ in shape]
    declared = [f"d{axis}" if dynamic[axis] else size for axis, size in enumerate(shape)]
    feeds = [feed(inputs)]
    for _ in range(3):
        other = [
            random.choice([size, 1, size + 2]) if varies else size for size, varies in zip(shape, dynamic, strict=True)
        ]
        if dynamic[0] and random.random() < 0.2:
            other[0] = 0
        feeds.append(feed(dict.fromkeys(inputs, other)))
    return grower.model(dict.fromkeys(inputs, declared), outputs), feeds


def show(model):
    return onnx.printer.to_text(model)
