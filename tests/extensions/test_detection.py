import math

import numpy as np
import onnx
import pytest

import mo
from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.network import make_network
from tests.back.tensorrt.engines import context_of, evaluated
from tests.support import assert_same, compiled, run

CENTER_SIZE = "caffe.PriorBoxParameter.CENTER_SIZE"
BASE = {"keep_top_k": [6], "nms_threshold": 0.4, "confidence_threshold": 0.3, "normalized": True}
PRIORS, CLASSES = 12, 3


def overlap(a, b):
    width, height = (min(a[at + 2], b[at + 2]) - max(a[at], b[at]) for at in (0, 1))
    if width <= 0 or height <= 0:
        return 0
    return width * height / (sum((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)) - width * height)


def decoded(prior, offset, attributes):
    if attributes.get("code_type") != CENTER_SIZE:
        return prior + offset
    width, height = prior[2] - prior[0], prior[3] - prior[1]
    x, y = prior[0] + width * (0.5 + offset[0]), prior[1] + height * (0.5 + offset[1])
    width, height = width * math.exp(offset[2]), height * math.exp(offset[3])
    return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def detections(locations, confidences, priors, **attributes):
    """A decoder that goes box by box, and shares no code with the op."""
    get, count = attributes.get, locations.shape[1] // 4
    classes, top_k, keep = confidences.shape[1] // count, get("top_k", -1), attributes["keep_top_k"][0]
    rows = []
    for image in range(len(locations)):
        table, boxes, found = priors[image % len(priors)].reshape(-1, count, 4), [], []
        for at, offset in enumerate(locations[image].reshape(count, 4).astype(float)):
            box = decoded(table[0, at], offset * (table[1, at] if len(table) == 2 else 1), attributes)
            boxes.append(box.clip(0, 1) if get("clip_before_nms") else box)
        for label in sorted(set(range(classes)) - {get("background_label_id", 0)}):
            ranked, kept = sorted((-confidences[image, at * classes + label], at) for at in range(count)), []
            for negated, at in ranked[: top_k if top_k > 0 else count]:
                is_clear = all(overlap(boxes[at], boxes[other]) <= get("nms_threshold") for other in kept)
                if -negated > get("confidence_threshold", 0) and is_clear:
                    kept.append(at)
                    found.append((negated, label, at))
        for label, negated, at in sorted((b, a, c) for a, b, c in sorted(found)[: keep if keep > 0 else None]):
            rows.append([image, label, -negated, *(boxes[at].clip(0, 1) if get("clip_after_nms") else boxes[at])])
    total = len(locations) * (keep if keep > 0 else classes * (top_k if top_k > 0 else count))
    rows += [[-1] + [0] * 6] + [[0] * 7] * total
    return np.array(rows[:total], locations.dtype).reshape(1, 1, total, 7)


def predictions(images, attributes, dtype=np.float32, prior_sets=1):
    rng = np.random.default_rng(images)
    corners = rng.uniform(-0.1, 0.5, (prior_sets, PRIORS, 2))
    rows = [np.concatenate([corners, corners + 0.6], -1), rng.uniform(0.1, 0.3, (prior_sets, PRIORS, 4))]
    priors = np.stack(rows[: 1 if attributes.get("variance_encoded_in_target") else 2], 1)
    feed = {
        "locations": rng.normal(0, 0.7, (images, PRIORS * 4)),
        "confidences": rng.integers(0, 16, (images, PRIORS * CLASSES)) / 16,  # coarse, so that there are ties
        "priors": priors.reshape(*priors.shape[:2], -1),
    }
    return {name: array.astype(dtype) for name, array in feed.items()}


