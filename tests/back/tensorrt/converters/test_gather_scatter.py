import numpy as np
import pytest

from mo.back.tensorrt.editions import assuming_release
from mo.errors import MoError
from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds, network_of

INDICES = np.array([[-1, 0], [-2, 0]])


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_negative_indices_on_dynamic_axes(dtype):
    lines = [f"{kind}(x, {i})" for kind in ("Gather<axis=1>", "GatherElements<axis=1>", "GatherND") for i in "ic"]
    lines += ["Gather(x, last)", "ScatterElements<axis=1>(x, i, u)", "r = Gather(u, last); ScatterND(x, i, r)"]
    values = np.random.default_rng(0).integers(-2, 3, (5, 5)).astype(dtype)
    feeds = [{"x": values[:n, :n], "i": INDICES, "u": values[3:, 3:]} for n in (3, 5)]
    name = dtype.removesuffix("32")
    model = all_of(f"{name}[N,M] x, int64[2,2] i, {name}[2,2] u", *lines, constants="int64 last = {-1}")
    built_and_compared(model, weights={"c": INDICES}, feeds=feeds)


def test_an_embedding_is_one_gather():
    network = built_and_compared(all_of("int64[N,S] ids", "Gather(table, ids)"), weights={"table": (9, 4)})
    assert layer_kinds(network) == {"CONSTANT": 1, "GATHER": 1}


def test_gather_nd_within_batches():
    built_and_compared(all_of("float[N,3,4] x, int64[N,2,1] i", "GatherND<batch_dims=1>(x, i)"))


def test_one_hot():
    constants = "int64 depth = {3}, float[2] values = {-1, 2}"
    model = all_of("int64[2,2] i", "OneHot(i, depth, values)", "OneHot<axis=0>(i, depth, values)", constants=constants)
    built_and_compared(model, feeds=[{"i": INDICES}])


class TestShapesThatDependOnData:
    """RTX takes these layers into a network, so their numbers can be checked, though it cannot build them."""

    @pytest.fixture(autouse=True)
    def allowed(self):
        with assuming_release("10.3"):
            yield

    def test_non_zero(self):
        built_and_compared(all_of("bool[N,M] x", "n = NonZero(x); t = Transpose(n); Flatten<axis=0>(t)"), build=False)

    @pytest.mark.parametrize("classes", [1, 3])
    @pytest.mark.parametrize(
        "arguments", ["(boxes, scores, most, iou)", "<center_point_box=1>(boxes, scores, most, iou, iou)"]
    )
    def test_non_maximum_suppression_is_in_onnx_order(self, classes, arguments):
        rng = np.random.default_rng(0)
        feed = {"boxes": rng.random((2, 9, 4), np.float32), "scores": rng.random((2, classes, 9), np.float32) - 0.2}
        inputs, constants = f"float[2,9,4] boxes, float[2,{classes},9] scores", "int64[1] most={7}, float[1] iou={0.3}"
        model = all_of(inputs, f"NonMaxSuppression{arguments}", constants=constants)
        built_and_compared(model, feeds=[feed], build=False)

    def test_non_maximum_suppression_drops_no_candidate_of_a_weak_class(self):
        """There are 6,000 candidates, and all those of the last class score below the best 5,000."""
        rng = np.random.default_rng(0)
        scores = rng.permutation(6000).reshape(1, 6, 1000) / 6000 + np.arange(6, 0, -1)[:, None]
        feed = {"boxes": rng.random((1, 1000, 4), np.float32), "scores": scores.astype(np.float32)}
        inputs, constants = "float[1,1000,4] boxes, float[1,6,1000] scores", "int64[1] most={3}, float[1] iou={0.3}"
        model = all_of(inputs, "NonMaxSuppression(boxes, scores, most, iou)", constants=constants)
        built_and_compared(model, feeds=[feed], build=False)

    def test_boxes_that_were_filtered_by_score_are_no_more_than_before(self):
        line = """g = Greater(scores, least); n = NonZero(g); b = Gather<axis=1>(boxes, n);
            c = Squeeze(b, zero); s = Gather(scores, n); t = Unsqueeze(s, zero); NonMaxSuppression(c, t, most)"""
        constants = "float least={0.5}, int64[1] zero={0}, int64[1] most={3}"
        model = all_of("float[1,B,4] boxes, float[B] scores", line, constants=constants)
        assert layer_kinds(network_of(model, dims="B=1..5000"))["NMS"] == 1
        with pytest.raises(MoError, match="more than 5000 boxes"):
            network_of(model, dims="B=1..5001")

    def test_non_maximum_suppression_of_more_boxes_than_tensorrt_takes_is_refused(self):
        model = all_of("float[1,B,4] boxes, float[1,1,B] scores, int64[1] n", "NonMaxSuppression(boxes, scores, n)")
        assert layer_kinds(network_of(model, dims="B=1..5000"))["NMS"] == 1
        with pytest.raises(MoError, match=r"(?s)more than 5000 boxes.*'candidates'"):
            network_of(model, dims="B=1..5001")
