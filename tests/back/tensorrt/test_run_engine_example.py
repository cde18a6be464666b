import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mo
from mo.back.tensorrt.cuda import has_gpu
from tests.support import parse


@pytest.fixture
def example():
    pytest.importorskip("cuda.bindings")
    return runpy.run_path(str(Path(__file__).parents[3] / "examples" / "run_engine.py"))


def test_host_code_is_allowed_only_on_request(example):
    assert not example["parse_arguments"](["m.engine"]).allow_host_code
    assert example["parse_arguments"](["m.engine", "--allow_host_code"]).allow_host_code


@pytest.mark.parametrize(("name", "expected"), [("BF16", ml_dtypes.bfloat16), ("HALF", np.float16)])
def test_sixteen_bit_floats_have_an_array_type(example, name, expected):
    assert example["numpy_type"](getattr(example["trt"].DataType, name)) is expected


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")
def test_an_engine_with_bf16_inputs_and_outputs_runs(example, tmp_path, capsys):
    model = parse("g (float[N,8] x) => (y) { y = Relu(x) }")
    mo.convert_model(model, output_dir=tmp_path / "m.engine", input="x[1..2,8]", precision="bf16", narrow_io=True)
    example["main"](tmp_path / "m.engine", allow_host_code=False)
    assert capsys.readouterr().out.startswith("y (2, 8)")
