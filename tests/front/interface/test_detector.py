"""--nms and --resize, against a pipeline that goes box by box and pixel by pixel."""

import itertools
import re
import shlex

import numpy as np
import pytest

import mo
from mo.export import opset
from mo.options.detection import Suppression
from mo.verify.detections import Predictions, fault_in
from tests.support import assert_same, compiled, parse, run

NMS = "top=12,score=0.5,iou=0.3"


def predicted(images=2, count=60, classes=3):
    """Centres and sizes [N,A,4], and scores [N,A,C]."""
    random = np.random.default_rng(count)
    boxes = np.concatenate([random.uniform(0, 24, (images, count, 2)), random.uniform(6, 16, (images, count, 2))], 2)
    return boxes.astype(np.float32), random.random((images, count, classes), np.float32)


def corners(boxes):
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def overlap(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / (sum((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)) - shared)


def greedy(boxes, scores, top=12, score=0.5, iou=0.3, candidates=1000):
    count = np.zeros((len(boxes), 1), np.int32)
    found = [np.zeros((len(boxes), top, *tail), kind) for tail, kind in (([4], "f4"), ([], "f4"), ([], "i4"))]
    for image, (own, best, labels) in enumerate(zip(boxes, scores.max(2), scores.argmax(2), strict=True)):
        kept = []
        for at in np.argsort(-best)[:candidates]:
            if best[at] > score and all(labels[x] != labels[at] or overlap(own[x], own[at]) <= iou for x in kept):
                kept.append(at)
        count[image] = len(kept := kept[:top])
        for table, values in zip(found, (own, best, labels), strict=True):
            table[image, : len(kept)] = values[kept]
    return [count, *found]


def passing(**feed):
    """A model whose outputs are its inputs, with an open batch."""
    inputs = ", ".join(f"float[N,{','.join(map(str, x.shape[1:]))}] {name}" for name, x in feed.items())
    body = " ".join(f"{name}_out = Identity({name})" for name in feed)
    return parse(f"g ({inputs}) => ({', '.join(f'{name}_out' for name in feed)}) {{ {body} }}")


def detected(nms=NMS, **feed):
    result = compiled(passing(**feed), nms=nms, trust_dim_names=True)
    assert [x.name for x in result.proto.graph.output] == ["num_dets", "det_boxes", "det_scores", "det_classes"]
    assert "NonMaxSuppression" in result.op_types
    assert "Loop" not in result.op_types
    return run(result.proto, feed)


def test_a_head_with_its_channels_first():
    boxes, scores = predicted()
    assert_same(detected(x=np.concatenate([boxes, scores], 2).swapaxes(1, 2)), greedy(corners(boxes), scores))


def test_a_head_with_objectness():
    boxes, scores = predicted()
    wanted = greedy(corners(boxes), scores[..., 1:] * scores[..., :1])
    assert_same(detected(x=np.concatenate([boxes, scores], 2)), wanted)


def test_classes_tell_that_there_is_no_objectness():
    boxes, scores = predicted()
    assert_same(detected(f"{NMS},classes=3", x=np.concatenate([boxes, scores], 2)), greedy(corners(boxes), scores))


@pytest.mark.parametrize(("turns_boxes", "turns_scores"), list(itertools.product([False, True], repeat=2)))
def test_two_outputs_in_any_order(turns_boxes, turns_scores):
    boxes, scores = predicted()
    feed = {"s": scores.swapaxes(1, 1 + turns_scores), "b": corners(boxes).swapaxes(1, 1 + turns_boxes)}
    assert_same(detected(**feed), greedy(corners(boxes), scores))


@pytest.mark.parametrize("settings", [{"top": 90}, {"top": 3}, {"candidates": 15}, {"score": 2}, {"iou": 0}])
def test_limits(settings):
    boxes, scores = predicted()
    settings = {"top": 12, "score": 0.5, "iou": 0.3} | settings
    assert_same(detected(settings, b=corners(boxes), s=scores), greedy(corners(boxes), scores, **settings))


@pytest.mark.parametrize("settings", [{}, {"top": 90}, {"candidates": 15}, {"iou": 0}])
def test_the_form_for_a_target_that_needs_fixed_shapes(settings, monkeypatch):
    monkeypatch.setitem(opset._FIRST_OPSET, mo.Feature.DATA_DEPENDENT_SHAPES, opset.NEVER)
    boxes, scores = predicted()
    feed = {"b": corners(boxes), "s": scores}
    settings = {"top": 12, "score": 0.5, "iou": 0.3} | settings
    result = compiled(passing(**feed), nms=settings, trust_dim_names=True)
    assert "NonMaxSuppression" not in result.op_types
    assert_same(run(result.proto, feed), greedy(corners(boxes), scores, **settings))


def test_a_long_chain_in_which_each_box_frees_the_next_but_one():
    boxes = np.float32([[[at, 0, at + 4, 4] for at in range(0, 80, 2)]])
    scores = np.linspace(1, 0.6, 40, dtype=np.float32).reshape(1, 40, 1)
    got = detected("top=40,iou=0.3", b=boxes, s=scores)
    assert got[0].item() == 20
    assert_same(got, greedy(boxes, scores, top=40))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"nms": "topk=3"}, "Did you mean 'top'"),
        ({"nms": "iou=45"}, "from 0 to 1"),
        ({"nms": "classes=7"}, "cannot read the outputs"),
        ({"resize": "linear"}, "one input that is an image"),
        ({"resize_from": "1..4,1..4"}, "frames of --resize"),
        ({"resize": "linear", "resize_from": "1..4"}, "a height and a width"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        mo.convert_model(passing(x=np.zeros((1, 7, 60))), **flags)


def scaled(frame, height, width):
    """[H,W,C], bilinearly."""
    result, sizes = np.zeros((height, width, frame.shape[2])), np.array(frame.shape[:2])
    for y, x in np.ndindex(height, width):
        row, column = np.clip((np.array([y, x]) + 0.5) * sizes / (height, width) - 0.5, 0, sizes - 1)
        for r, c in itertools.product((int(row), int(row) + 1), (int(column), int(column) + 1)):
            if (weight := (1 - abs(row - r)) * (1 - abs(column - c))) > 0:
                result[y, x] += weight * frame[r, c]
    return result


def letterboxed(frame, height=16, width=24):
    ratio = min(height / frame.shape[0], width / frame.shape[1])
    down, across = round(frame.shape[0] * ratio), round(frame.shape[1] * ratio)
    top, left, result = (height - down) // 2, (width - across) // 2, np.full((height, width, 3), 114.0)
    result[top : top + down, left : left + across] = scaled(frame, down, across)
    return result, ratio, (left, top)


def detector():
    text = """g (float[1,3,16,24] x) => (y) <int64[3] flat = {1, 7, -1}> {
        c = Conv<strides=[2,2]>(x, w)  r = Reshape(c, flat)  s = Sigmoid(r)  y = Mul(s, reach)
    }"""
    kernel = np.random.default_rng(0).standard_normal((7, 3, 2, 2)).astype(np.float32)
    return parse(text, weights={"w": kernel, "reach": np.float32([24, 16, 9, 9, 1, 1, 1])[:, None]})


CAMERA = {"input": "x{u8}", "layout": "nchw->nhwc", "scale": 255, "batch": "1..3", "resize_from": "4..50,4..50"}


def cropped(frame, shortest, height=16, width=24):
    """As torchvision's Resize and CenterCrop place it."""
    down, across = (int(shortest * side / min(frame.shape[:2])) for side in frame.shape[:2])
    top, left = round((down - height) / 2), round((across - width) / 2)
    factors = frame.shape[1] / across, frame.shape[0] / down
    return scaled(frame, down, across)[top : top + height, left : left + width], factors, (left, top)


@pytest.mark.parametrize(("resize", "shortest"), [("crop", 24), ("crop,shortest=27", 27)])
@pytest.mark.parametrize("flags", [{}, {"input": "x{u8}"}])
def test_the_shortest_side_is_scaled_and_the_centre_cropped(resize, shortest, flags):
    proto = compiled("g (float[1,16,24,3] x) => (y) { y = Neg(x) }", resize=resize, **flags).proto
    for size in [(24, 24), (40, 31), (20, 50), (1, 2), (24, 29)]:
        frame = np.random.default_rng(0).integers(0, 256, (*size, 3)).astype(np.uint8 if flags else np.float32)
        assert_same(run(proto, {"x": frame[None]}), [-np.float32(cropped(frame, shortest)[0][None])])


def test_a_crop_of_a_cameras_bytes_verifies():
    model = parse("g (float[1,3,6,6] x) => (y) { y = Neg(x) }")
    result = mo.convert_model(model, resize="crop,shortest=8", **CAMERA)
    assert "Resize" not in result.report["after"]["ops"]
    assert result.verification.status == "verified"


def test_boxes_in_a_crop_come_back_in_the_frames_pixels():
    frame = np.random.default_rng(0).integers(0, 256, (40, 31, 3), np.uint8)
    fitted, factors, margins = cropped(frame, 27)
    head = run(detector(), {"x": np.float32(fitted / 255).transpose(2, 0, 1)[None]})[0].swapaxes(1, 2)
    wanted = greedy((corners(head[..., :4]) + np.tile(margins, 2)) * np.tile(factors, 2), head[..., 4:])
    result = mo.convert_model(detector(), resize="crop,shortest=27", nms=NMS, rename="x=frame", **CAMERA)
    assert result.verification.status == "verified"
    assert_same(run(result.to_proto(), {"frame": frame[None]}), wanted, 1e-3)


def test_a_crop_cannot_be_larger_than_the_scaled_frame():
    with pytest.raises(mo.UsageError, match="Give shortest=24 or more"):
        compiled(detector(), resize="crop,shortest=20")


@pytest.mark.parametrize("size", [(16, 24), (40, 31), (7, 50), (25, 48), (27, 48)])
@pytest.mark.parametrize("mode", ["linear", "letterbox"])
def test_from_frame_to_boxes(mode, size):
    frames = np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8)
    got = run(compiled(detector(), resize=mode, nms=NMS, **CAMERA).proto, {"x": frames})
    for image, frame in enumerate(frames):
        fitted, ratio, bars = letterboxed(frame) if mode == "letterbox" else (scaled(frame, 16, 24), 1, (0, 0))
        head = run(detector(), {"x": np.float32(fitted / 255).transpose(2, 0, 1)[None]})[0].swapaxes(1, 2)
        factors = 1 / ratio if mode == "letterbox" else np.tile([size[1] / 24, size[0] / 16], 2)
        wanted = greedy((corners(head[..., :4]) - np.tile(bars, 2)) * factors, head[..., 4:])
        assert_same([each[image : image + 1] for each in got], wanted, 1e-3)


