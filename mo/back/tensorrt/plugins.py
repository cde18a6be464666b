"""Ops that a TensorRT plugin implements. A node names its plugin as it does for NVIDIA's parser."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.log import logger
from mo.errors import MoError, UsageError
from mo.graph import Op, Tensor
from mo.graph.tensor import Array

if TYPE_CHECKING:
    from mo.back.tensorrt.layers import Layers

_SHAPE_INPUTS = "tensorrt_plugin_shape_input_indices"
_NUMERIC_FIELDS = ("FLOAT16", "FLOAT32", "FLOAT64", "INT8", "INT16", "INT32", "INT64")


def load_plugins(libraries: Sequence[Path]) -> None:
    edition = installed_edition()
    if libraries and not edition.has_plugins:
        raise UsageError(
            f"--plugins: {edition} has no plugins\n"
            "  Use the data-centre edition (pip install tensorrt), or give the op a converter in an extension."
        )
    for path in libraries:
        try:
            # Most libraries register their creators as they load. The others list them when asked.
            library = ctypes.CDLL(str(path.absolute()), ctypes.RTLD_GLOBAL)
            if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
                _ask_for_creators(path.absolute())
        except OSError as error:
            raise UsageError(f"--plugins: cannot load '{path}': {error}") from error


@functools.cache
def _ask_for_creators(path: Path) -> None:
    plugin_registry().load_library(str(path))


@functools.cache
def plugin_registry() -> Any:
    """With the stock plugins in it, which an engine that uses them needs too."""
    edition = installed_edition()
    if edition.has_plugins:
        edition.trt.init_libnvinfer_plugins(logger(edition.trt), "")
    return edition.trt.get_plugin_registry()


def find_creator(op: Op) -> Any:
    """The registered creator of the op's name, version and namespace, or None. Its domain may give the namespace."""
    name = op.type.rpartition("::")[2]
    version = str(op.get("plugin_version", "1"))
    # Asking the registry for one that it lacks would log an error.
    found = {
        x.plugin_namespace: x for x in plugin_registry().all_creators if (x.name, x.plugin_version) == (name, version)
    }
    spaces = [op["plugin_namespace"]] if "plugin_namespace" in op.attrs else ["", op.domain]
    return next((found[space] for space in spaces if space in found), None)


def make_plugin(op: Op, creator: Any, kept: list[Any]) -> Any:
    """Each field that the creator lists is filled from the attribute of that name. `kept` holds their memory."""
    trt = installed_edition().trt
    fields = []
    is_quick = isinstance(creator, getattr(trt, "IPluginCreatorV3Quick", ()))  # one of `tensorrt.plugin`
    for declared in creator.field_names:
        if declared.name in op.attrs:
            values = _field_values(op, declared.name, declared.type.name)
            if is_quick and isinstance(op.attrs[declared.name], str):  # it would keep the closing zero
                values = values[:-1]
            kind = "CHAR" if values.dtype == np.uint8 else values.dtype.name.upper()
            field_type = getattr(trt.PluginFieldType, kind, trt.PluginFieldType.UNKNOWN)
            fields.append(trt.PluginField(declared.name, values, field_type))
            kept.append(values)
    collection = trt.PluginFieldCollection(fields)
    phase = trt.TensorRTPhase.BUILD
    if is_quick:
        requests = getattr(trt, "QuickPluginCreationRequest", None)  # the first releases had no choice of compiling
        request = [requests.PREFER_JIT] if requests else []
        plugin = creator.create_plugin(creator.name, creator.plugin_namespace, collection, phase, *request)
    elif isinstance(creator, trt.IPluginCreatorV3One):
        plugin = creator.create_plugin(op.name, collection, phase)
    else:
        plugin = creator.create_plugin(op.name, collection)
    if plugin is None:
        raise MoError(f"the plugin for {op} refuses its attributes: {', '.join(op.attrs) or 'it has none'}")
    kept += [fields, plugin]
    return plugin


def _field_values(op: Op, name: str, declared_type: str) -> Array:
    value = op.attrs[name]
    if isinstance(value, str):
        return np.frombuffer(value.encode() + b"\0", np.uint8).copy()
    values = np.array(value.array if isinstance(value, Tensor) else value).reshape(-1)
    if values.dtype.kind not in "iuf":
        raise MoError(f"attribute '{name}' of {op} is neither numbers nor a string, so no plugin field can hold it")
    if declared_type in _NUMERIC_FIELDS:
        return values.astype(declared_type.lower())
    return values if isinstance(value, Tensor) else values.astype(np.float32 if values.dtype.kind == "f" else np.int32)


def convert_by_plugin(op: Op, net: Layers) -> list[Any]:
    plugin = make_plugin(op, find_creator(op), net.kept)
    inputs = {index: net.tensor(data) for index, data in enumerate(op.inputs) if data}
    if isinstance(plugin, net.trt.IPluginV3):
        sizes = [inputs.pop(index) for index in op.get(_SHAPE_INPUTS, ())]
        layer = net.layer("plugin_v3", list(inputs.values()), sizes, plugin)
    else:
        layer = net.layer("plugin_v2", list(inputs.values()), plugin)
    if layer.num_outputs < len(op.outputs):
        raise MoError(f"{op} has {len(op.outputs)} results, but its plugin gives {layer.num_outputs}")
    return [layer.get_output(index) for index in range(layer.num_outputs)]
