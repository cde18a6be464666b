import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from mo.cli.main import main
from mo.graph import Tensor
from tests.support import parse

CHANNELS_LAST = """g (float[1,8,8,3] x) => (float[1,4,6,6] y) { t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w) }"""


def test_it_describes_the_model_and_writes_nothing(mo_command):
    pytest.importorskip("tensorrt_rtx")
    onnx.save(parse(CHANNELS_LAST, 17, {"w": (4, 3, 3, 3)}), "m.onnx")
    status, out, err = mo_command("m.onnx --inspect -o out.onnx")
    assert (status, err, [x.name for x in Path().iterdir()]) == (0, "", ["m.onnx"])
    lines = {" ".join(line.split()) for line in out.splitlines()}
    assert {"input x float[1,8,8,3]", "opsets ai.onnx 17", "1 Conv", "parameters 108, in 432 B"} <= lines
    assert {"FLOPs 7.78k", "activations 1.5 kB at the peak", "--batch 1..8 takes several samples at once"} <= lines
    assert "TensorRT: nothing is in the way" in out
    layout = re.search(r'--layout "(.*)" takes channels first, and leaves 0 of 1', out)[1]
    assert main(["m.onnx", "--layout", layout]) == 0
    assert [node.op_type for node in onnx.load("m.opt.onnx").graph.node] == ["Conv"]


def test_it_names_obstacles_and_advises_no_flag_that_fails(mo_command):
    pytest.importorskip("tensorrt_rtx")
    onnx.save(parse("g (float[1,4] x) => (y) { y = NonZero(x) }"), "m.onnx")
    status, out, _ = mo_command("m.onnx --inspect")
    assert status == 0
    assert re.search(r"TensorRT: .*\n +- NonZero", out)
    assert "worth trying" not in out


def test_other_flags_apply(mo_command):
    pytest.importorskip("tensorrt_rtx")
    assert "an engine needs a range" in mo_command("m.onnx --inspect").out
    assert "TensorRT: nothing is in the way" in mo_command("m.onnx --inspect --batch 1..4").out


def test_what_cannot_be_read_is_an_error(mo_command):
    status, out, err = mo_command("missing.onnx --inspect")
    assert (bool(status), out, "missing.onnx" in err) == (True, "", True)


def test_a_flag_that_one_target_refuses_is_tried_on_the_other(mo_command):
    status, out, _ = mo_command("m.onnx --inspect --quantize fp8 -o m.engine")
    assert status == 0
    assert "ONNX: --quantize fp8 is for engines" in out
    assert "\nTensorRT: " in out


def save_sparse_model(body, width):
    model = parse(f"g (float[1,{width}] x) => (y) <float two = {{2}}> {{ {body} }}")
    values, indices = onnx.numpy_helper.from_array(np.float32([1]), "w"), onnx.numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [width, width]))
    onnx.save(model, "m.onnx")


@pytest.mark.parametrize(
    "body",
    ["y = MatMul(x, w)", "a = MatMul(x, w) y = Mul(a, two)", "a = Mul(x, two) y = Gemm(a, w)", "y = Identity(w)"],
)
def test_large_sparse_weights_are_not_expanded(mo_command, monkeypatch, body):
    save_sparse_model(body, 16000)
    monkeypatch.setattr(Tensor, "_densified", lambda tensor: pytest.fail("a sparse weight was expanded"))
    status, out, _ = mo_command("m.onnx --inspect")
    assert status == 0
    assert "ONNX: nothing is in the way" in out
    assert "no network was made, since the sparse weights would take 1.0 GB" in out


def test_obstacles_are_named_beside_large_sparse_weights(mo_command):
    save_sparse_model("a = MatMul(x, w) y = NonZero(a)", 16000)
    assert re.search(r"TensorRT: .*\n +- NonZero", mo_command("m.onnx --inspect").out)


def test_small_sparse_weights_go_into_the_network(mo_command):
    save_sparse_model("y = MatMul(x, w)", 16)
    assert "TensorRT: nothing is in the way" in mo_command("m.onnx --inspect").out


def test_it_says_whether_the_model_fits_a_toolchain(mo_command):
    onnx.save(parse(CHANNELS_LAST, 17, {"w": (4, 3, 3, 3)}), "m.onnx")
    status, out, _ = mo_command("m.onnx --inspect --avoid_ops Conv")
    assert status == 0
    assert "ONNX: the model cannot be fitted to --avoid_ops" in out
    assert "ONNX: nothing is in the way" in mo_command("m.onnx --inspect --max_rank 4")[1]
    assert "Transpose" in mo_command("m.onnx --tensors t --max_rank 4")[1]


def test_it_takes_a_recipe_that_is_strict(mo_command):
    onnx.save(parse(CHANNELS_LAST, 17, {"w": (4, 3, 3, 3)}), "m.onnx")
    Path("recipe.txt").write_text("--strict")
    assert "ONNX: nothing is in the way" in mo_command("m.onnx @recipe.txt --inspect")[1]