@pytest.mark.parametrize(("name", "flags"), [("a.onnx", {}), ("a.xml", {}), ("a.engine", {"precision": "fp16"})])
def test_it_builds_and_verifies(name, flags, tmp_path):
    result = mo.convert_model(detector(), output_dir=tmp_path / name, resize="letterbox", nms=NMS, **CAMERA, **flags)
    assert result.verification.status == "verified"


def bar_of(tmp_path, **flags):
    if "pixels" in flags:  # which is refused without pictures
        flags["verify_inputs"] = tmp_path
        pytest.importorskip("PIL.Image").new("RGB", (8, 2)).save(tmp_path / "frame.png")
    result = compiled("g (float[1,3,8,8] x) => (y) { y = Neg(x) }", **flags)
    return -run(result.proto, {"x": np.zeros((1, 3, 2, 8), np.float32)})[0][0, 0, 0, 0]


@pytest.mark.parametrize(("flags", "bars"), [({}, [114, 0.447]), ({"pixels": "imagenet"}, [0])])
def test_bars_of_unknown_value_are_refused_with_advice_that_works(flags, bars, tmp_path):
    with pytest.raises(mo.UsageError, match="a letterbox's bars") as refusal:
        bar_of(tmp_path, resize="letterbox", **flags)
    advised = re.findall(r"--resize (\S+)", str(refusal.value))
    assert [bar_of(tmp_path, resize=each, **flags) for each in advised] == pytest.approx(bars)


