import shlex
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mo
from mo.options import Options
from tests.measure.reading import feeds
from tests.support import parse

RED_THEN_BLUE = np.uint8([[[255, 0, 0]] * 3 + [[0, 0, 255]] * 3] * 5)  # 5 high and 6 wide
IMAGENET = {"mean_values": [0.485, 0.456, 0.406], "scale_values": [0.229, 0.224, 0.225]}
NORMALIZED = [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225]  # of the colour 255, 51, 0


@pytest.fixture
def orange(tmp_path):
    Image.new("RGB", (2, 2), (255, 51, 0)).save(tmp_path / "orange.png")
    return tmp_path / "orange.png"


def first_pixel(path, inputs="float[2,2,3] x", **flags):
    return feeds(path, inputs, **flags)[0]["x"][0, 0]


@pytest.mark.parametrize(
    ("declared", "wanted"),
    [
        ("uint8[1,5,6,3]", RED_THEN_BLUE[None]),
        ("float[n,3,h,w]", np.float32([RED_THEN_BLUE.transpose(2, 0, 1)])),
        ("uint8[5,6,3]", RED_THEN_BLUE),
        ("uint8[2,10,6,3]", np.tile(RED_THEN_BLUE, (2, 2, 1, 1))),
        ("uint8[1,1,2,6]", np.uint8([[[[76] * 3 + [29] * 3] * 2]])),
    ],
)
def test_a_picture_takes_the_inputs_layout_size_and_type(tmp_path, declared, wanted):
    Image.fromarray(RED_THEN_BLUE).save(tmp_path / "a.png")
    [feed] = feeds(tmp_path, f"{declared} x", pixels="0..255")
    np.testing.assert_array_equal(feed["x"], wanted, strict=True)


def test_however_a_picture_is_saved_the_pixels_are_the_same(tmp_path):
    grey = Image.fromarray(RED_THEN_BLUE).convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    grey.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    grey.convert("RGBA").save(tmp_path / "alpha.PNG")
    grey.convert("P").save(tmp_path / "palette.gif")
    grey.convert("CMYK").save(tmp_path / "print.tif")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / "deep.png")
    found = [feed["x"] for feed in feeds(tmp_path, "uint8[h,w,3] x")]
    np.testing.assert_array_equal(found, [grey.convert("RGB")] * 5)


@pytest.mark.parametrize(
    ("other", "inputs", "message"),
    [
        ("b.jpg", "float[1,3,5,6] x", "cannot read the picture .*b.jpg"),
        ("b.npy", "float[1,3,5,6] x", "both pictures and arrays"),
        ("b.txt", "float[1,3,5,3] x", "either before or after"),
        ("b.txt", "float[1,30] x", "1, 3 or 4 channels"),
        ("b.txt", "float[1,3,5,6] x, float z", "one input"),
        ("b.txt", "int8[1,3,5,6] x", "a.png': 'x' holds 255"),
    ],
)
def test_pictures_that_cannot_serve(tmp_path, other, inputs, message):
    Image.fromarray(RED_THEN_BLUE).save(tmp_path / "a.png")
    (tmp_path / other).write_text("something else")
    with pytest.raises(mo.UsageError, match=message):
        feeds(tmp_path, inputs, pixels="0..255")


