"""Every element type of ONNX, with its NumPy counterpart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np

from mo.errors import MoError, broken

Kind = Literal["float", "int", "uint", "bool", "complex", "string"]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """One object stands for each type, so compare with `is`."""

    code: int  # TensorProto.DataType
    name: str  # as in ONNX's type strings
    kind: Kind
    bits: int
    numpy: np.dtype[Any]

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    def bytes_for(self, count: int) -> int:
        """Types narrower than a byte are stored packed."""
        return (count * self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name


DTypeLike: TypeAlias = "DType | np.dtype[Any] | type[np.generic]"

_BY_CODE: dict[int, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}


def _define(code: int, name: str, kind: Kind, bits: int, scalar: Any) -> DType:
    dtype = _BY_CODE[code] = _BY_NUMPY[np.dtype(scalar)] = DType(code, name, kind, bits, np.dtype(scalar))
    return dtype


FLOAT32 = _define(1, "float", "float", 32, np.float32)
UINT8 = _define(2, "uint8", "uint", 8, np.uint8)
INT8 = _define(3, "int8", "int", 8, np.int8)
UINT16 = _define(4, "uint16", "uint", 16, np.uint16)
INT16 = _define(5, "int16", "int", 16, np.int16)
INT32 = _define(6, "int32", "int", 32, np.int32)
INT64 = _define(7, "int64", "int", 64, np.int64)
STRING = _define(8, "string", "string", 64, object)
BOOL = _define(9, "bool", "bool", 8, np.bool_)
FLOAT16 = _define(10, "float16", "float", 16, np.float16)
FLOAT64 = _define(11, "double", "float", 64, np.float64)
UINT32 = _define(12, "uint32", "uint", 32, np.uint32)
UINT64 = _define(13, "uint64", "uint", 64, np.uint64)
COMPLEX64 = _define(14, "complex64", "complex", 64, np.complex64)
COMPLEX128 = _define(15, "complex128", "complex", 128, np.complex128)
BFLOAT16 = _define(16, "bfloat16", "float", 16, ml_dtypes.bfloat16)
FLOAT8E4M3FN = _define(17, "float8e4m3fn", "float", 8, ml_dtypes.float8_e4m3fn)
FLOAT8E4M3FNUZ = _define(18, "float8e4m3fnuz", "float", 8, ml_dtypes.float8_e4m3fnuz)
FLOAT8E5M2 = _define(19, "float8e5m2", "float", 8, ml_dtypes.float8_e5m2)
FLOAT8E5M2FNUZ = _define(20, "float8e5m2fnuz", "float", 8, ml_dtypes.float8_e5m2fnuz)
UINT4 = _define(21, "uint4", "uint", 4, ml_dtypes.uint4)
INT4 = _define(22, "int4", "int", 4, ml_dtypes.int4)
FLOAT4E2M1 = _define(23, "float4e2m1", "float", 4, ml_dtypes.float4_e2m1fn)
FLOAT8E8M0 = _define(24, "float8e8m0", "float", 8, ml_dtypes.float8_e8m0fnu)
UINT2 = _define(25, "uint2", "uint", 2, ml_dtypes.uint2)
INT2 = _define(26, "int2", "int", 2, ml_dtypes.int2)
FLOAT6E2M3 = _define(27, "float6e2m3", "float", 6, ml_dtypes.float6_e2m3fn)
FLOAT6E3M2 = _define(28, "float6e3m2", "float", 6, ml_dtypes.float6_e3m2fn)

ALL = tuple(_BY_CODE.values())


def from_code(code: int) -> DType:
    if code not in _BY_CODE:
        raise broken(f"{code} is not an element type that ONNX defines")
    return _BY_CODE[code]


def from_numpy(dtype: Any) -> DType:
    dtype = np.dtype(dtype)
    if dtype.kind in "US":
        return STRING
    if dtype not in _BY_NUMPY:
        raise MoError(f"ONNX has no element type for NumPy's {dtype}")
    return _BY_NUMPY[dtype]


def of(dtype: DTypeLike) -> DType:
    """Extensions name types as NumPy does."""
    return dtype if isinstance(dtype, DType) else from_numpy(dtype)
