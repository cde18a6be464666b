import pytest

from tests.middle.layout.kit import checked, transposes


def test_bias_and_activation_stay_with_their_convolution():
    text = "g (float[n,4,6,8] x) => (y) { c = Conv(x, k) a = Last(c) b = Add(a, bias) y = Relu(b) }"
    assert checked(text, weights={"k": (3, 4, 1, 1), "bias": (3,)}).op_types == ["Conv", "Relu", "Transpose"]


def test_padding_and_scaling_stay_with_their_convolution():
    text = """g (float[n,6,8,4] x) => (y) <int64[8] p = {0,1,1,0,0,1,1,0}> {
        m = Mul(x, scale) q = Pad(m, p) a = First(q) y = Conv(a, k)
    }"""
    assert checked(text, weights={"k": (3, 4, 3, 3), "scale": (4,)}).op_types == ["Transpose", "Conv"]


def test_a_bias_stays_with_its_dense_layer():
    text = (
        "g (float[n,6,8,4] x) => (y) { m = MatMul(x, w) b = Add(m, bias) a = First(b) y = Conv<pads=[1,1,1,1]>(a, k) }"
    )
    result = checked(text, weights={"w": (4, 4), "bias": (4,), "k": (3, 4, 3, 3)})
    assert result.op_types == ["MatMul", "Add", "Transpose", "Conv"]


def heads(*channels, axis=1):
    inputs = ", ".join(f"float[n,{count},{2 + at * (axis == 1)},3] x{at}" for at, count in enumerate(channels))
    body = " ".join(f"t{at} = Last(x{at}) r{at} = Reshape(t{at}, boxes)" for at in range(len(channels)))
    joined = ", ".join(f"r{at}" for at in range(len(channels)))
    return checked(f"g ({inputs}) => (y) <int64[3] boxes = {{0,-1,4}}> {{ {body} y = Concat<axis={axis}>({joined}) }}")


def test_detector_heads_are_transposed_once_for_each_run_of_equal_channels():
    assert transposes(heads(8, 8, 8)) == 1
    assert transposes(heads(8, 12, 12, 8)) == 3


def test_heads_joined_along_another_axis_stay_apart():
    assert transposes(heads(8, 8, axis=2)) == 2


def shuffled(sizes, split, perm, merged):
    def constant(name, values):
        return f"int64[{len(values)}] {name} = {{{','.join(map(str, values))}}}"

    return checked(f"""g (float{sizes} x) => (y) <{constant("split", split)}, {constant("merged", merged)}> {{
        a = Reshape(x, split) t = Transpose<perm={perm}>(a) y = Reshape(t, merged)
    }}""")


@pytest.mark.parametrize(
    ("sizes", "split", "perm", "merged", "expected"),
    [
        ([2, 12, 3, 5], [2, 2, 2, 3, 3, 5], [0, 3, 4, 1, 5, 2], [2, 3, 6, 10], ["DepthToSpace"]),
        ([1, 12, 3, 5], [3, 2, 2, 3, 5], [0, 3, 1, 4, 2], [1, 3, 6, 10], ["DepthToSpace"]),
        ([2, 3, 6, 10], [2, 3, 3, 2, 5, 2], [0, 3, 5, 1, 2, 4], [2, 12, 3, 5], ["SpaceToDepth"]),
        ([2, 12, 3, 5], [2, 3, 2, 2, 3, 5], [0, 1, 4, 3, 5, 2], [2, 3, 6, 10], ["Reshape", "Transpose", "Reshape"]),
        ([2, 3, 6, 10], [2, 3, 3, 2, 5, 2], [0, 5, 3, 1, 2, 4], [2, 12, 3, 5], ["Reshape", "Transpose", "Reshape"]),
        ([2, 3, 5], [2, 1, 3, 5], [0, 3, 1, 2], [2, 5, 3], ["Transpose"]),
        ([2, 3, 5], [2, 1, 5, 3], [0, 3, 1, 2], [2, 3, 5], ["Reshape", "Transpose", "Reshape"]),
    ],
)
def test_a_transpose_between_reshapes_becomes_the_op_that_they_spell(sizes, split, perm, merged, expected):
    assert shuffled(sizes, split, perm, merged).op_types == expected


@pytest.mark.parametrize(("sizes", "target", "left"), [("n,4,6", "0,3,8", 1), ("n,2,3", "0,2,3", 2)])
def test_transposes_merge_across_a_reshape_if_the_shapes_have_common_axes(sizes, target, left):
    text = f"""g (float[{sizes}] x) => (y) <int64[3] s = {{{target}}}> {{
        a = Transpose<perm=[0,2,1]>(x) r = Reshape(a, s) y = Transpose<perm=[0,2,1]>(r)
    }}"""
    assert transposes(checked(text)) == left


@pytest.mark.parametrize("opset", [11, 17])
def test_heads_of_dynamic_size_are_joined(opset):
    text = """g (float[n,4,h,w] x) => (y) <int64[3] boxes = {0,-1,4}> {
        a = Conv(x, k) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a) b = Conv(p, square)
        s = Last(a) t = Last(b) u = Reshape(s, boxes) v = Reshape(t, boxes) y = Concat<axis=1>(u, v)
    }"""
    result = checked(text, opset, {"k": (8, 4, 1, 1), "square": (8, 8, 1, 1)}, sizes=[{"n": 2, "h": 4, "w": 7}])
    assert transposes(result) == 1
    assert "Shape" not in result.op_types


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("m = MatMul(t, w)", ["Conv"]),
        ("h = MatMul(t, w) a = Erf(h) m = MatMul(a, v)", ["Transpose", "MatMul", "Erf", "MatMul", "Transpose"]),
    ],
)
def test_a_matmul_becomes_a_1d_conv_only_if_that_saves_a_transpose_on_each_side(layers, expected):
    model = f"g (float[1,4,9] x) => (y) {{ t = Transpose<perm=[0,2,1]>(x) {layers} y = Transpose<perm=[0,2,1]>(m) }}"
    assert checked(model, weights={"w": (4, 4), "v": (4, 4)}).op_types == expected
