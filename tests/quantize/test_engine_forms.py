import numpy as np
import pytest

import mo
from mo.graph import dtypes
from tests.quantize.networks import (
    branch_before_a_layer,
    forms,
    images,
    perceptron,
    quantized,
    residual_network,
    rows,
)

pytest.importorskip("tensorrt_rtx")


def engine(model, data, **flags):
    shape = "x[1..4,32,8,8]" if np.ndim(data) == 4 else "x[1..4,8..32,64]"
    return quantized(model, data, **{"backend": "tensorrt", "input": shape, "min_snr": 10, "no_verify": False} | flags)


def ops(result, op_type):
    return [op for op in result._record.context.model.graph.ops if op.type == op_type]


@pytest.mark.parametrize(("kind", "least"), [("int8", 28), ("fp8", 22), ("int4", 15)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_each_kind_builds_and_verifies(kind, least, precision, tmp_path):
    result = engine(perceptron(), rows(), quantize=kind, precision=precision, output_dir=tmp_path / "a.engine")
    assert all(form.startswith(kind) for form in forms(result).values())
    assert result.verification.status == "verified"
    assert result.verification.errors["y"].decibels > least
    assert {op.output.dtype for op in ops(result, "MatMul")} == {dtypes.from_numpy(np.dtype(f"float{precision[2:]}"))}


def test_all_is_symmetric_and_a_residual_is_quantized(tmp_path):
    result = engine(residual_network(), images(), output_dir=tmp_path / "a.engine", disable="merge_summed_branches")
    assert not any(op.inputs[2].value.any() for op in ops(result, "DequantizeLinear") if op.input(2))
    assert all(conv.inputs[1].producer.inputs[1].shape == (32,) for conv in ops(result, "Conv"))
    [add] = ops(result, "Add")
    assert sorted(data.producer.type for data in add.inputs) == ["Conv", "DequantizeLinear"]
    assert result.verification.errors["y"].decibels > 26


def test_an_engine_needs_data():
    with pytest.raises(mo.UsageError, match="an engine needs calibration data"):
        engine(perceptron(), None, min_snr=None)


def test_an_asymmetric_model_is_quantized_again_without_data():
    source = quantized(residual_network(), images(), min_snr=10).to_proto()
    result = engine(source, None, input="x[1..4,32,8,8]", min_snr=None)
    assert set(forms(result).values()) == {"int8"}
    assert result.report["warnings"] == []
    assert result.verification.errors["y"].decibels > 20


def test_a_narrow_interface_is_measured_too():
    result = engine(perceptron(), rows(), precision="fp16", narrow_io="*")
    assert result.verification.status == "verified"
    assert result.verification.errors["y"].decibels > 28


def test_a_layer_in_a_body_stays_in_float_though_its_input_has_a_range():
    assert forms(engine(branch_before_a_layer(), rows())) == {"inner": "float", "outer": "int8"}
