"""What mo uses of TensorRT's API."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mo
from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.editions import assuming_release, installed_edition
from mo.back.tensorrt.network import make_network
from mo.driver.compilation import compile_model
from mo.options import Options
from mo.testing import parse
from tools.api_check.matching import ANY, Use
from tools.node_cases import NodeCase, node_cases
from tools.sweep_tensorrt import Verdict, judge

_ROOT = Path(mo.__file__).parent
# The code that cannot run here, with the class of each name in it that stands for one of TensorRT's objects.
_WRITTEN = {
    "back/tensorrt/runtime.py": {
        "self._runtime": "Runtime",
        "self._engine": "ICudaEngine",
        "self._context": "IExecutionContext",
        "context": "IExecutionContext",
    },
    "back/tensorrt/plugins.py": {
        "plugin_registry()": "IPluginRegistry",
        "x": "IPluginCreatorV3One",
        "declared": "PluginField",
        "layer": "ILayer",
    },
    "back/tensorrt/timing_cache.py": {"config": "IBuilderConfig", "cache": "ITimingCache"},
    "back/tensorrt/building.py": {
        "config": "IBuilderConfig",
        "flags": "BuilderFlag",
        "profile": "IOptimizationProfile",
    },
    "back/tensorrt/log.py": {},
    "../examples/run_engine.py": {"runtime": "Runtime", "engine": "ICudaEngine", "context": "IExecutionContext"},
}
_BY_NAME = {
    Use("INetworkDefinition", "add_plugin_v3", ("list", "list", "IPluginV3")),
    Use("INetworkDefinition", "add_plugin_v2", ("list", "IPluginV2")),
    Use("IOutputAllocator", "__init__", ()),
}
_DYNAMIC = """g (float16[N,4,S,16] q, float16[N,4,S,16] k, int64[1] n) => (y, z) {
    y = Attention<is_causal=1>(q, k, k)  z = ConstantOfShape(n) }"""


def written_uses(api: dict[str, Any]) -> set[Use]:
    found = set(_BY_NAME)
    for name, owners in _WRITTEN.items():
        nodes = list(ast.walk(ast.parse((_ROOT / name).read_text())))
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for node in (node for node in nodes if isinstance(node, ast.Attribute)):
            *_, before = receiver = ast.unparse(node.value).replace("_trt", "trt").split(".")
            owner = owners.get(ast.unparse(node.value))
            if owner is None and "trt" in receiver[-3:] and not node.attr.startswith("__"):
                owner = ".".join(receiver[len(receiver) - receiver[::-1].index("trt") :])
            if owner is None or (before != "trt" and "(" in owner):
                continue
            count = len(calls[node].args) if node in calls else 1 if isinstance(node.ctx, ast.Store) else None
            if node in calls and any(isinstance(each, ast.Starred) for each in calls[node].args):
                count = None
            is_class = not owner and node.attr in api["members"] and count is not None
            found.add(Use(*((node.attr, "__init__") if is_class else (owner, node.attr)), _unknown(count)))
    return found


def _unknown(count: int | None) -> tuple[str, ...] | None:
    return None if count is None else (ANY,) * count


def recorded_uses(api: dict[str, Any]) -> set[Use]:
    with assuming_release(api["version"]), _recording(installed_edition().trt, api) as uses:
        for case in _cases():
            verdict, detail = judge(case, build=False)
            if verdict is Verdict.WRONG or (verdict is Verdict.UNCHECKED and "random" not in detail):
                api["faults"].append(f"{case.name}: {detail}")
        options = Options.parse(backend="tensorrt", dims="N=1..2,S=1..4", shape_values="n[1..4]", workspace="1G")
        build_engine(make_network(compile_model(parse(_DYNAMIC, 23), options)), options)
    return uses


@functools.cache
def _cases() -> list[NodeCase]:
    """One for each op with each set of attributes and of inputs' types."""

    def kind(case: NodeCase) -> str:
        node = case.model.graph.node[0]
        settings = sorted((each.name, each.s) for each in node.attribute)
        return str((node.op_type, settings, [x.type.tensor_type.elem_type for x in case.model.graph.input]))

    return list({kind(case): case for case in node_cases() if "expanded" not in case.name}.values())


@contextlib.contextmanager
def _recording(trt: Any, api: dict[str, Any]) -> Iterator[set[Use]]:
    """Every method and property of the module's classes notes its use. One that the release lacks cannot be read."""
    uses, originals = set[Use](), []

    def noting(function: Callable[..., Any], owner: str, member: str, is_read: bool = False) -> Callable[..., Any]:
        def call(own: Any, *arguments: Any) -> Any:
            if is_read and member not in api["members"].get(owner, ()):
                raise AttributeError(f"{owner}.{member} does not exist")
            uses.add(Use(owner, member, None if is_read else tuple(_type_name(each, trt) for each in arguments)))
            uses.update(Use(type(x).__name__, x.name) for x in arguments if hasattr(type(x), "__members__"))
            return function(own, *arguments)

        return call

    for owner, kind in vars(trt).items():
        if not inspect.isclass(kind) or hasattr(kind, "__members__") or owner in ("ILogger", "IProgressMonitor"):
            continue
        for member, value in list(vars(kind).items()):
            if type(value) is property and value.fget:
                setter = value.fset and noting(value.fset, owner, member)
                wrapped: Any = property(noting(value.fget, owner, member, is_read=True), setter)
            elif type(value).__name__ == "instancemethod" and (member == "__init__" or not member.startswith("_")):
                wrapped = noting(value.__func__, owner, member)
            else:
                continue
            originals.append((kind, member, value))
            setattr(kind, member, wrapped)
    try:
        yield uses
    finally:
        for kind, member, value in originals:
            setattr(kind, member, value)


def _type_name(value: Any, trt: Any) -> str:
    """Of a subclass, that of TensorRT's class."""
    own = (kind for kind in type(value).__mro__ if getattr(trt, kind.__name__, None) is kind)
    return next(own, type(value)).__name__
