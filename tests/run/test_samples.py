import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import mo
from mo.front.onnx.loader import load_onnx
from mo.run.samples import check_samples, read_samples
from tests.support import compiled, parse

RED_THEN_BLUE = np.uint8([[[255, 0, 0]] * 3 + [[0, 0, 255]] * 3] * 5)  # 5 high and 6 wide


def graph_with(inputs):
    return load_onnx(parse(f"g ({inputs}) => (y) {{ y = Identity(x) }}", 21)).graph


def feeds(path, inputs):
    return [sample.feed for sample in read_samples(path, graph_with(inputs))]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def saved(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "f.npz", **arrays)
        return tmp_path / "f.npz"

    return save


@pytest.mark.parametrize(
    ("declared", "stored", "fed"),
    [
        ("[1,3]", (1, 3), [(1, 3)]),
        ("[1,3]", (3,), [(1, 3)]),
        ("[1,3]", (4, 3), [(1, 3)] * 4),
        ("[1,3]", (4, 1, 3), [(1, 3)] * 4),
        ("[2,3]", (4, 3), [(2, 3)] * 2),
        ("", (3,), [()] * 3),
        ("[n,3]", (20, 3), [(20, 3)]),
        ("[batch,3]", (20, 3), [(8, 3), (8, 3), (4, 3)]),
        ("[batch,3]", (1, 20, 3), [(20, 3)]),
        ("[n,200000]", (9, 200_000), [(8, 200_000), (1, 200_000)]),
    ],
)
def test_an_array_is_cut_into_the_feeds_that_the_input_takes(saved, declared, stored, fed):
    found = [feed["x"] for feed in feeds(saved(x=counting(*stored)), f"float{declared} x")]
    assert [x.shape for x in found] == fed
    assert np.array_equal(np.concatenate(found, axis=None), counting(*stored).ravel())


def test_batches_keep_to_a_range(saved):
    graph = compiled("g (float[n,3] x) => (y) { y = Neg(x) }", input="x[1..4,3]").graph
    assert [len(x.feed["x"]) for x in read_samples(saved(x=counting(10, 3)), graph)] == [4, 4, 2]


@pytest.mark.parametrize(
    "write",
    [
        np.save,
        np.savez,
        lambda file, x: np.savez_compressed(file, x=x),
        lambda file, x: np.save(file, np.asfortranarray(x)),
        lambda file, x: np.save(file, x.astype(">f4")),
        lambda file, x: np.save(file, x.astype(np.float64)),
        lambda file, x: np.save(file, x.astype(np.uint8)),
    ],
)
def test_however_it_is_saved_the_values_are_the_same(tmp_path, write):
    with (tmp_path / "data").open("wb") as file:
        write(file, counting(4, 3))
    found = np.stack([feed["x"] for feed in feeds(tmp_path / "data", "float[3] x")])
    np.testing.assert_array_equal(found, counting(4, 3), strict=True)


def test_inputs_are_cut_together_and_a_single_value_goes_to_all(saved):
    found = feeds(saved(x=counting(2, 3), mask=[[1], [0]], rate=7), "float[1,3] x, bool[n,1] mask, int64 rate")
    np.testing.assert_equal(
        found, [{"x": [[0, 1, 2]], "mask": [[True]], "rate": 7}, {"x": [[3, 4, 5]], "mask": [[False]], "rate": 7}]
    )


def test_a_folder_of_arrays_is_read_in_order_and_more_than_once(tmp_path):
    (tmp_path / "more").mkdir()
    np.save(tmp_path / "b.npy", counting(2))
    np.savez(tmp_path / "a.npz", x=counting(1))
    np.save(tmp_path / "more/c.npy", counting(3))
    for litter in ("._b.npy", "labels.txt"):
        (tmp_path / litter).write_text("not an array")
    samples = read_samples(tmp_path, graph_with("float[n] x"))
    assert [len(sample.feed["x"]) for sample in samples] == [1, 2, 3]
    assert [sample.label for sample in samples] == [str(tmp_path / x) for x in ("a.npz", "b.npy", "more/c.npy")]