def model_of(feed, attributes, opset=17, constant=False, dynamic=False):
    helper, code = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(feed["priors"].dtype)
    node = helper.make_node("DetectionOutput", list(feed), ["y"], domain="mo.detection", **attributes)
    inputs = [helper.make_tensor_value_info(k, code, [None] * x.ndim if dynamic else x.shape) for k, x in feed.items()]
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in feed.items()]
    output = helper.make_tensor_value_info("y", code, [None] * 4)
    graph = helper.make_graph([node], "g", [] if constant else inputs, [output], weights if constant else [])
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("mo.detection", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=8)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"code_type": CENTER_SIZE, "top_k": 4, "background_label_id": 2},
        {"code_type": CENTER_SIZE, "clip_before_nms": True, "keep_top_k": [50], "top_k": 100},
        {"variance_encoded_in_target": True, "clip_after_nms": True, "keep_top_k": [-1], "background_label_id": -1},
        {"keep_top_k": [-1], "top_k": 3, "confidence_threshold": 0.0},
        {"confidence_threshold": 2.0},
    ],
    ids=str,
)
def test_the_decomposition_and_the_evaluation_agree_with_a_plain_decoder(changes):
    attributes = BASE | changes
    feed = predictions(2, attributes)
    wanted = detections(**feed, **attributes)
    result = compiled(model_of(feed, attributes))
    assert "NonMaxSuppression" in result.op_types
    assert result.graph.outputs[0].data.shape == wanted.shape
    onnx.checker.check_model(result.proto, full_check=True)
    assert_same(run(result.proto, feed), [wanted])
    folded = compiled(model_of(feed, attributes, constant=True))
    assert folded.op_types == []
    assert_same(run(folded.proto, {}), [wanted])


@pytest.mark.parametrize(("opset", "dtype"), [(11, np.float32), (13, np.float16), (21, np.float64)])
def test_open_sizes_other_opsets_and_other_types(opset, dtype):
    attributes = BASE | {"code_type": CENTER_SIZE, "top_k": 5}
    proto = compiled(model_of(predictions(1, attributes, dtype), attributes, opset, dynamic=True)).proto
    for images, prior_sets in ((1, 1), (3, 1), (3, 3), (0, 1)):
        feed = predictions(images, attributes, dtype, prior_sets)
        assert_same(run(proto, feed), [detections(**feed, **attributes)])


def test_a_source_that_holds_the_op_is_verified_by_its_evaluation():
    assert mo.convert_model(model_of(predictions(2, BASE), BASE)).verification.status == "verified"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"share_location": False}, "share_location=0"),
        ({"decrease_label_id": True}, "decrease_label_id=1"),
        ({"normalized": False}, "normalized=0"),
        ({"code_type": "CORNER_SIZE"}, "code_type='CORNER_SIZE'"),
        ({"keep_top_k": [0]}, "keep_top_k=0"),
        ({"nms_threshold": None}, "needs the attribute 'nms_threshold'"),
        ({"confidence_threshold": math.nan}, "confidence_threshold=nan"),
        ({"topk": 3}, "no attribute 'topk'"),
        ({"variance_encoded_in_target": True}, r"priors \[1,1,4P\]"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(changes, message):
    with pytest.raises(mo.MoError, match=message):
        compiled(model_of(predictions(1, BASE), BASE | changes))


@pytest.mark.parametrize("changes", [{}, {"top_k": 4, "keep_top_k": [-1]}, {"confidence_threshold": -1.0}])
def test_an_engine_needs_no_shapes_that_depend_on_data(changes):
    attributes = BASE | changes
    feed = predictions(2, attributes)
    feed["confidences"] += np.linspace(0, 0.01, PRIORS * CLASSES, dtype=np.float32)  # TensorRT orders ties its own way
    context = context_of(model_of(feed, attributes), optimization_level=0)
    network = make_network(context)
    assert_same(evaluated(network, feed), [detections(*feed.values(), **attributes)])
    assert changes or build_engine(network, context.options).nbytes


@pytest.mark.parametrize(("count", "top_k", "is_refused"), [(401, -1, True), (400, -1, False), (401, 50, False)])
def test_an_engine_drops_no_candidates_unless_top_k_says_so(count, top_k, is_refused):
    sizes = {"locations": (1, 4 * count), "confidences": (1, 2 * count), "priors": (1, 2, 4 * count)}
    model = model_of({name: np.zeros(size, np.float32) for name, size in sizes.items()}, BASE | {"top_k": top_k})
    if is_refused:
        with pytest.raises(mo.MoError, match="needs the attribute 'top_k'"):
            context_of(model)
    else:
        assert context_of(model).warnings == []