@pytest.mark.parametrize(
    ("pixels", "bar"),
    [("0..255", 114), ("0..1", 114 / 255), ("-1..1", 114 / 127.5 - 1), ("mean=0.5,std=0.25", (114 / 255 - 0.5) * 4)],
)
def test_the_bars_are_grey_in_the_range_of_the_pixels(pixels, bar, tmp_path):
    assert bar_of(tmp_path, resize="letterbox", pixels=pixels) == pytest.approx(bar, rel=1e-5)


@pytest.mark.parametrize(("mean", "scale", "bar"), [(0.5, 0.25, 114 / 255), (128, 64, 114)])
def test_the_mean_and_the_scale_tell_how_far_the_pixels_go(mean, scale, bar):
    flags = {"resize": "letterbox", "mean_values": f"[{mean}]", "scale_values": f"[{scale}]"}
    result = compiled("g (float[1,3,8,8] x) => (y) { y = Neg(x) }", **flags)
    [found] = run(result.proto, {"x": np.zeros((1, 3, 2, 8), np.float32)})
    assert found[0, 0, 0, 0] == pytest.approx(-(bar - mean) / scale, rel=1e-5)


def test_with_four_classes_the_user_says_which_output_has_the_boxes():
    boxes, scores = predicted(classes=4)
    model = passing(scores=scores, boxes=corners(boxes))
    with pytest.raises(mo.UsageError, match="the boxes first"):
        compiled(model, nms=NMS, trust_dim_names=True)
    result = compiled(model, nms=NMS, output="boxes_out,scores_out", trust_dim_names=True)
    assert_same(run(result.proto, {"scores": scores, "boxes": corners(boxes)}), greedy(corners(boxes), scores))