def test_pictures_verify_a_result_in_its_own_layout(tmp_path):
    Image.fromarray(RED_THEN_BLUE).save(tmp_path / "a.jpg")
    model = parse("g (float[1,3,8,8] x) => (y) { y = Sin(x) }")
    result = mo.convert_model(model, layout="x(nchw->nhwc)", scale=255, verify_inputs=tmp_path)
    assert result.verification.status == "verified"
    assert f"x[1,8,8,3], from {tmp_path / 'a.jpg'}" in result.verification.inputs


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ({"pixels": "0..1"}, [1, 0.2, 0]),
        ({"pixels": "-1..1"}, [1, -0.6, -1]),
        ({"pixels": (-1, 1)}, [1, -0.6, -1]),
        ({"pixels": "0..255"}, [255, 51, 0]),
        ({"pixels": "ImageNet"}, NORMALIZED),
        ({"pixels": "mean=(0.485, 0.456, 0.406), std=[0.229 0.224 0.225]"}, NORMALIZED),
        ({"pixels": {"mean": np.array([0.5] * 3), "std": 0.5, "order": "bgr"}}, [-1, -0.6, 1]),
        ({"pixels": "imagenet,bgr"}, NORMALIZED[::-1]),
        ({"pixels": "0..255,bgr,mean=[104,117,123]"}, [-104, -66, 132]),
        ({"pixels": "imagenet", "reverse_input_channels": True}, NORMALIZED[::-1]),
        ({"pixels": "0..1,bgr", "reverse_input_channels": True}, [1, 0.2, 0]),
        ({"scale": 255, "reverse_input_channels": True}, [0, 51, 255]),
        ({"mean_values": [124, 116, 104]}, [255, 51, 0]),
        ({"pixels": "0..1", **IMAGENET}, [1, 0.2, 0]),
    ],
)
def test_the_flags_say_what_a_float_input_gets(orange, flags, wanted):
    np.testing.assert_allclose(first_pixel(orange, **flags), wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "(?s)no flag says.*--pixels imagenet"),
        ({"pixels": "bgr"}, "no flag says"),
        ({"scale": 1, "reverse_input_channels": True}, "no flag says"),
        (IMAGENET, r'(?s)"\[123.675,116.28,103.53\]" --scale_values "\[58.395,57.12,57.375\]".*--pixels 0..1'),
        ({"pixels": "imagenet", **IMAGENET}, "normalized twice"),
        ({"pixels": "0..1", "scale": 255}, "normalized twice"),
        ({"pixels": "mean=[0.5,0.5]"}, "2 values for the mean"),
        ({"pixels": "mean=[124,116,104]"}, "too large"),
        ({"pixels": "0..255,std=0.2"}, "too small"),
        ({"pixels": "imagenet,0..255"}, "range is given twice"),
        ({"pixels": "mean=0.5,0.5,0.5"}, "in brackets"),
        ({"pixels": "1..0"}, "rising range"),
        ({"pixels": "std=0"}, "other than zero"),
        ({"pixels": "imagnet"}, "Did you mean 'imagenet'"),
    ],
)
def test_flags_that_leave_the_values_open_or_disagree_are_refused(orange, flags, message):
    with pytest.raises(mo.UsageError, match=message):
        first_pixel(orange, **flags)


def test_an_input_of_integers_takes_no_fractions(orange):
    assert first_pixel(orange, "int8[2,2,3] x", pixels="-128..127").tolist() == [127, -77, -128]
    with pytest.raises(mo.UsageError, match="makes fractions"):
        first_pixel(orange, "uint8[2,2,3] x", pixels="0..1")


def test_arrays_of_raw_pixels_are_refused_for_floats_too():
    raw, inputs = np.full((1, 3, 2, 2), 200, np.uint8), "float[1,3,2,2] x"
    with pytest.raises(mo.UsageError, match="not yet normalized"):
        feeds(raw, inputs)
    assert feeds(raw, inputs, scale=255)[0]["x"].max() == 200
    assert feeds(raw.astype(np.float32), inputs)[0]["x"].max() == 200
    assert feeds(raw // 200, inputs)[0]["x"].max() == 1


def test_pixels_without_pictures_is_refused(orange, tmp_path):
    np.save(arrays := tmp_path / "a.npy", np.ones((2, 2, 3)))
    with pytest.raises(mo.UsageError, match="does not change the model"):
        Options.parse(pixels="0..1")
    with pytest.raises(mo.UsageError, match="arrays are fed as they are"):
        first_pixel(arrays, pixels="0..1")
    assert first_pixel(arrays, pixels="0..1", quantize="int8", calibration_data=orange).tolist() == [1, 1, 1]


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize(
    ("stored", "dtype", "pixels", "wanted"),
    [
        (200, "uint16", None, 200),
        (200, "float", "0..65535", 200),
        (819, "float", "0..1,bits=12", 0.2),
        (819, "uint8", "bits=12", 51),
        (819, "float", "0..1,bits=16", 819 / 65535),
        (39321, "float", "0..1", 0.6),
        (200, "float", None, "16-bit picture, and no flag"),
        (4095, "float", "0..1", "reach only 4095"),
        (200, "uint8", None, "reach only 200"),
        (4096, "float", "0..1,bits=12", "beyond the 12 bits"),
    ],
)
def test_16_bits_keep_their_values_or_are_refused(tmp_path, ending, stored, dtype, pixels, wanted):
    Image.fromarray(np.full((4, 4), stored, np.uint16)).save(tmp_path / f"deep.{ending}")
    if isinstance(wanted, str):
        with pytest.raises(mo.UsageError, match=wanted):
            first_pixel(tmp_path, f"{dtype}[2,2,1] x", pixels=pixels)
    else:
        np.testing.assert_allclose(first_pixel(tmp_path, f"{dtype}[2,2,1] x", pixels=pixels), [wanted], rtol=1e-6)


def test_16_bit_colours_are_refused_if_their_upper_bytes_are_dark(tmp_path):
    def save(*colour):
        """One pixel, in a form that Pillow does not write."""
        header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, *colour)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"]
        framed = [struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in chunks]
        (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))

    save(65535, 13107, 0)
    assert first_pixel(tmp_path, pixels="0..255").tolist() == [255, 51, 0]
    save(200, 100, 0)
    with pytest.raises(mo.UsageError, match="16-bit picture in colour"):
        first_pixel(tmp_path, pixels="0..255")


