import numpy as np
import pytest

import mo
from mo.testing import assert_same, compiled, run
from tests.extensions.contrib.nodes import Node, floats, weights


@pytest.mark.parametrize(
    ("op_type", "operands", "settings"),
    [
        ("Gelu", 1, {}),
        ("BiasGelu", 2, {}),
        ("FastGelu", 1, {}),
        ("FastGelu", 2, {}),
        ("QuickGelu", 1, {}),
        ("QuickGelu", 1, {"alpha": 1.0}),
    ],
)
def test_the_gelu_family(op_type, operands, settings):
    Node(op_type, *[floats(3, 5, 8), weights(8)][:operands], open_sizes=[3], **settings).check(tolerance=1e-5)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
        (None, None),
    ],
)
def test_a_convolution_adds_its_residual_before_the_activation(activation, parameters):
    operands = floats(2, 4, 7, 6), weights(6, 2, 3, 3), weights(6), floats(2, 6, 5, 4)
    Node("FusedConv", *operands, group=2, activation=activation, activation_params=parameters).check()


@pytest.mark.parametrize(
    "window",
    [
        {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "VALID", "strides": [3, 2], "kernel_shape": [3, 2]},
    ],
)
def test_the_windows_of_a_convolution(window):
    Node("FusedConv", floats(2, 4, 7, 9), weights(6, 4, 3, 2), activation="Relu", **window).check()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Softsign", {}),
        ("Softplus", {}),
        ("Elu", {"alpha": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("Selu", {"alpha": 1.5, "gamma": 0.7}),
        ("HardSigmoid", {"alpha": 0.1, "beta": 0.3}),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.3}),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.3}),
    ],
)
def test_the_activations_of_a_gemm(activation, parameters):
    named = {f"activation_{name}": value for name, value in parameters.items()}
    operands = floats(4, 3), weights(5, 4), weights(5)
    Node("FusedGemm", *operands, transA=1, transB=1, alpha=0.5, beta=2.0, activation=activation, **named).check()


def test_an_activation_without_a_form_is_named():
    Node("FusedGemm", floats(3, 4), weights(4, 5), activation="Wobble").check_refused("activation is Wobble")
    Node("FusedGemm", floats(3, 4), weights(4, 5), activation="Elu").check_refused("Elu lacks its alpha")


@pytest.mark.parametrize(
    ("a", "b", "settings"),
    [
        ((2, 1, 3, 4), (6, 4, 5), {"alpha": 0.5}),
        ((2, 4, 3), (5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (2, 6, 4, 5), {"transBatchA": 1}),
        ((4, 2, 6, 3), (5, 2, 6, 4), {"transBatchA": 1, "transA": 1, "transBatchB": 1, "transB": 1}),
        ((4,), (2, 4, 5), {"transA": 1}),
        ((2, 3, 4), (4,), {"transB": 1}),
    ],
)
def test_fused_matmul(a, b, settings):
    Node("FusedMatMul", floats(*a), floats(*b), **settings).check()


def test_the_older_name_of_fused_matmul():
    Node("TransposeMatMul", floats(3, 4), floats(5, 4), transB=1).check()


GPU_ONLY = [
    Node("BiasSplitGelu", floats(2, 5, 8), weights(8)),
    Node("GemmFastGelu", floats(2, 5, 8), weights(8, 4), weights(4)),
    Node("BiasAdd", floats(2, 5, 8), weights(8), floats(2, 5, 8)),
    Node("GroupNorm", floats(2, 3, 5, 8), weights(8), weights(8), groups=2, activation=1),
    Node("GroupNorm", floats(2, 8, 3, 5), weights(8), weights(8), groups=4, activation=0, channels_last=0, epsilon=0.1),
    *(
        Node("SkipGroupNorm", floats(2, 3, 5, 8), weights(8), weights(8), floats(*skip), weights(8), **settings)
        for skip in [(2, 3, 5, 8), (2, 8)]
        for settings in [{"groups": 2, "activation": 1, "outputs": (1, 1)}]
    ),
]


@pytest.mark.parametrize("node", GPU_ONLY, ids=lambda node: node.op_type)
def test_an_op_with_no_cpu_kernel_is_verified_by_its_own_arithmetic(node):
    assert compiled(node.model).op_types == [node.op_type]
    result = mo.convert_model(node.model, standard_ops=True)
    assert result.verification.status == "verified"
    assert not any(each.domain for each in result.to_proto().graph.node)


def test_group_norm_gives_what_the_standard_kernel_gives():
    x, scale, bias = floats(2, 3, 5, 8), weights(8), weights(8)
    node = Node("GroupNorm", x, scale, bias, groups=2, activation=0)
    text = "g (float[2,8,3,5] x) => (y) { y = GroupNormalization<num_groups=2>(x, s, b) }"
    standard = mo.testing.parse(text, 21, {"s": scale.array, "b": bias.array})
    (wanted,) = run(standard, {"x": np.ascontiguousarray(x.transpose(0, 3, 1, 2))})
    assert_same(run(compiled(node.model, standard_ops=True).proto, node.feed), [wanted.transpose(0, 2, 3, 1)])
