"""An offline compiler from ONNX to leaner ONNX or a TensorRT engine. What this module exports is the public API."""

import importlib
from typing import TYPE_CHECKING

from mo.errors import MismatchError, MoError, UsageError
from mo.version import __version__

if TYPE_CHECKING:
    from mo.driver.api import Result, convert_model
    from mo.driver.compare import compare
    from mo.driver.inspection import inspect_model
    from mo.graph import Data, Dim, DType, Graph, Op, Shape
    from mo.graph.dims import at_least
    from mo.ops.operands import Unknown, common_size
    from mo.options.parser import read_recipe
    from mo.transform import (
        AttentionBlock,
        Builder,
        ConfigMatch,
        Context,
        Feature,
        Match,
        OpDefinition,
        Requirements,
        ScoreOp,
        config_rule,
        fixed_size,
        graph_transform,
        known_shape,
        reduced_axes,
        rule,
    )
    from mo.transform.builder import known_dtype
else:
    _HOMES = (
        "options.parser",
        "graph",
        "graph.dims",
        "ops.operands",
        "transform",
        "transform.builder",
        "driver.api",
        "driver.compare",
        "driver.inspection",
    )

    def __getattr__(name: str) -> object:
        """The compiler is imported on first use, so that the command can answer --help and Ctrl-C at once."""
        if name in __all__:
            for home in _HOMES:
                module = importlib.import_module(f"mo.{home}")
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'mo' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AttentionBlock",
    "Builder",
    "ConfigMatch",
    "Context",
    "DType",
    "Data",
    "Dim",
    "Feature",
    "Graph",
    "Match",
    "MismatchError",
    "MoError",
    "Op",
    "OpDefinition",
    "Requirements",
    "Result",
    "ScoreOp",
    "Shape",
    "Unknown",
    "UsageError",
    "__version__",
    "at_least",
    "common_size",
    "compare",
    "config_rule",
    "convert_model",
    "fixed_size",
    "graph_transform",
    "inspect_model",
    "known_dtype",
    "known_shape",
    "read_recipe",
    "reduced_axes",
    "rule",
]
