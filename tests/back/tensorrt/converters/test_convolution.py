import itertools

import pytest

from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds

IMAGES = {1: "float[N,4,L] x", 2: "float[N,4,H,W] x", 3: "float[N,4,D,H,W] x"}
SIZES = (7, 8, 9)


def each(rank, value):
    return str([value] * rank)


def padding_forms(rank):
    return [
        f"pads={[0] * rank + [1] * rank}",
        *(f'auto_pad="{mode}"' for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]


@pytest.mark.parametrize("rank", IMAGES)
def test_convolution_with_every_padding(rank):
    lines = [f"Conv<{form}, strides={each(rank, 2)}, group=2>(x, w, b)" for form in padding_forms(rank)]
    lines.append(f"Conv<dilations={each(rank, 2)}, group=2>(x, w)")
    built_and_compared(all_of(IMAGES[rank], *lines), weights={"w": (6, 2, *[3] * rank), "b": (6,)}, sizes=SIZES)


@pytest.mark.parametrize("rank", IMAGES)
def test_deconvolution_with_every_padding(rank):
    forms = [*padding_forms(rank), f"dilations={each(rank, 2)}", f"output_padding={each(rank, 1)}"]
    forms.append(f"output_padding={each(rank, 1)}, pads={each(2 * rank, 1)}")
    lines = [f"ConvTranspose<{form}, strides={each(rank, 2)}, group=2>(x, w, b)" for form in forms]
    built_and_compared(all_of(IMAGES[rank], *lines), weights={"w": (4, 3, *[3] * rank), "b": (6,)}, sizes=(2, 3))


def test_deconvolution_to_a_given_shape():
    lines = [f"ConvTranspose<output_shape={shape}, strides=[2,2]>(x, w, b)" for shape in ([8, 9], [10, 12], [7, 10])]
    built_and_compared(all_of("float[1,4,4,5] x", *lines), weights={"w": (4, 3, 3, 3), "b": (3,)})


@pytest.mark.parametrize("kernel", ["4,4,3", "4,4,3,3"])
def test_weights_may_be_tensors(kernel):
    inputs = f"{IMAGES[kernel.count(',') - 1]}, float[{kernel}] w, float[4] b"
    built_and_compared(all_of(inputs, "Conv(x, w, b)", "ConvTranspose(x, w, b)"))


@pytest.mark.parametrize("image", ["float[N,2,L] x", "float[1,2,8] x", "float[N,2,H,W] x", "float[1,2,6,7,8] x"])
def test_pooling_with_every_padding_and_rounding(image):
    rank, lines = image.count(",") - 1, []
    for (size, stride, before, after), ceil in itertools.product([(3, 2, 1, 1), (2, 3, 0, 1), (3, 2, 0, 0)], (0, 1)):
        pads = [before] * rank + [after] * rank
        window = f"kernel_shape={each(rank, size)}, strides={each(rank, stride)}, pads={pads}, ceil_mode={ceil}"
        lines += [f"MaxPool<{window}>(x)", *(f"AveragePool<{window}, count_include_pad={n}>(x)" for n in (0, 1))]
    lines.append(f'AveragePool<kernel_shape={each(rank, 3)}, strides={each(rank, 2)}, auto_pad="SAME_LOWER">(x)')
    built_and_compared(all_of(image, *lines, "GlobalMaxPool(x)", "GlobalAveragePool(x)"), sizes=(6, 7, 8))


def test_dynamic_images_need_no_shape_layers():
    line = 'a = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w); MaxPool<kernel_shape=[2,2], ceil_mode=1>(a)'
    network = built_and_compared(all_of(IMAGES[2], line), weights={"w": (2, 4, 3, 3)}, build=False)
    assert layer_kinds(network) == {"CONVOLUTION": 1, "POOLING": 1}