def test_calibrating_on_pictures_equals_calibrating_on_their_normalized_arrays(tmp_path):
    random = np.random.default_rng(0)
    photos = random.integers(0, 256, (8, 16, 16, 3), np.uint8)
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(tmp_path / f"{number}.png")
    weights = ",".join(map(str, random.normal(size=32 * 3 * 9).round(2)))
    deeper = ",".join(map(str, random.normal(size=32 * 32 * 9).round(2)))
    constants = f"float[32,3,3,3] w = {{{weights}}}, float[32,32,3,3] v = {{{deeper}}}"
    model = parse(f"""g (float[1,3,16,16] x) => (y) <{constants}> {{
        a = Conv(x, w)  b = Relu(a)  c = Conv(b, v)  d = Relu(c)  y = Conv(d, v)
    }}""")
    with pytest.raises(mo.UsageError, match="--calibration_data: 'x' takes floats"):
        mo.convert_model(model, quantize="int8", calibration_data=tmp_path)
    arrays = (photos / 255 - IMAGENET["mean_values"]) / IMAGENET["scale_values"]
    wanted = mo.convert_model(model, quantize="int8", calibration_data=arrays.transpose(0, 3, 1, 2))
    result = mo.convert_model(model, quantize="int8", calibration_data=tmp_path, pixels="imagenet")
    assert "QuantizeLinear" in result.report["after"]["ops"]
    assert result.to_proto().graph == wanted.to_proto().graph


def test_comparing_normalizes_pictures_too(orange):
    source = parse("g (float[1,3,2,2] x) => (y) { y = Abs(x) }")
    other = parse("g (float[1,3,2,2] x) => (y) { y = Relu(x) }")
    with pytest.raises(mo.UsageError, match="--pixels imagenet"):
        mo.compare(source, other, verify_inputs=orange)
    assert mo.compare(source, other, verify_inputs=orange, pixels="0..1", no_generated_inputs=True).differences == {
        "y": 0
    }
    with pytest.raises(mo.MismatchError):
        mo.compare(source, other, verify_inputs=orange, pixels="-1..1", no_generated_inputs=True)


@pytest.mark.parametrize(
    ("flags", "means", "scales"),
    [
        (IMAGENET, "[123.675,116.28,103.53]", "[58.395,57.12,57.375]"),
        ({"mean_values": 0.5}, "[127.5]", "[255]"),
        ({"mean_values": 0.5, "scale": 255}, "[127.5]", "[255]"),
        ({"mean_values": 128, "scale": 1 / 128}, "[128]", "[128]"),
    ],
)
def test_unit_statistics_on_bytes_are_refused_with_advice_that_works(flags, means, scales):
    model = parse("g (float[1,3,2,2] x) => (y) { y = Sin(x) }")
    with pytest.raises(mo.UsageError, match="'x' takes uint8") as caught:
        mo.convert_model(model, input="x{u8}", **flags)
    assert shlex.split(str(caught.value).rpartition(": ")[2]) == ["--mean_values", means, "--scale_values", scales]
    assert (
        mo.convert_model(model, input="x{u8}", mean_values=means, scale_values=scales).verification.status == "verified"
    )
    assert mo.convert_model(model, **flags).verification.status == "verified"
