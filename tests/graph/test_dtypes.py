import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from mo.errors import MoError
from mo.graph import dtypes


def test_table_has_every_type_of_onnx():
    assert {dtype.code for dtype in dtypes.ALL} == set(onnx.TensorProto.DataType.values()) - {0}


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_entry_agrees_with_onnx(dtype):
    assert dtype.name == onnx.TensorProto.DataType.Name(dtype.code).lower()
    assert dtype.numpy == onnx.helper.tensor_dtype_to_np_dtype(dtype.code)
    assert dtypes.from_numpy(dtype.numpy) is dtypes.from_code(dtype.code) is dtype
    if dtype is not dtypes.STRING:
        assert dtype.bytes_for(7) == len(numpy_helper.from_array(np.ones(7, dtype.numpy)).raw_data)


def test_unknown_types_are_errors():
    with pytest.raises(MoError, match="999"):
        dtypes.from_code(999)
    with pytest.raises(MoError, match="datetime"):
        dtypes.from_numpy("datetime64[s]")