def test_a_folder_may_have_a_file_for_each_input(tmp_path):
    np.save(tmp_path / "x.npy", [1, 2])
    np.save(tmp_path / "z.npy", [3, 4])
    np.testing.assert_equal(feeds(tmp_path, "float[1] x, float[1] z"), [{"x": [1], "z": [3]}, {"x": [2], "z": [4]}])


def test_memory_does_not_grow_with_the_samples(tmp_path):
    np.savez_compressed(tmp_path / "f.npz", x=np.zeros((400, 25_000), np.float32))
    samples = read_samples(tmp_path / "f.npz", graph_with("float[1,25000] x"))
    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in samples), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 400
    assert peak < 2e6


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"),
    [
        ("uint8", 255, 300),
        ("uint8", 0, -1),
        ("uint64", 1, -1),
        ("int32", 5, 2**40),
        ("int64", 3.0, 0.5),
        ("int64", 3.0, np.nan),
        ("int4", -8, 8),
        ("bool", 1, 2),
        ("float16", np.inf, 1e5),
        ("float16", 2048, 100_000),
        ("float", 0.5, 1e300),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_an_error(saved, dtype, fitting, unfit):
    assert feeds(saved(x=[fitting]), f"{dtype}[1] x")[0]["x"].tolist() == [fitting]
    with pytest.raises(mo.UsageError) as caught:
        feeds(saved(x=[unfit]), f"{dtype}[1] x")
    assert f"'x' holds {unfit}, which" in str(caught.value)


@pytest.mark.parametrize(
    ("arrays", "inputs", "message"),
    [
        ({"x": counting(5, 3)}, "float[2,3] x", "samples that 2 divides"),
        ({"x": np.ones((0, 3))}, "float[1,3] x", r"float64\[0,3\], but the input takes"),
        ({"x": counting(2, 4)}, "float[1,3] x", r"takes a float\[1,3\]"),
        ({"x": ["a"]}, "float[1] x", "but the input takes a float"),
        ({"x": counting(2), "z": counting(3)}, "float[1] x, float[1] z", "2 for 'x', 3 for 'z'"),
        ({"arr_0": counting(1)}, "float[1] x, float[1] z", "has no name"),
        ({"x": np.array({"x": 1})}, "float[1] x", "pickled"),
    ],
)
def test_an_error_names_the_flag_and_the_cause(saved, arrays, inputs, message):
    with pytest.raises(mo.UsageError, match=f"^--data: .*(\n.*)?{message}"):
        list(read_samples(saved(**arrays), graph_with(inputs), "--data"))


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_a_file_that_is_cut_anywhere_is_an_error(tmp_path, write):
    with (path := tmp_path / "data").open("wb") as file:
        write(file, counting(4, 3))
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(mo.UsageError, match=r"damaged|cut short"):
            feeds(path, "float[3] x")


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
    [feed] = feeds(tmp_path, f"{declared} x")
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
        feeds(tmp_path, inputs)


def test_the_early_check_needs_no_model(tmp_path, monkeypatch):
    with pytest.raises(mo.UsageError, match="holds no"):
        check_samples(tmp_path)
    (tmp_path / "a.png").touch()
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(mo.UsageError, match="pip install pillow"):
        check_samples(tmp_path)


def test_pictures_verify_a_result_in_its_own_layout(tmp_path):
    Image.fromarray(RED_THEN_BLUE).save(tmp_path / "a.jpg")
    model = parse("g (float[1,3,8,8] x) => (y) { y = Sin(x) }")
    result = mo.convert_model(model, layout="x(nchw->nhwc)", scale=255, verify_inputs=tmp_path)
    assert result.verification.status == "verified"
    assert f"x[1,8,8,3], from {tmp_path / 'a.jpg'}" in result.verification.inputs
