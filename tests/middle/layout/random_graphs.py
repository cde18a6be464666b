"""Random channels-last graphs, as a converter writes them: a pair of Transposes around every convolution."""

import math

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper


class Network:
    """Each step reads earlier tensors and adds one. `shapes` holds those of a batch of `batch`."""

    def __init__(self, draw, batch):
        self.draw, self.batch = draw, batch
        self.nodes, self.weights, self.shapes = [], [], {}
        self.rng = np.random.default_rng(0)

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def axis(self, x):
        return self.pick(*range(1, len(self.shapes[x])))

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def op(self, op_type, shape, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [name], **attributes))
        self.shapes[name] = tuple(shape)
        return name

    def transpose(self, x, perm):
        return self.op("Transpose", [self.shapes[x][axis] for axis in perm], x, perm=perm)

    def reshape(self, x, *sizes):
        return self.op("Reshape", (self.batch, *sizes), x, [self.pick(0, -1), *sizes])

    def resized(self, x, axis, size):
        return (*self.shapes[x][:axis], size, *self.shapes[x][axis + 1 :])

    def convolution(self, x):
        n, *pixels, channels = self.shapes[x]
        if not 1 <= len(pixels) <= 3:
            return x
        count, rank = self.pick(1, 2, 4, channels), len(pixels) + 2
        first = self.transpose(x, [0, rank - 1, *range(1, rank - 1)])
        y = self.op("Conv", (n, count, *pixels), first, self.random(count, channels, *[1] * len(pixels)))
        return self.transpose(y, [0, *range(2, rank), 1])

    def activation(self, x):
        return self.op(self.pick("Relu", "Tanh", "Neg"), self.shapes[x], x)

    def affine(self, x):
        sizes = [self.pick(1, size) for size in self.shapes[x][self.axis(x) :]]
        return self.op(self.pick("Add", "Mul", "Sub"), self.shapes[x], x, self.random(*sizes))

    def join(self, x):
        def fits(shape):
            return len(shape) == len(mine) and all(a in (1, b) for a, b in zip(shape, mine, strict=True))

        mine = self.shapes[x]
        return self.op(self.pick("Add", "Max"), mine, x, self.pick(*(y for y, z in self.shapes.items() if fits(z))))

    def concat(self, x):
        axis, other = self.axis(x), self.pick(*(y for y, shape in self.shapes.items() if shape == self.shapes[x]))
        return self.op("Concat", self.resized(x, axis, 2 * self.shapes[x][axis]), x, other, axis=axis)

    def reduce(self, x):
        shape = self.shapes[x]
        axes, keep = sorted({self.axis(x), self.axis(x)}), len(shape) < 4 or self.pick(True, False)
        result = [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]
        return self.op(self.pick("ReduceMean", "ReduceMax"), result, x, axes=axes, keepdims=keep)

    def softmax(self, x):
        return self.op("Softmax", self.shapes[x], x, axis=self.axis(x) - len(self.shapes[x]))

    def pad(self, x):
        axis, pads = self.axis(x), [0] * (2 * len(self.shapes[x]))
        pads[axis + self.pick(0, len(pads) // 2)] = 1
        return self.op(
            "Pad", self.resized(x, axis, self.shapes[x][axis] + 1), x, pads, mode=self.pick("edge", "constant")
        )

    def slice(self, x):
        axis = self.axis(x)
        return self.op("Slice", self.resized(x, axis, -(-self.shapes[x][axis] // 2)), x, [0], [99], [axis], [2])

    def gather(self, x):
        axis, shape = self.axis(x), self.shapes[x]
        indices = np.array(self.pick([0, -1], *([-1] if len(shape) > 2 else []), *([[[0], [-1]]] * (len(shape) < 5))))
        return self.op("Gather", (*shape[:axis], *indices.shape, *shape[axis + 1 :]), x, indices, axis=axis)

    def repeat(self, x):
        axis, shape = self.axis(x), self.shapes[x]
        y = self.op("Unsqueeze", (*shape[: axis + 1], 1, *shape[axis + 1 :]), x, [axis + 1])
        y = self.op("Tile", self.resized(y, axis + 1, 2), y, [1 + (at == axis + 1) for at in range(len(shape) + 1)])
        return self.reshape(y, *self.resized(x, axis, 2 * shape[axis])[1:])

    def regroup(self, x):
        axis, shape = self.axis(x), self.shapes[x]
        if len(shape) < 5 and self.pick(True, False):
            part = self.pick(*(size for size in (1, 2, 3) if shape[axis] % size == 0))
            return self.reshape(x, *shape[1:axis], shape[axis] // part, part, *shape[axis + 1 :])
        return self.reshape(x, *shape[1:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :])

    def shuffle(self, x):
        return self.transpose(x, [0, *self.draw(st.permutations(range(1, len(self.shapes[x]))))])

    def dense(self, x):
        if self.pick(True, False):
            x = self.reshape(x, math.prod(self.shapes[x][1:]))
        return self.op("MatMul", (*self.shapes[x][:-1], 3), x, self.random(self.shapes[x][-1], 3))


_STEPS = [
    *[Network.convolution] * 5,
    *[Network.activation, Network.affine, Network.join, Network.regroup] * 2,
    *(Network.concat, Network.reduce, Network.softmax, Network.pad, Network.slice, Network.gather),
    *(Network.repeat, Network.shuffle, Network.dense),
]


@st.composite
def channels_last_models(draw):
    """A model, and the batch size to run it with."""
    batch, is_dynamic = draw(st.sampled_from([(1, False), (2, False), (5, True)]))
    sizes = draw(st.lists(st.sampled_from([2, 3, 4, 6, 1]), min_size=2, max_size=4))
    network = Network(draw, batch)
    network.shapes["x"] = (batch, *sizes)
    tensors = ["x", network.convolution("x")]
    for step in draw(st.lists(st.sampled_from(_STEPS), min_size=3, max_size=12)):
        tensors.append(step(network, tensors[max(-len(tensors), network.pick(-1, -1, -1, -2, -3))]))
    read = {name for node in network.nodes for name in node.input}
    outputs = [node.output[0] for node in network.nodes if node.output[0] not in read]
    graph = helper.make_graph(
        network.nodes,
        "random",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n" if is_dynamic else batch, *sizes])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        network.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), batch
