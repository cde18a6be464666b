"""A flag that is given a dict from Python uses its values, or refuses it."""

import numpy as np
import onnx
import pytest

import mo
from mo.options import Options
from tests.support import parse


def test_a_dict_of_outputs_gives_their_types():
    model = parse("g (float[2] x) => (y, z, w) { y = Sin(x)  z = Cos(x)  w = Neg(x) }")
    outputs = mo.convert_model(model, output={"z": None, "y": "f16", "w": np.float64}).to_proto().graph.output
    types = onnx.TensorProto
    found = [(each.name, each.type.tensor_type.elem_type) for each in outputs]
    assert found == [("z", types.FLOAT), ("y", types.FLOAT16), ("w", types.DOUBLE)]


@pytest.mark.parametrize(
    "name", sorted(Options.flags().keys() - {"model_name", "extensions", "verify_inputs", "calibration_data"})
)
@pytest.mark.parametrize(
    "wrap",
    [lambda x: {"n": x}, lambda x: [{"n": x, "m": x}], lambda x: {"n": {"3": x}}, lambda x: {"n": {"a": x, "b": x}}],
)
def test_no_flag_drops_the_values_of_a_dict(name, wrap):
    parse_flag = Options.flags()[name].parse
    try:
        one, other = parse_flag(wrap(1)), parse_flag(wrap(2))
    except (ValueError, TypeError):
        return
    assert one != other
