"""Give an SSD one output of finished detections, in place of its locations, confidences and prior boxes.

    mo ssd.onnx --extensions ssd_detection_output.py --transformations_config ssd_detection_output.json

`python ssd_detection_output.py` does that to a small model of its own, in the working folder.
"""

from pathlib import Path

import numpy as np
import onnx

import mo


@mo.config_rule("SSD")
def add_detection_output(match: mo.ConfigMatch, build: mo.Builder) -> None:
    locations, confidences, priors = match.outputs
    # DetectionOutput's definition names no axes, so the choice of layout leaves its inputs exactly as they are here.
    inputs = build.Flatten(locations), build.Flatten(confidences), build.Reshape(priors, [1, 2, -1])
    detections = build.op("mo.detection::DetectionOutput", *inputs, **match.attributes)
    others = {output.name: output.data for output in build.graph.outputs if output.data not in match.outputs}
    build.graph.set_outputs({"detections": detections, **others})


def small_ssd() -> onnx.ModelProto:
    """One prior for each cell of a 4x4 map, and three classes. The weights are random."""
    from mo.testing import parse

    text = """ssd (float[N,3,16,16] image) => (float[N,16,4] locations, float[N,16,3] confidences, float[2,16,4] priors)
        <int64[3] by_box = {0, 16, 4}, int64[3] by_class = {0, 16, 3}> {
        ["backbone"] features = Conv<strides = [4, 4]>(image, filters)
        box_map = Conv(features, box_filters)
        box_cells = Transpose<perm = [0, 2, 3, 1]>(box_map)
        ["head/locations"] locations = Reshape(box_cells, by_box)
        class_map = Conv(features, class_filters)
        class_cells = Transpose<perm = [0, 2, 3, 1]>(class_map)
        logits = Reshape(class_cells, by_class)
        ["head/confidences"] confidences = Softmax(logits)
        ["head/priors"] priors = Concat<axis = 0>(boxes, variances)
    }"""
    rng = np.random.default_rng(0)
    centres = (np.indices((4, 4))[::-1].reshape(2, 16).T + 0.5) / 4
    weights = {
        "filters": rng.normal(0, 0.3, (8, 3, 4, 4)),
        "box_filters": rng.normal(0, 0.3, (4, 8, 1, 1)),
        "class_filters": rng.normal(0, 0.3, (3, 8, 1, 1)),
        "boxes": np.hstack([centres - 0.3, centres + 0.3])[None],
        "variances": np.tile([0.1, 0.1, 0.2, 0.2], (1, 16, 1)),
    }
    return parse(text, weights={name: array.astype(np.float32) for name, array in weights.items()})


if __name__ == "__main__":
    from mo.testing import run

    onnx.save(small_ssd(), "ssd.onnx")
    config = Path(__file__).with_suffix(".json")
    result = mo.convert_model(
        "ssd.onnx", extensions=add_detection_output, transformations_config=config, output_dir="."
    )
    print("wrote ssd.onnx and ssd.opt.onnx", result.verification, sep="\n")
    (detections,) = run("ssd.opt.onnx", {"image": np.random.default_rng(1).random((1, 3, 16, 16), np.float32)})
    print("image, class, score, left, top, right, bottom", detections[0, 0].round(2), sep="\n")
