"""RTX has the registry, creators and fields, but no plugin layer. So all is tested but adding that layer."""

import numpy as np
import pytest

import mo
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.plugins import find_creator, make_plugin
from tests.back.tensorrt.engines import context_of, network_of

trt = installed_edition().trt
FIELDS = {"gain": "FLOAT32", "sizes": "INT16", "count": "UNKNOWN", "mode": "CHAR", "table": "FLOAT64", "spare": "INT32"}


def op_with(attributes):
    model = f"""<ir_version: 8, opset_import: ["": 19, "my": 1]>
        g (float[2] x) => (float[2] y) {{ y = my.Warp<{attributes}>(x) }}"""
    return context_of(model).model.graph.ops[0]


class Creator(trt.IPluginCreatorV3One):
    def __init__(self):
        trt.IPluginCreatorV3One.__init__(self)
        self.name, self.plugin_version, self.plugin_namespace = "Warp", "2", "tests"
        fields = [
            trt.PluginField(name, np.array([]), getattr(trt.PluginFieldType, kind)) for name, kind in FIELDS.items()
        ]
        self.field_names = trt.PluginFieldCollection(fields)

    def create_plugin(self, name, fields, phase):
        self.given = {field.name: (field.type.name, field.data.tobytes()) for field in fields}
        return trt.IPluginV3() if self.given else None


@pytest.fixture
def creator():
    made = Creator()
    assert trt.get_plugin_registry().register_creator(made, "tests")
    yield made
    trt.get_plugin_registry().deregister_creator(made)


def test_a_creator_is_found_by_name_version_and_namespace(creator):
    assert find_creator(op_with('plugin_version="2", plugin_namespace="tests"')).name == "Warp"
    assert find_creator(op_with('plugin_namespace="tests"')) is None
    assert find_creator(op_with('plugin_version="2"')) is None


def test_attributes_become_fields_of_the_declared_types(creator):
    op = op_with('gain=2, sizes=[3, 4], count=5, mode="fast", table=float[2] {1, 2}, other=1')
    make_plugin(op, creator, [])
    assert creator.given == {
        "gain": ("FLOAT32", np.float32(2).tobytes()),
        "sizes": ("INT16", np.int16([3, 4]).tobytes()),
        "count": ("INT32", np.int32(5).tobytes()),
        "mode": ("CHAR", b"fast\0"),
        "table": ("FLOAT64", np.float64([1, 2]).tobytes()),
    }


def test_a_creator_may_refuse(creator):
    with pytest.raises(mo.MoError, match="refuses its attributes: other"):
        make_plugin(op_with("other=1"), creator, [])


def test_a_library_that_cannot_be_used(tmp_path):
    message = "cannot load" if installed_edition().has_plugins else "RTX .* has no plugins"
    with pytest.raises(mo.UsageError, match=message):
        network_of("g (float[2] x) => (y) { y = Relu(x) }", plugins=tmp_path / "missing.so")
