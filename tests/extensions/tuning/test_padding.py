import numpy as np
import pytest

from .applying import applied, weight_shapes

BETWEEN_CONVS = "g (float[N,16,6,6] x) => (y) { a = Conv(x, first, bias) %s y = Conv(b, last) }"
WEIGHTS = {
    "first": (18, 16, 1, 1),
    "bias": (18,),
    "last": (16, 18, 1, 1),
    "depthwise": (18, 1, 3, 3),
    "slopes": (18, 1, 1),
    "squeeze": (16, 18, 1, 1),
    "excite": (18, 16, 1, 1),
    "positive": np.linspace(1, 2, 18, dtype=np.float32),
    "pads": [0, 0, 1, 1, 0, 0, 1, 1],
    "channel_pads": [0, 1, 0, 0, 0, -1, 0, 0],
    "scales": np.float32([1, 1, 2, 2]),
}


def rounded_up(count, block):
    return -(-count // block) * block


@pytest.mark.parametrize(
    "between",
    [
        "b = Relu(a)",
        "r = PRelu(a, slopes) b = Conv<group=18, pads=[1,1,1,1]>(r, depthwise, bias)",
        "s = Sigmoid(a) m = Mul(a, s) b = MaxPool<kernel_shape=[2,2]>(m)",
        "e = Softplus(a) b = Div(a, e)",
        "r = Relu(a) n = BatchNormalization(r, positive, bias, bias, positive) b = Tanh(n)",
        "n = InstanceNormalization(a, positive, bias) b = Relu(n)",
        'p = Pad<mode="reflect">(a, pads) b = Resize(p, , scales)',
        "m = ReduceMean<axes=[2,3]>(a) s = Conv(m, squeeze) r = Relu(s) e = Conv(r, excite) b = Mul(a, e)",
    ],
)
def test_channels_between_convs_become_whole_blocks(block, between):
    result = applied("pad_channels", BETWEEN_CONVS % between, WEIGHTS)
    shapes = weight_shapes(result)
    assert (shapes[0], shapes[-1]) == ((rounded_up(18, block), 16), (16, rounded_up(18, block)))
    assert "Gather" not in result.op_types


def test_sizes_of_a_resize_get_the_new_count(block):
    model = (BETWEEN_CONVS % "r = Relu(a) b = Resize(r, , , sizes)").replace("N,", "1,")
    result = applied("pad_channels", model, WEIGHTS | {"sizes": [1, 18, 7, 9]})
    assert result.op("Resize").output.shape == (1, rounded_up(18, block), 7, 9)


@pytest.mark.parametrize("between", ["b = Softmax<axis=1>(a)", "b = LRN<size=3>(a)", "b = Pad(a, channel_pads)"])
def test_an_op_that_mixes_channels_sees_no_padding(block, between):
    assert not applied("pad_channels", BETWEEN_CONVS % between, WEIGHTS).fired("pad_channels")


def test_an_output_and_an_input_keep_their_channels(block):
    model = """g (float[N,16,6,6] x, float[N,18,6,6] other) => (y, b) {
        a = Conv(x, first, bias) b = Add(a, other) y = Conv(b, last)
    }"""
    result = applied("pad_channels", model, WEIGHTS)
    assert result.op("Add").output.shape[1] == rounded_up(18, block)
    assert result.op_types.count("Gather") == 2


def test_a_body_reads_the_real_channels(block):
    model = """g (float[N,16,6,6] x, bool flag) => (y, z) {
        a = Conv(x, first, bias) b = Relu(a) y = Conv(b, last)
        z = If(flag) <then_branch = yes () => (t) { t = Tanh(b) }, else_branch = no () => (e) { e = Neg(a) }>
    }"""
    assert applied("pad_channels", model, WEIGHTS).fired("pad_channels") == 1


GHOST = """g (float[N,16,6,6] x) => (y) {
    a = Conv(x, half) b = Conv<group=12, pads=[1,1,1,1]>(a, cheap) joined = Concat<axis=1>(a, b)
    %s
    sum = Add(joined, shortcut) y = Conv(sum, last)
}"""
GHOST_WEIGHTS = {"half": (12, 16, 1, 1), "cheap": (12, 1, 3, 3), "last": (16, 24, 1, 1)}


def test_each_part_of_a_concat_is_padded(block):
    result = applied("pad_channels", GHOST % "shortcut = Conv(x, whole)", GHOST_WEIGHTS | {"whole": (24, 16, 1, 1)})
    assert sorted(weight_shapes(result)) == [(16, 1), (16, 16), (16, 32), (32, 16)]
    assert "Gather" not in result.op_types


def test_concats_whose_parts_do_not_line_up_are_left(block):
    model = GHOST % "c = Conv(x, few) d = Conv(x, many) shortcut = Concat<axis=1>(c, d)"
    weights = GHOST_WEIGHTS | {"few": (5, 16, 1, 1), "many": (19, 16, 1, 1)}
    assert not applied("pad_channels", model, weights).fired("pad_channels")


def test_whole_blocks_and_a_picture_are_left(block):
    model = "g (float[N,3,6,6] x) => (y) { t = Tanh(x) a = Conv(t, first) b = Relu(a) y = Conv(b, last) }"
    assert not applied("pad_channels", model, {"first": (32, 3, 3, 3), "last": (5, 32, 1, 1)}).fired("pad_channels")


def test_groups_are_added_so_that_they_can_be_joined(block):
    model = BETWEEN_CONVS % "r = Relu(a) c = Conv<group=5>(r, grouped, bias) b = Relu(c)"
    weights = {"first": (20, 16, 1, 1), "bias": (20,), "grouped": (20, 4, 3, 3), "last": (16, 20, 1, 1)}
    result = applied("pad_channels join_conv_groups", model, weights)
    assert weight_shapes(result)[1] == (rounded_up(20, block), block)


GROUPED = "g (float[N,%d,5,5] x) => (y) { y = Conv<group=%d, strides=[2,2]>(x, w, b) }"


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 4), (2, 4), (12, 12), (1, 2)])
def test_narrow_groups_are_joined(block, inputs, outputs):
    weights = {"w": (32 * outputs, inputs, 3, 3), "b": (32 * outputs,)}
    conv = applied("join_conv_groups", GROUPED % (32 * inputs, 32), weights).op("Conv")
    assert conv.inputs[1].shape[1] == np.lcm(inputs, block)


@pytest.mark.parametrize("width", [1, 16])
def test_depthwise_convs_and_groups_of_whole_blocks_are_left(block, width):
    weights = {"w": (32, width, 3, 3), "b": (32,)}
    assert not applied("join_conv_groups", GROUPED % (32, 32 // width), weights).fired("join_conv_groups")