def test_a_wrong_resize_is_caught():
    @mo.rule("Resize")
    def to_nearest(op, build):
        return None if op["mode"] == "nearest" else build.copy(op, mode="nearest")[0]

    with pytest.raises(mo.MismatchError):
        mo.convert_model(detector(), resize="linear", extensions=[to_nearest])


@pytest.mark.parametrize("wrong", [{"iou": 0.5}, {"iou": 0.1}, {"score": 0.95}, {"candidates": 12}])
def test_the_check_knows_another_suppression(wrong):
    boxes, scores = predicted(1)
    given, settings = Predictions(corners(boxes)[0], scores[0]), Suppression(30, 0.5, 0.3)

    def fault(**changes):
        found = greedy(corners(boxes), scores, **{"top": 30} | changes)
        got = dict(zip(["num_dets", "det_boxes", "det_scores", "det_classes"], found, strict=True))
        return fault_in(got, 0, given, settings, 2e-4)

    assert fault() is None
    assert fault(**wrong)


def test_an_export_with_its_own_suppression_is_told_what_replaces_it():
    model = parse("""g (float[1,60,4] b, float[1,3,60] s) => (y) <int64[1] most = {20}, float[1] iou = {0.6}> {
        boxes = Abs(b)  scores = Sigmoid(s)  y = NonMaxSuppression(boxes, scores, most, iou) }""")
    with pytest.raises(mo.MoError) as caught:
        mo.convert_model(model, backend="tensorrt")
    words = shlex.split(re.search(r"give (--output.*)", str(caught.value))[1])
    assert words == ["--output", "boxes,scores", "--nms", "top=20,score=0.25,iou=0.6"]
    assert mo.convert_model(model, backend="tensorrt", output=words[1], nms=words[3]).verification.status == "verified"


def test_the_advised_cut_comes_before_boxes_are_shifted_by_their_class():
    model = parse("""g (float[1,60,4] b, float[1,60,3] s) => (y) <int64[1] most = {20}, float[1] iou = {0.5},
                                                                 float far = {640}> {
        boxes = Abs(b)  scores = Sigmoid(s)  label = ArgMax<axis=2>(scores)  best = ReduceMax<axes=[2]>(scores)
        number = Cast<to=1>(label)  shift = Mul(number, far)  shifted = Add(boxes, shift)
        turned = Transpose<perm=[0,2,1]>(best)  y = NonMaxSuppression(shifted, turned, most, iou) }""")
    with pytest.raises(mo.MoError, match=r'give --output "?boxes,scores"? --nms'):
        mo.convert_model(model, backend="tensorrt")


@pytest.mark.parametrize("resize", ["linear", "letterbox"])
@pytest.mark.parametrize("layout", ["x(nchw)", "x(nchw->nhwc)"])
def test_a_large_frame_is_shrunk_as_bytes_with_no_rounding(resize, layout):
    model = "g (float[n,3,6,8] x) => (y) { y = Neg(x) }"
    flags = {"input": "x{u8}", "layout": layout, "resize": resize}
    picking = compiled(model, **flags)
    casting = compiled(model, resize_from="1..20,1..20", **flags)
    assert "Resize" in casting.op_types
    assert {op.type for op in picking.graph.inputs[0].users} == {"Gather", "Shape"}
    for size in [(19, 13), (3, 20), (1, 1)]:
        frame = np.random.default_rng(0).integers(0, 256, (2, 3, *size), np.uint8)
        feed = {"x": frame.transpose(0, 2, 3, 1).copy() if "nhwc" in layout else frame}
        assert_same(run(picking.proto, feed), run(casting.proto, feed))


def test_a_box_with_swapped_corners_suppresses_nothing():
    boxes = np.float32([[[4, 4, 0, 0], [0, 0, 4, 4], [0, 0, 4, 4], [9, 9, 12, 12], [20, 20, 24, 24]]])
    assert detected(b=boxes, s=np.float32([[[0.9], [0.8], [0.7], [0], [0]]]))[0].item() == 2
