import numpy as np
import pytest

from tests.extensions.contrib.nodes import Node, floats, weights

OPEN = pytest.mark.parametrize("open_sizes", [(), (3, 5)], ids=["fixed", "open"])


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("outputs", [(1,), (1, 1)])
def test_simplified_layer_normalization(axis, outputs):
    x = floats(3, 5, 8)
    node = Node("SimplifiedLayerNormalization", x, weights(*x.shape[axis:]), axis=axis, epsilon=0.1, outputs=outputs)
    assert "RMSNormalization" in node.check().op_types


@pytest.mark.parametrize(
    ("data", "scale"), [(np.float16, np.float16), (np.float16, np.float32), (np.float32, np.float16)]
)
def test_the_scale_sets_the_type_of_the_result(data, scale):
    Node("SimplifiedLayerNormalization", floats(3, 8, dtype=data), weights(8, dtype=scale)).check(tolerance=2e-3)


@OPEN
@pytest.mark.parametrize("skip", [(3, 5, 8), (1, 5, 8), (5, 8)])
@pytest.mark.parametrize(
    ("op_type", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_norms(op_type, vectors, skip, open_sizes):
    operands = floats(3, 5, 8), floats(*skip), *(weights(8) for _ in range(vectors))
    Node(op_type, *operands, outputs=(1, 0, 0, 1), epsilon=0.1, open_sizes=open_sizes).check()


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("outputs", [(1,), (1, 1, 1, 1)])
def test_skip_norms_of_matrices_with_only_a_scale(op_type, outputs):
    Node(op_type, floats(5, 8), floats(5, 8), weights(8), outputs=outputs).check()


def ids(*shape, below=4):
    return np.random.default_rng(shape).integers(0, below, shape).astype(np.int32)


@OPEN
@pytest.mark.parametrize("positions", [None, ids(3, 5), ids(1, 5)], ids=["counted", "given", "shared"])
def test_embeddings(positions, open_sizes):
    tables = weights(4, 8), weights(6, 8), weights(2, 8), weights(8), weights(8)
    operands = ids(3, 5), ids(3, 5, below=2), *tables, ids(3, 5, below=3), positions
    Node("EmbedLayerNormalization", *operands, outputs=(1, 1, 1), epsilon=0.1, open_sizes=open_sizes).check()


@OPEN
def test_embeddings_without_segments_or_a_mask(open_sizes):
    operands = ids(3, 5), None, weights(4, 8), weights(6, 8), None, weights(8), weights(8)
    Node("EmbedLayerNormalization", *operands, outputs=(1, 1), open_sizes=open_sizes).check()


def test_a_skip_that_the_runtime_would_repeat_is_refused():
    Node("SkipLayerNormalization", floats(4, 3, 8), floats(2, 3, 8), weights(8)).check_refused("batch of its skip")
